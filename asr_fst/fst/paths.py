"""The best paths of a graph. Each operation takes any graph without a cycle of negative cost."""

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.arc_map import ArcMap, batched, derive
from asr_fst.fst.core import Fst, offsets_of
from asr_fst.fst.distance import Distances, from_start, to_end
from asr_fst.fst.order import keep_states, select, useful_states
from asr_fst.jit import hot_kernel

_ROUNDING = 1e-6  # so that a beam of 0 keeps the best path


@hot_kernel
def _follow(arcs: np.ndarray, best: np.ndarray, path: np.ndarray) -> int:
    length, arc = 0, best[0]
    while arc >= 0 and length < len(path):
        path[length], arc = arc, best[arcs[arc].dst]
        length += 1
    return length


def _linear(fst: Fst, path: np.ndarray, return_map: bool) -> Any:
    arcs, steps = fst.arcs.take(path), np.arange(len(path) + 2, dtype=np.int32)
    last = arcs["dst"][-1] if len(path) else 0
    arcs["dst"], steps[-1] = steps[1:-1], len(path)
    final = np.full(len(path) + 1, np.inf, np.float32)
    final[-1] = fst.final[last]

    def maps() -> list[ArcMap]:
        return [ArcMap.one_to_one(fst, path, np.append(np.full(len(path), -1), last))]

    return derive(Fst(steps, arcs, final), [fst], maps, return_map)


def best_arcs(fst: Fst) -> np.ndarray:
    """The indices of the arcs of the cheapest path; none if there is no path."""
    path = np.empty(fst.num_states, np.int32)
    return path[: _follow(fst.arcs, to_end(fst, log=False).best, path)] if fst.num_states else path


@batched
def shortest_path(fst: Fst, return_map: bool = False) -> Any:
    """The cheapest path as a linear graph, with its arcs in order; a graph with no states if there is none."""
    path = best_arcs(fst)
    found = len(path) or (fst.final[:1] < np.inf).any()
    return _linear(fst, path, return_map) if found else keep_states(fst, np.empty(0, int), return_map)


def _best_first(ends: Distances, n: int, unique: bool) -> Iterator[list[int]]:
    """A* search, with the exact cost to the end. No state needs more than its `n` best ways in."""
    fst, ticket = ends.graph, itertools.count(-1, -1)  # of equal costs the newest goes first, which finishes paths
    end = fst.num_states
    prefixes: dict[tuple[int, int], int] = {}
    visits: defaultdict[int, set[int]] = defaultdict(set)
    # Cost over the best path, ticket, state, id of the labels before the last arc, its label, linked list of arcs.
    heap: list[tuple[float, int, int, int, int, Any]] = [(0.0, 0, 0, 0, 0, None)]
    while heap and len(visits[end]) < n:
        excess, number, state, prefix, label, trail = heapq.heappop(heap)
        if label:
            prefix = prefixes.setdefault((prefix, label), len(prefixes) + 1)
        if len(visits[state]) == n or (way := prefix if unique else number) in visits[state]:
            continue
        visits[state].add(way)
        if state == end:
            path = []
            while trail:
                arc, trail = trail
                path.append(arc)
            yield path[::-1]
            continue
        first, here = int(fst.offsets[state]), ends.cost.item(state)
        for arc, (_, label, cost, dst) in enumerate(fst.arcs[first : fst.offsets[state + 1]].tolist(), first):
            if (loss := cost + ends.cost.item(dst) - here) < math.inf:
                heapq.heappush(heap, (excess + max(loss, 0), next(ticket), dst, prefix, label, (arc, trail)))
        if (loss := fst.final.item(state) - here) < math.inf:
            heapq.heappush(heap, (excess + max(loss, 0), next(ticket), end, prefix, 0, trail))


@batched
def nbest(fst: Fst, n: int, unique: bool = True, return_map: bool = False) -> list[Any]:
    """The `n` cheapest paths, best first, each as `shortest_path` gives it; fewer if the graph has fewer.

    With `unique`, only the best path of each sequence of output labels counts.
    """
    if n < 1:
        raise InputError(f"the number of paths must be 1 or more, not {n}")
    ends = to_end(fst, log=False)
    if not fst.num_states or ends.cost[0] == np.inf:
        return []
    return [_linear(fst, np.array(path, np.int32), return_map) for path in _best_first(ends, n, unique)]


@batched
def prune(fst: Fst, beam: float, return_map: bool = False) -> Any:
    """Keeps the arcs and final costs on some path within `beam` of the cheapest. States keep their order."""
    if not beam >= 0:
        raise InputError(f"the beam must be 0 or more, not {beam}")
    ends = to_end(fst, log=False)
    if not fst.num_states or ends.cost[0] == np.inf:
        return keep_states(fst, np.empty(0, int), return_map)
    before, src, limit = from_start(ends)[0].cost, fst.src, ends.cost[0] + beam + _ROUNDING
    kept = np.flatnonzero(before[src] + fst.cost + ends.cost[fst.dst] < limit)
    final = np.where(before + fst.final < limit, fst.final, np.inf)
    thinned = Fst(offsets_of(np.bincount(src[kept], minlength=fst.num_states)), fst.arcs.take(kept), final)
    states = useful_states(thinned)
    result, origin = select(thinned, states)

    def maps() -> list[ArcMap]:
        return [ArcMap.one_to_one(fst, kept[origin], np.where(result.final < np.inf, states, -1))]

    return derive(result, [fst], maps, return_map)
