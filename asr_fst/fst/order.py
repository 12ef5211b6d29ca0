"""Operations that only drop and reorder states and arcs."""

from typing import Any

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.arc_map import ArcMap, batched, derive
from asr_fst.fst.core import Arrays, Fst, frozen
from asr_fst.jit import hot_kernel

_NEW, _OPEN, _CLOSED = 0, 1, 2


@hot_kernel
def _is_top_sorted(offsets: np.ndarray, arcs: np.ndarray) -> bool:
    for state in range(len(offsets) - 1):
        for arc in range(offsets[state], offsets[state + 1]):
            if arcs[arc].dst <= state:
                return False
    return True


@hot_kernel
def _postorder(offsets: np.ndarray, arcs: np.ndarray, mark: np.ndarray, stack: np.ndarray, order: np.ndarray) -> int:
    """Depth-first search from the start. Returns the number of states in `order`, negated if there is a cycle."""
    depth, count, sign = 0, 0, 1
    stack[0, 0], stack[0, 1], mark[0] = 0, offsets[0], _OPEN
    while depth >= 0:
        state, arc = stack[depth, 0], stack[depth, 1]
        if arc == offsets[state + 1]:
            mark[state], order[count] = _CLOSED, state
            depth, count = depth - 1, count + 1
            continue
        stack[depth, 1], target = arc + 1, arcs[arc].dst
        if mark[target] == _NEW:
            depth += 1
            stack[depth, 0], stack[depth, 1], mark[target] = target, offsets[target], _OPEN
        elif mark[target] == _OPEN:
            sign = -1
    return sign * count


@hot_kernel
def _transpose(offsets: np.ndarray, arcs: np.ndarray, starts: np.ndarray, entering: np.ndarray) -> None:
    """Lists (source, arc) by destination. `starts` has two spare zeros, and ends as the offsets."""
    for arc in range(len(arcs)):
        starts[arcs[arc].dst + 2] += 1
    for state in range(2, len(starts)):
        starts[state] += starts[state - 1]
    for state in range(len(offsets) - 1):
        for arc in range(offsets[state], offsets[state + 1]):
            place = starts[arcs[arc].dst + 1]
            entering[place, 0], entering[place, 1] = state, arc
            starts[arcs[arc].dst + 1] = place + 1


@hot_kernel
def _spread(offsets: np.ndarray, links: np.ndarray, width: int, seen: np.ndarray, stack: np.ndarray) -> None:
    """Marks all that marked states reach; link `i` leads to `links[width * i]`.

    States are visited in order where they can be, which keeps memory access local.
    """
    for root in range(len(seen)):
        stack[0], size = root, np.int64(seen[root])
        while size:
            size -= 1
            state = stack[size]
            for link in range(offsets[state], offsets[state + 1]):
                target = links[width * link]
                if not seen[target]:
                    seen[target] = True
                    if target < root:
                        stack[size] = target
                        size += 1


@hot_kernel
def _settle(offsets: np.ndarray, arcs: np.ndarray, live: np.ndarray) -> bool:
    """Marks, from the last state down, those with an arc to a marked one. Returns whether no more can be."""
    settled = True
    for state in range(len(live) - 1, -1, -1):
        doubtful = False
        for arc in range(offsets[state], offsets[state + 1]):
            if live[state]:
                break
            live[state] = live[arcs[arc].dst]
            doubtful |= arcs[arc].dst < state
        settled &= live[state] or not doubtful
    return settled


@hot_kernel
def _select(fst: Arrays, states: np.ndarray, names: np.ndarray, out: Arrays, origin: np.ndarray) -> int:
    offsets, arcs, final = fst
    count = out.offsets[0] = 0
    for place in range(len(states)):
        names[states[place]] = place
    for place in range(len(states)):
        for arc in range(offsets[states[place]], offsets[states[place] + 1]):
            if names[arcs[arc].dst] >= 0:
                out.arcs[count], origin[count] = arcs[arc], arc
                out.arcs[count].dst = names[arcs[arc].dst]
                count += 1
        out.offsets[place + 1], out.final[place] = count, final[states[place]]
    return count


def select(fst: Fst, states: np.ndarray) -> tuple[Fst, np.ndarray]:
    """The bare graph of these distinct states, in this order, and the old index of each arc."""
    if len(states) == fst.num_states and (states[1:] > states[:-1]).all():
        return Fst(fst.offsets, fst.arcs, fst.final), np.arange(fst.num_arcs, dtype=np.int32)
    out, origin = Arrays.empty(len(states), fst.num_arcs), np.empty(fst.num_arcs, np.int32)
    count = _select(fst.arrays, frozen(states, np.int32), np.full(fst.num_states, -1, np.int32), out, origin)
    return out.written(len(states)), origin[:count]


def postorder(fst: Fst) -> tuple[np.ndarray, bool]:
    """States in an order that puts each after those it leads to, and whether that is possible: no cycle.

    States that the start does not reach may be left out.
    """
    count = fst.num_states
    if _is_top_sorted(fst.offsets, fst.arcs):
        return np.arange(count - 1, -1, -1, dtype=np.int32), True
    order = np.empty(count, np.int32)
    found = _postorder(fst.offsets, fst.arcs, np.zeros(count, np.int8), np.empty((count, 2), np.int32), order)
    return order[: abs(found)], found > 0


def entering_arcs(fst: Fst) -> tuple[np.ndarray, np.ndarray]:
    """Offsets by state, and rows of (source, arc) for the arcs that enter it."""
    starts, entering = np.zeros(fst.num_states + 2, np.int32), np.empty((fst.num_arcs, 2), np.int32)
    _transpose(fst.offsets, fst.arcs, starts, entering)
    return starts[:-1], entering


def live_states(fst: Fst) -> np.ndarray:
    """Whether each state leads to a final one."""
    live = fst.final < np.inf
    if not any(_settle(fst.offsets, fst.arcs, live) for _ in range(3)):  # which is enough for most graphs
        starts, entering = entering_arcs(fst)
        _spread(frozen(starts), frozen(entering.reshape(-1)), 2, live, np.empty(fst.num_states, np.int32))
    return live


def useful_states(fst: Fst) -> np.ndarray:
    """The states on some path from the start to a final state."""
    reached = np.zeros(fst.num_states, bool)
    reached[:1] = True
    _spread(fst.offsets, fst.arcs.view(np.int32)[3:], 4, reached, np.empty(fst.num_states, np.int32))
    return np.flatnonzero(reached & live_states(fst))


def keep_states(fst: Fst, states: np.ndarray, return_map: bool) -> Any:
    result, origin = select(fst, states)
    return derive(result, [fst], lambda: [ArcMap.one_to_one(fst, origin, states)], return_map)


@batched
def connect(fst: Fst, return_map: bool = False) -> Any:
    """Drops the states that are on no path from the start to a final state. Takes any graph, and keeps its order."""
    return keep_states(fst, useful_states(fst), return_map)


@batched
def top_sort(fst: Fst, return_map: bool = False) -> Any:
    """Renumbers states so that every arc leads to a higher one. Needs a graph without cycles.

    A sorted graph keeps its numbers; any other loses the states that the start does not reach.
    """
    order, acyclic = postorder(fst)
    if not acyclic:
        raise InputError("top_sort needs a graph without cycles, and this one has one")
    return keep_states(fst, order[::-1], return_map)


def sorted_arcs(fst: Fst, by: str) -> tuple[np.ndarray, np.ndarray]:
    """The arcs, sorted by a label within each state, and the old index of each."""
    labels = fst.arcs[by]
    descents = np.zeros(fst.num_arcs + 1, bool)
    descents[1:-1] = labels[1:] < labels[:-1]
    descents[fst.offsets] = False
    if not descents.any():
        return fst.arcs, np.arange(fst.num_arcs, dtype=np.int32)
    order = np.argsort(fst.src.astype(np.int64) << 32 | labels, kind="stable").astype(np.int32)
    return frozen(fst.arcs.take(order)), order


@batched
def arc_sort(fst: Fst, by: str = "ilabel", return_map: bool = False) -> Any:
    """Sorts each state's arcs by "ilabel" or "olabel"; equal labels keep their order. Takes any graph."""
    if by not in ("ilabel", "olabel"):
        raise InputError(f"arcs are sorted by ilabel or olabel, not by {by!r}")
    arcs, order = sorted_arcs(fst, by)
    result = Fst(fst.offsets, arcs, fst.final)
    return derive(result, [fst], lambda: [ArcMap.one_to_one(fst, order, np.arange(fst.num_states))], return_map)
