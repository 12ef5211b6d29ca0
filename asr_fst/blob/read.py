"""Opens a blob as a decoding graph. Its arcs stay packed, and memory-mapped."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from asr_fst.blob.container import Container
from asr_fst.blob.factored import factored_view
from asr_fst.blob.packed import packed_view, unpack_graph
from asr_fst.errors import InputError
from asr_fst.fst.core import Fst
from asr_fst.fst.symbols import SymbolTable
from asr_fst.graph.expand import topology_view
from asr_fst.graph.foreign import MAX_COLUMNS
from asr_fst.graph.graph import Graph
from asr_fst.hmm.hmms import Hmms
from asr_fst.hmm.labels import column_transitions, output_rows
from asr_fst.hmm.topology import Topology


def load_blob(path: str | Path) -> Graph:
    """Checks the whole file, so that no search can read outside it."""
    return blob_graph(Container.open(path))


def unpack_blob(path: str | Path) -> Fst:
    """The graph that was packed: HLG from a plain blob, and LG or CLG from a static one."""
    blob = Container.open(path)
    if blob.layout == "factored":
        raise InputError("a factored blob holds no composed graph to unpack", path)
    return unpack_graph(blob)


def blob_graph(blob: Container) -> Graph:
    notes, (words, tokens), outputs = read_notes(blob), _symbols(blob), _outputs(blob)
    hmms = _hmms(blob, notes["topology"]) if "topology" in notes else None
    blob.require(0 < blob.numbers["columns"] <= MAX_COLUMNS and (hmms or blob.layout == "plain"), "numbers")
    transitions = hmms.transitions if hmms else column_transitions(blob.numbers["columns"])
    view: Any
    if hmms is None or blob.layout == "plain":
        view = packed_view(blob, "graph", len(transitions), len(outputs), hmms.first_stay if hmms else 0)
    else:
        limits = 4 * hmms.num_units, len(outputs)
        inner = packed_view(blob, "graph", *limits) if blob.layout == "static" else factored_view(blob, *limits)
        view = topology_view(inner, hmms)
        blob.require(view.shape.place_bits == blob.numbers["place_bits"], "numbers")
    try:
        facts = {name: notes.get(name) for name in ("unknown_cost", "frame_shift", "tree")}
        return Graph(
            view, transitions, outputs, words, tokens or None, hmms, grammar=bool(notes.get("grammar")), **facts
        )
    except InputError as error:
        raise InputError(str(error), blob.path) from None


def read_notes(blob: Container) -> dict[str, Any]:
    try:
        notes = json.loads(blob.text("notes"))
        for name in ("unknown_cost", "frame_shift", "hlg_states", "hlg_arcs"):
            blob.require(notes.setdefault(name, None) is None or 0 <= notes[name] < 1e12, "notes")
    except (ValueError, TypeError, AttributeError, RecursionError):
        blob.require(False, "notes")
    return notes


def _symbols(blob: Container) -> tuple[SymbolTable, SymbolTable]:
    names, words, tokens = blob.text("names.text").split("\n"), blob.numbers["words"], blob.numbers["tokens"]
    blob.require(words and len(names) == words + 2 * tokens + 1, "names")
    return SymbolTable(names[:words]), SymbolTable(names[words + tokens : -1])


def _outputs(blob: Container) -> np.ndarray:
    bare, words = blob.numbers["bare_outputs"], blob.numbers["words"]
    names, costs = blob.integers("outputs.name", words + blob.numbers["tokens"]), blob.floats("outputs.cost")
    blob.require(bare <= words and len(names) == len(costs), "outputs")
    others = output_rows(np.where(names < words, names, words - names), costs)
    return np.concatenate([output_rows(np.arange(bare)), others])


def _hmms(blob: Container, values: Any) -> Hmms:
    columns, costs = blob.integers("hmms.columns", min(blob.numbers["columns"], MAX_COLUMNS)), blob.floats("hmms.costs")
    try:
        topology = Topology.from_dict(values | {name: bool(values[name]) for name in ("blank", "repeat_needs_blank")})
        return Hmms(topology, columns.reshape(-1, topology.num_states), costs.reshape(-1, len(topology.arcs)))
    except (ValueError, TypeError, KeyError, OverflowError):
        raise InputError("the blob is damaged in its HMMs; export it again", blob.path) from None
