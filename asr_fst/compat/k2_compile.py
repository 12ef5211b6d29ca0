"""HLG built by k2's generic operations, with the labels of our own graphs."""

from pathlib import Path
from typing import Any

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import Fst
from asr_fst.fst.k2_bridge import from_k2, import_k2, to_k2
from asr_fst.graph.compile import choose_units, load_g, model_facts
from asr_fst.graph.expand import expand_topology
from asr_fst.graph.graph import Graph, Lg, Sources
from asr_fst.graph.lg import SortedLexicon, sort_lexicon
from asr_fst.hmm.hmms import Hmms
from asr_fst.hmm.topology import Topology
from asr_fst.lang.lang import Lang
from asr_fst.lang.lexicon_fst import disambiguation_numbers


def _lexicon(lexicon: SortedLexicon, outputs: np.ndarray, mark: int, backoff: int) -> Fst:
    """L, with the output label of each arc as the attribute `row`.

    Multiples of `mark`, added to a label, tell homophones apart; alone, they stand for epsilon.
    """
    first, last, labels = lexicon.starts[:-1], lexicon.starts[1:] - 1, lexicon.labels.copy()
    labels[last] += mark * np.array(disambiguation_numbers([tuple(pron) for pron in np.split(labels, first[1:])]))
    loop = int(lexicon.silence > 0)  # words end in state 0, and begin after any silence
    dst, rows = 2 + np.arange(len(labels)), np.zeros(len(labels), np.int32)
    src = dst - 1
    src[first], dst[last], rows[first] = loop, 0, lexicon.olabels
    parts: list[Any] = [(src, dst, labels, outputs["word"][rows], rows), (loop, loop, mark, backoff, 0)]
    if lexicon.silence:
        parts += [(0, 1, lexicon.silence, 0, lexicon.silence_olabel), (0, 1, 2 * mark, 0, lexicon.silence_olabel + 1)]
    src, dst, labels, words, rows = (np.hstack(column) for column in zip(*parts, strict=True))
    final = np.where(np.arange(2 + len(lexicon.labels)) == loop, 0, np.inf)
    return Fst.from_arcs(src, dst, labels, words, 0, final, {"row": rows.astype(np.int32)})


def _topology(labels: np.ndarray, hmms: Hmms, mark: int) -> Fst:
    """H, from transition ids to the token labels in use."""
    zeros = np.zeros(len(labels), np.int32)
    return expand_topology(Fst.from_arcs(zeros, zeros, labels % mark, labels, 0, [0]), hmms)


def _by_cost(fst: Fst, first_stay: int) -> Fst:
    """Orders arcs as the search needs them."""
    order = np.lexsort((fst.cost, fst.ilabel < first_stay, fst.src))
    return Fst(fst.offsets, fst.arcs.take(order), fst.final)


def compile_with_k2(
    lang_dir: str | Path, lm: str | Path | None, topology: str | Path | Topology, model: str | Path | None = None
) -> Graph:
    """As `compile_graph`, for a closed vocabulary and a model without context."""
    k2, lang = import_k2(), Lang.load(lang_dir)
    hmms, tree = choose_units(lang, lang_dir, topology, model)
    if tree:
        raise InputError("the k2 engine cannot apply a context tree; use the default engine", model)
    g, (lexicon, outputs) = load_g(lang, lm), sort_lexicon(lang)
    mark, backoff = 4 * hmms.num_units, len(lang.words)
    words = np.where(g.ilabel, g.ilabel, backoff)
    their_g = k2.arc_sort(to_k2(Fst.from_arcs(g.src, g.dst, words, words, g.cost, g.final)))
    lg = k2.connect(k2.compose(to_k2(_lexicon(lexicon, outputs, mark, backoff), acceptor=False), their_g))
    if not lg.num_arcs:
        raise InputError("no sentence of it can be pronounced with this lexicon", lm)
    lg.aux_labels = lg.row
    del lg.row
    lg = from_k2(k2.determinize(lg))

    arcs = lg.arcs.copy()
    arcs["ilabel"] %= mark
    tokens = _by_cost(Fst(lg.offsets, arcs, lg.final), 0)
    arcs["ilabel"][arcs["ilabel"] == 0] = mark
    h = to_k2(_topology(np.unique(arcs["ilabel"]), hmms, mark), acceptor=False)
    hlg = k2.connect(k2.compose(h, k2.arc_sort(to_k2(Fst(lg.offsets, arcs, lg.final), acceptor=False))))
    sources = Sources(Lg.unmapped(tokens), g, Path(lang_dir))
    ordered = _by_cost(from_k2(hlg), hmms.first_stay)
    return Graph.from_hlg(
        ordered, hmms, outputs, lang.words, tokens=lang.tokens, sources=sources, **model_facts(model, tree)
    )
