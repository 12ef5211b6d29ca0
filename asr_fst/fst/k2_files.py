"""k2's layout of a graph, and its `.pt` files. Neither k2 nor torch is needed.

k2 has scores (minus costs) and one final state, entered by label -1. Its `aux_labels` may be ragged;
here an arc with several is a chain of arcs, all but the first with input epsilon.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import ARC, EMPTY, Fst, offsets_of, pick
from asr_fst.fst.symbols import SymbolTable
from asr_fst.fst.torch_files import Ragged, load_tensors, save_tensors


class Converted(NamedTuple):
    """A converted graph, and the place in the original of each of its weights; -1 for a new one."""

    graph: Any
    origin: np.ndarray


def _outputs(entries: Mapping[str, Any], labels: np.ndarray, path: Any) -> Ragged:
    """The output labels of each arc, without epsilons and final marks."""
    aux = entries.get("aux_labels", labels)
    offsets, values = aux if isinstance(aux, Ragged) else (np.arange(len(labels) + 1, dtype=np.int32), aux)
    if not (
        all(isinstance(part, np.ndarray) and part.ndim == 1 and part.dtype.kind == "i" for part in (offsets, values))
        and len(offsets) == len(labels) + 1
        and (offsets[0], offsets[-1]) == (0, len(values))
        and (np.diff(offsets) >= 0).all()
    ):
        raise InputError("the graph's aux_labels do not match its arcs", path)
    return Ragged(offsets_of(values > 0).astype(np.int32)[offsets], values[values > 0])


def _checked_arcs(entries: Mapping[str, Any], path: Any) -> np.ndarray:
    table = entries.get("arcs")
    if not isinstance(table, np.ndarray) or table.dtype != np.int32:
        raise InputError("this is not a k2 graph: it has no `arcs`", path)
    if table.ndim == 1 and len(table) > 8 and tuple(table[:4]) == (1, 0, 0, table[3]) and len(table) % 4 == 2:
        table = table[6:].reshape(-1, 4)  # a batch of one, after its count and two tables of offsets
    if table.ndim != 2 or table.shape[1] != 4:
        raise InputError("this is not one k2 graph; save each graph of a batch to a file of its own", path)
    if len(table) and (table[:, :2].min() < 0 or table[:, 2].min() < -1 or (np.diff(table[:, 0]) < 0).any()):
        raise InputError("the k2 graph has a negative state or label, or its arcs are out of order", path)
    if len(table) and table[:, :2].max() > 16 * len(table) + (1 << 20):
        raise InputError("the k2 graph names far more states than its arcs can reach", path)
    return table


def from_k2_arrays(entries: Mapping[str, Any], label_offset: int = 0, path: Any = None) -> Converted:
    """The graph of `Fsa.as_dict()`, given with arrays for tensors. `label_offset` is added to input labels."""
    table = _checked_arcs(entries, path)
    if not len(table):
        return Converted(EMPTY, np.empty(0, np.int32))
    src, dst, labels, cost = *table.T[:3], 0 - table[:, 3].view(np.float32)
    starts, words = _outputs(entries, labels, path)
    counts = np.diff(starts)
    ending = np.flatnonzero(labels < 0)
    last = int(table[:, :2].max())
    if (dst[ending] != last).any():
        raise InputError("an arc with label -1 does not enter the k2 graph's last state", path)
    # The first wordless final arc of a state is its final cost; any other stays, as an epsilon arc.
    plain = ending[counts[ending] == 0]
    folded = plain[np.unique(src[plain], return_index=True)[1]]
    kept = np.delete(np.arange(len(table), dtype=np.int32), folded)
    states = last + int(not len(ending) or src[-1] == last or (dst[kept] == last).any())

    later = np.delete(np.arange(len(words)), starts[:-1][counts > 0])  # each word after an arc's first
    owner = np.searchsorted(starts, later, "right") - 1
    links = states + np.arange(len(later))
    arcs = np.zeros(len(kept) + len(later), ARC)
    head, tail = arcs[: len(kept)], arcs[len(kept) :]
    head["ilabel"], head["cost"] = np.where(labels < 0, 0, labels + label_offset)[kept], cost[kept]
    head["olabel"], head["dst"] = pick(words, np.where(counts > 0, starts[:-1], -1)[kept]), dst[kept]
    head["dst"][counts[kept] > 1] = links[later == starts[owner] + 1]
    tail["olabel"], tail["dst"] = words[later], np.where(later + 1 == starts[owner + 1], dst[owner], links + 1)

    arc_origin = np.append(kept, np.full(len(later), -1, np.int32))
    final_origin = np.full(states + len(later), -1, np.int32)
    final_origin[src[folded]] = folded
    final = np.where(final_origin < 0, np.inf, cost[final_origin])
    if len(ending) and states > last:
        final[last] = 0
    per_arc = {
        name: values
        for name, values in entries.items()
        if isinstance(values, np.ndarray) and values.shape == (len(table),) and name not in ("arcs", "aux_labels")
    }
    isymbols, osymbols = (entries.get(name) for name in ("labels_sym", "aux_labels_sym"))
    isymbols, osymbols = (t if isinstance(t, SymbolTable) else None for t in (isymbols, osymbols))
    fst = Fst(
        offsets_of(np.append(np.bincount(src[kept], minlength=states), np.ones(len(later), int))),
        arcs,
        final,
        {name: pick(values, arc_origin) for name, values in per_arc.items()},
        SymbolTable(("<eps>",) * label_offset + isymbols.symbols) if isymbols else None,
        osymbols if "aux_labels" in entries else isymbols,
        {name: pick(values, final_origin) for name, values in per_arc.items() if values.dtype.kind == "f"},
    )
    return Converted(fst.validated(path), np.append(arc_origin, final_origin))


def _join_chains(fst: Fst) -> tuple[Fst, np.ndarray, Ragged]:
    """Joins each arc with the weightless input-epsilon arcs that alone can follow it, and keeps all their outputs.

    Also returns the original place of each weight.
    """
    link = (np.diff(fst.offsets) == 1) & (fst.final == np.inf) & (np.bincount(fst.dst, minlength=fst.num_states) == 1)
    link[:1] = False
    only = fst.offsets[:-1][link]
    sums = [fst.cost, *(values for values in fst.attrs.values() if values.dtype.kind == "f")]
    link[link] = (fst.ilabel[only] == 0) & np.all([values[only] == 0 for values in sums], axis=0)
    kept = np.flatnonzero(~link[fst.src])
    arcs = fst.arcs[kept]
    rows, words = [np.arange(len(kept))], [fst.olabel[kept]]
    while len(going := rows[-1][link[arcs["dst"][rows[-1]]]]):
        following = fst.offsets[arcs["dst"][going]]
        arcs["dst"][going] = fst.dst[following]
        rows.append(going)
        words.append(fst.olabel[following])
    arcs["dst"] = offsets_of(~link)[arcs["dst"]]
    row, word = np.concatenate(rows), np.concatenate(words)
    row, word = row[word > 0], word[word > 0]
    outputs = Ragged(offsets_of(np.bincount(row, minlength=len(kept))), word[np.argsort(row, kind="stable")])
    joined = Fst(offsets_of(np.diff(fst.offsets)[~link]), arcs, fst.final[~link])
    return joined, np.append(kept, fst.num_arcs + np.flatnonzero(~link)), outputs


def to_k2_arrays(fst: Fst, label_offset: int = 0, acceptor: bool = False, ragged: bool = False) -> Converted:
    """The entries of `Fsa.as_dict()`, with arrays for tensors. `label_offset` is taken off input labels."""
    graph, joined, outputs = _join_chains(fst) if ragged else (fst, None, None)
    if graph.num_arcs and graph.ilabel.min() < label_offset:
        raise InputError("k2 would read this graph's input epsilons as blanks; remove them first")
    ends = np.flatnonzero(graph.final < np.inf)
    places = graph.offsets[ends + 1]  # a state's final arc comes last, where k2 sorts it
    table = np.empty((graph.num_arcs + len(ends), 4), np.int32)
    table[:, 0] = np.insert(graph.src, places, ends)
    table[:, 1] = np.insert(graph.dst, places, graph.num_states)
    table[:, 2] = np.insert(graph.ilabel - label_offset, places, -1)
    table[:, 3] = (0 - np.insert(graph.cost, places, graph.final[ends])).view(np.int32)
    origin = np.insert(np.arange(graph.num_arcs), places, graph.num_arcs + ends)
    origin = origin if joined is None else joined[origin]
    entries: dict[str, Any] = {"arcs": table}
    if outputs:
        counts = np.insert(np.diff(outputs.offsets), places, 0)
        entries["aux_labels"] = Ragged(offsets_of(counts).astype(np.int32), outputs.values)
    elif not acceptor:
        entries["aux_labels"] = np.insert(graph.olabel, places, -1)
    entries |= {name: fst.attr_weights(name)[origin] for name in fst.attrs}
    if not len(ends):  # it accepts nothing, which k2 says with no arcs at all
        empty = Ragged(np.zeros(1, np.int32), np.empty(0, np.int32))
        return Converted({k: empty if isinstance(v, Ragged) else v[:0] for k, v in entries.items()}, origin[:0])
    return Converted(entries, origin)


def read_k2(path: str | Path, label_offset: int = 0) -> Fst:
    """Reads a file of `torch.save(fsa.as_dict(), path)`, with its per-arc attributes and symbols.

    Label 0 is epsilon here. Where it is the blank, as in icefall's HLG.pt, give `label_offset=1`:
    input labels become column + 1.
    """
    return from_k2_arrays(load_tensors(path), label_offset, path).graph


def write_k2(fst: Fst, path: str | Path, label_offset: int = 0, acceptor: bool = False, ragged: bool = False) -> None:
    """Writes a file for `k2.Fsa.from_dict(torch.load(path))`, with attributes and without symbols.

    `acceptor` leaves `aux_labels` out. `ragged` makes them a RaggedTensor, which `torch.load` refuses
    under `weights_only=True`.
    """
    save_tensors(to_k2_arrays(fst, label_offset, acceptor, ragged).graph, path)
