"""Writes a decoding graph as a blob, in any layout."""

import json
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from asr_fst.blob.bits import pack, pack_bytes
from asr_fst.blob.container import LAYOUTS, NAMES_PER_MARK, Parts, write_container
from asr_fst.blob.factoring import Spelling, factor
from asr_fst.blob.packer import pack_graph
from asr_fst.errors import InputError
from asr_fst.fst.core import Fst, offsets_of
from asr_fst.fst.symbols import SymbolTable
from asr_fst.graph.compile import choose_units, load_g, model_facts, open_g
from asr_fst.graph.expand import topology_view
from asr_fst.graph.graph import Graph
from asr_fst.graph.lg import sort_lexicon
from asr_fst.graph.speller import build_speller
from asr_fst.hmm.hmms import Hmms
from asr_fst.hmm.labels import output_rows
from asr_fst.hmm.topology import Topology
from asr_fst.jobs.outputs import Kind, whole_file
from asr_fst.lang.lang import Lang
from asr_fst.lang.spelling import token_text
from asr_fst.lm.model import is_grammar

RUNTIME = Path(__file__).parent / "runtime"
SEARCH_SOURCES = "asr_fst.c", "asr_fst.h"
C_SOURCE = Kind("the C runtime", rb"(/\*|#) [^\n]*asr.fst")
LOSSLESS = 32
COST_BITS = {"plain": 12, "static": 10, "factored": 7}
SMALL_GRAPH = 100_000  # arcs; up to here the codebook's size hardly matters, and by default it has 12 bits
_NO_CONTEXT = "the factored layout holds no context tree; use compile-hlg --model, and then --layout static"


def write_blob(graph: Graph, path: str | Path, layout: str | None = None, cost_bits: int | None = None) -> None:
    """By default the layout is static, or plain for another tool's graph. With 32 `cost_bits`, nothing is lost."""
    layout, sources = layout or ("static" if graph.sources else "plain"), graph.sources
    if layout not in LAYOUTS:
        raise InputError(f"the layout is {layout}; it must be one of {', '.join(LAYOUTS)}")
    if graph.hlg is None:
        raise InputError("a blob, or a graph with hotwords, cannot be packed; give the graph dir it was made from")
    if layout == "plain":
        parts = pack_graph(graph.hlg, _cost_bits(cost_bits, layout, graph.hlg))
    elif sources is None or graph.hmms is None:
        raise InputError(f"the {layout} layout needs a whole graph dir from compile-hlg; use --layout plain")
    elif layout == "static":
        lg = sources.lg.fst.validated(sources.lang_dir.parent, 4 * graph.hmms.num_units, len(graph.outputs))
        parts = pack_graph(lg, _cost_bits(cost_bits, layout, lg))
    else:
        if not len(sources.lg.root):
            raise InputError(_NO_CONTEXT)
        lang = Lang.load(sources.lang_dir)
        if lang.words != graph.words or lang.tokens != graph.tokens:
            raise InputError("this was edited since the graph was made; run compile-hlg again", sources.lang_dir)
        parts, outputs = _factored(lang, sources.g.validated(), graph.hmms, graph.unknown_cost, cost_bits)
        graph = replace(graph, outputs=outputs)
    _finish(path, layout, parts, graph)


def write_factored(
    lang_dir: str | Path,
    lm: str | Path | None,
    path: str | Path,
    topology: str | Path | Topology = "ctc",
    *,
    model: str | Path | None = None,
    unknown_cost: float | None = None,
    cost_bits: int | None = None,
    frame_shift: float | None = None,
) -> None:
    """The factored layout straight from what `compile_graph` takes. With `unknown_cost`, the vocabulary is open."""
    lang = Lang.load(lang_dir)
    hmms, tree = choose_units(lang, lang_dir, topology, model)
    if tree:
        raise InputError(_NO_CONTEXT, model)
    parts, outputs = _factored(lang, g := load_g(lang, lm), hmms, unknown_cost, cost_bits)
    facts: dict[str, Any] = model_facts(model, tree) | {"grammar": unknown_cost is None and is_grammar(lm, g)}
    tables = Graph(None, hmms.transitions, outputs, lang.words, lang.tokens, hmms, unknown_cost, **facts)
    _finish(path, "factored", parts, replace(tables, frame_shift=frame_shift or tables.frame_shift))


def write_runtime(folder: Path, names: Iterable[str] = SEARCH_SOURCES) -> None:
    for name in names:
        with whole_file(folder / name, C_SOURCE) as partial:
            partial.write_bytes((RUNTIME / name).read_bytes())


def _cost_bits(wanted: int | None, layout: str, fst: Fst) -> int:
    if wanted is not None and not 3 <= wanted <= LOSSLESS:
        raise InputError(f"a cost has from 3 to {LOSSLESS} bits, not {wanted}")
    return wanted or COST_BITS["plain" if fst.num_arcs <= SMALL_GRAPH else layout]


def _factored(
    lang: Lang, g: Fst, hmms: Hmms, unknown_cost: float | None, cost_bits: int | None
) -> tuple[Parts, np.ndarray]:
    """The parts, and the table of output labels."""
    (lexicon, outputs), spelling = sort_lexicon(lang), None
    if unknown_cost is not None:
        g, after = open_g(lang, g, unknown_cost)
        spelling = Spelling(lang.unknown, build_speller(lang, lexicon, len(outputs)), after)
        outputs = np.concatenate([outputs, output_rows(-np.arange(lang.num_tokens))])
    place_bits = topology_view(None, hmms).shape.place_bits
    return factor(lexicon, g, spelling, place_bits, _cost_bits(cost_bits, "factored", g)), outputs


def _finish(path: str | Path, layout: str, parts: Parts, graph: Graph) -> None:
    """Adds the tables that give labels their meaning, and writes the file."""
    frame_shift, notes = graph.frame_shift, graph.facts
    if graph.hlg is not None:
        notes |= {"hlg_states": graph.hlg.num_states, "hlg_arcs": graph.hlg.num_arcs}
    if graph.hmms:
        notes["topology"] = asdict(graph.hmms.topology) | {"name": Path(graph.hmms.topology.name).name}
        parts |= _hmm_parts(graph.hmms)
    if frame_shift and not 1e-6 <= frame_shift <= 1000:
        raise InputError(f"the frame shift is {frame_shift} s; it must be from a microsecond to 1,000 s")
    parts |= _output_parts(graph.outputs, len(graph.words)) | _name_parts(graph.words, graph.tokens)
    parts |= {"layout": LAYOUTS.index(layout), "columns": graph.num_columns}
    parts |= {"frame_microseconds": round(1e6 * (frame_shift or 0)), "notes": pack_bytes(json.dumps(notes).encode())}
    write_container(path, parts)


def _hmm_parts(hmms: Hmms) -> Parts:
    """The HMMs, and the tables that follow from them, which spare a device the work."""
    shape = topology_view(None, hmms).shape
    parts: Parts = {"hmms.columns": pack(hmms.columns), "hmms.costs": pack(hmms.costs)}
    parts |= {f"transitions.{name}": pack(hmms.transitions[name]) for name in ("column", "cost", "flags")}
    parts |= {f"shape.{name}": pack(getattr(shape, name)) for name in ("entries", "inner_offsets", "inner", "sound")}
    return parts | {
        name: int(getattr(shape, name)) for name in ("exits", "blank", "state_bits", "place_bits", "first_stay")
    }


def _output_parts(outputs: np.ndarray, num_words: int) -> Parts:
    """The first labels, which are their own words and cost nothing, are only counted."""
    words = outputs["word"].astype(np.int64)
    bare = int(np.append((words == np.arange(len(words))) & (outputs["cost"] == 0), False).argmin())
    names = np.where(words < 0, num_words - words, words)
    return {"bare_outputs": bare, "outputs.name": pack(names[bare:]), "outputs.cost": pack(outputs["cost"][bare:])}


def _name_parts(words: SymbolTable, tokens: SymbolTable | None) -> Parts:
    """The words, what each token adds to a spelled word, and the tokens."""
    tokens = tokens or SymbolTable(())
    names = [f"{name}\n".encode() for name in (*words, *map(token_text, tokens), *tokens)]
    if (text := b"".join(names)).count(b"\n") != len(names):
        raise InputError("a word or a token holds a line break")
    marks = offsets_of([len(name) for name in names])[:-1:NAMES_PER_MARK]
    return {"names.text": pack_bytes(text), "names.marks": pack(marks), "words": len(words), "tokens": len(tokens)}
