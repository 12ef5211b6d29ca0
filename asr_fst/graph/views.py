"""How kernels read a graph, whether it is stored as arrays, packed, or composed on the fly.

A *view* is a named tuple that implements `expand`, `final_cost`, and perhaps the two prefetches. Its states are
non-negative 64-bit keys, and key 0 is the start. A *sink* is a named tuple that implements `emit`. A lazy composition
is a view that wraps another view and passes it a sink of its own, which rewrites each arc. All of it is inlined.
"""

from typing import Any, NamedTuple

import numpy as np

from asr_fst.fst.core import MAX_SIZE, Fst
from asr_fst.jit import i64, implements, prefetch, u32, u64

WIDE_ARC = np.dtype([("dst", "<i8"), ("ilabel", "<i4"), ("olabel", "<i4"), ("cost", "<f4")], align=True)


def expand(view: Any, state: int, bound: float, sink: Any, count: int) -> int:
    """Calls `count = emit(sink, count, ...)` for the arcs of a state, and returns the last count.

    It may leave out an arc that costs more than `bound`, unless the arc stays in a unit or reads the blank.
    """
    raise NotImplementedError("only kernels call this")


def final_cost(view: Any, state: int) -> float:
    """A float32, infinite where the state is not final."""
    raise NotImplementedError("only kernels call this")


def prefetch_state(view: Any, state: int) -> None:
    """Says that a state may be expanded in the next frame. A large graph starts to fetch where its arcs are."""
    raise NotImplementedError("only kernels call this")


def prefetch_arcs(view: Any, state: int) -> None:
    """Says that a state will soon be expanded. A view of a large graph starts to fetch its arcs."""
    raise NotImplementedError("only kernels call this")


def emit(sink: Any, count: int, dst: int, ilabel: int, olabel: int, cost: float) -> int:
    """Takes one arc, and returns how many the sink now holds."""
    raise NotImplementedError("only kernels call this")


@implements(prefetch_state, tuple)
@implements(prefetch_arcs, tuple)
def _prefetch_nothing(view: Any, state: int) -> None:
    pass


class ArrayView(NamedTuple):
    """An `Fst`. In each state, arcs with labels from `first_stay` up come first, and the rest by rising cost."""

    offsets: np.ndarray
    arcs: np.ndarray
    final: np.ndarray
    first_stay: int


def array_view(fst: Fst, first_stay: int = 0) -> ArrayView:
    """A view of a validated graph that has a start state. By default its arcs may be in any order."""
    return ArrayView(fst.offsets, fst.arcs, fst.final, first_stay)


def sorted_view(fst: Fst) -> ArrayView:
    """A view of a token graph in which the arcs of each state are sorted by cost."""
    return array_view(fst, MAX_SIZE)


@implements(expand, ArrayView)
def _expand_array(view: ArrayView, state: int, bound: float, sink: Any, count: int) -> int:
    for index in range(u32(view.offsets[u64(state)]), u32(view.offsets[u64(state + 1)])):
        arc = view.arcs[index]
        if arc.cost > bound and arc.ilabel < view.first_stay:
            break
        count = emit(sink, count, i64(arc.dst), arc.ilabel, arc.olabel, arc.cost)
    return count


@implements(prefetch_state, ArrayView)
def _prefetch_array_state(view: ArrayView, state: int) -> None:
    prefetch(view.offsets, state)


@implements(prefetch_arcs, ArrayView)
def _prefetch_array_arcs(view: ArrayView, state: int) -> None:
    first, last = view.offsets[u64(state)], view.offsets[u64(state + 1)] - 1
    for line in range(6):  # a cache line holds four arcs
        prefetch(view.arcs, min(first + 4 * line, last))


@implements(final_cost, ArrayView)
def _final_array(view: ArrayView, state: int) -> float:
    return view.final[state]


class ListSink(NamedTuple):
    """Keeps arcs in a `WIDE_ARC` array, and goes on counting when that is full."""

    arcs: np.ndarray


@implements(emit, ListSink)
def _emit_list(sink: ListSink, count: int, dst: int, ilabel: int, olabel: int, cost: float) -> int:
    if count < len(sink.arcs):
        arc = sink.arcs[count]
        arc.dst, arc.ilabel, arc.olabel, arc.cost = dst, ilabel, olabel, cost
    return count + 1
