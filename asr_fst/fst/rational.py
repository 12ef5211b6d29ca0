"""Graphs made of others side by side, or with their labels moved. Each operation takes any graphs."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.arc_map import ArcMap, batched, derive
from asr_fst.fst.core import Fst, offsets_of
from asr_fst.fst.symbols import SymbolTable


def linear_fst(labels: Sequence[int | str], symbols: SymbolTable | None = None) -> Fst:
    """The acceptor of one sequence of ids, or of symbols of the table, at no cost."""
    known = symbols.ids if symbols else {}
    if missing := [label for label in labels if isinstance(label, str) and label not in known]:
        raise InputError(f"{missing[0]!r} is not in the symbol table")
    ids = [known[label] if isinstance(label, str) else label for label in labels]
    steps = np.arange(len(ids))
    return Fst.from_arcs(steps, steps + 1, ids, ids, 0, [np.inf] * len(ids) + [0], None, symbols, symbols)


def _relabelled(fst: Fst, first: str, second: str, return_map: bool) -> Any:
    arcs = fst.arcs.copy()
    arcs["ilabel"], arcs["olabel"] = fst.arcs[first], fst.arcs[second]
    tables = {"ilabel": fst.isymbols, "olabel": fst.osymbols}

    def maps() -> list[ArcMap]:
        return [ArcMap.one_to_one(fst, np.arange(fst.num_arcs), np.arange(fst.num_states))]

    return derive(Fst(fst.offsets, arcs, fst.final), [fst], maps, return_map, (tables[first], tables[second]))


@batched
def invert(fst: Fst, return_map: bool = False) -> Any:
    """Swaps input and output labels."""
    return _relabelled(fst, "olabel", "ilabel", return_map)


@batched
def project(fst: Fst, side: str = "input", return_map: bool = False) -> Any:
    """The acceptor of the "input" or the "output" labels."""
    if side not in ("input", "output"):
        raise InputError(f"a graph is projected on its input or output, not on {side!r}")
    return _relabelled(fst, f"{side[0]}label", f"{side[0]}label", return_map)


def shared_symbols(tables: Sequence[SymbolTable | None]) -> SymbolTable | None:
    """The longest of tables that must agree on every label but 0."""
    given = sorted({id(table): table for table in tables if table}.values(), key=len)
    for table in given[:-1]:
        for label, (mine, theirs) in enumerate(zip(table, given[-1], strict=False)):
            if label and mine and theirs and mine != theirs:
                raise InputError(f"the graphs' symbol tables differ: label {label} is {mine} and {theirs}")
    return given[-1] if given else None


def _joined(parts: Sequence[Fst], entered: Sequence[int], exits: Sequence[int | None], return_map: bool) -> Any:
    """A new start, with epsilon arcs into the parts `entered`, and then the parts.

    The final states of part `i` stay final if `exits[i]` is None. Otherwise they get an epsilon arc to that
    part, or for -1 back to the new start, which is then final.
    """
    if not parts:
        raise InputError("at least one graph is needed")
    starts = 1 + offsets_of([part.num_states for part in parts])
    firsts = offsets_of([part.num_arcs + part.num_states for part in parts])  # of each part's weights, among all
    rows = [
        np.array([[0, starts[index], 0, 0, -1] for index in entered if parts[index].num_states], int).reshape(-1, 5)
    ]
    final_origin = [np.array([-1])]
    for part, start, first, target in zip(parts, starts, firsts, exits, strict=False):
        arcs, finals = first + np.arange(part.num_arcs), first + part.num_arcs + np.arange(part.num_states)
        rows.append(np.column_stack([part.src + start, part.dst + start, part.ilabel, part.olabel, arcs]))
        final_origin.append(finals if target is None else np.full(part.num_states, -1))
        if target is not None and parts[target].num_states:
            ends = np.flatnonzero(part.final < np.inf)
            into = 0 if target < 0 else starts[target]
            rows.append(np.column_stack(np.broadcast_arrays(ends + start, into, 0, 0, finals[ends])))
    table = np.concatenate(rows)
    src, dst, ilabel, olabel, origin = table[np.argsort(table[:, 0], kind="stable")].T
    weights, ending = np.concatenate([*(part.weights for part in parts), [0]]), np.concatenate(final_origin)
    final = np.where(ending < 0, np.inf, weights[ending])
    final[0] = 0 if -1 in exits else np.inf

    def maps() -> list[ArcMap]:
        found, every = [], np.concatenate([origin, ending])
        for part, first, last in zip(parts, firsts, firsts[1:], strict=False):
            own = np.where((first <= every) & (every < last), every - first, -1)
            found.append(ArcMap(np.where(own < part.num_arcs, own, -1)[: len(origin)], own))
        return found

    symbols = shared_symbols([part.isymbols for part in parts]), shared_symbols([part.osymbols for part in parts])
    return derive(Fst.from_arcs(src, dst, ilabel, olabel, weights[origin], final), parts, maps, return_map, symbols)


def _of_members(operation: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(operation)
    def run(first: Any, *others: Any, return_map: bool = False) -> Any:
        graphs = (first, *others) if others or isinstance(first, Fst) else first
        return operation(*graphs, return_map=return_map)

    return run


@_of_members
@batched
def union(*graphs: Fst, return_map: bool = False) -> Any:
    """The paths of all the graphs. A batch alone, as in k2, becomes one graph."""
    return _joined(graphs, range(len(graphs)), [None] * len(graphs), return_map)


@_of_members
@batched
def concat(*graphs: Fst, return_map: bool = False) -> Any:
    """A path of each graph, one after another. A batch alone becomes one graph."""
    return _joined(graphs, [0], [*range(1, len(graphs)), None], return_map)


@batched
def closure(fst: Fst, return_map: bool = False) -> Any:
    """Any number of the graph's paths, or none, one after another."""
    return _joined([fst], [0], [-1], return_map)
