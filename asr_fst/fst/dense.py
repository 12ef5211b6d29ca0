"""Intersection of a graph with a matrix of emissions, exact or pruned, with an arc for every step."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.arc_map import ArcMap, derive
from asr_fst.fst.buffers import grown
from asr_fst.fst.core import ARC, EMPTY, Arrays, Fst, frozen
from asr_fst.fst.distance import SETTLED
from asr_fst.fst.order import select, useful_states
from asr_fst.fst.paths import prune
from asr_fst.jit import hot_kernel, i64, inline

# A graph state at one frame: its best cost, its first output arc, and its part in the search for epsilon paths.
_TOKEN = np.dtype([("cost", "f8"), ("state", "i4"), ("first", "i4"), ("next", "i4"), ("depth", "i4")], align=True)
_NO_PATH = EMPTY, EMPTY.src, EMPTY.src, EMPTY.src
_FULL, _NEGATIVE_CYCLE = -1, -2
_IDLE, _LAST = -2, -1  # in `next`: not in the queue, or at its end


@inline
def _token_of(tokens: np.ndarray, where: np.ndarray, state: int, first: int, count: int) -> int:
    """The state's token among `first..count`; one is prepared at `count` if it has none."""
    index = where[state]
    if first <= index < count and tokens[index].state == state:
        return index
    token, where[state] = tokens[count], count
    token.cost, token.state, token.next, token.depth = np.inf, state, _IDLE, 0
    return count


@hot_kernel
def _follow_epsilons(
    offsets: np.ndarray, arcs: np.ndarray, tokens: np.ndarray, where: np.ndarray, first: int, count: int
) -> int:
    """Completes the frame's tokens `first..count`, and returns their new end. There is room for every state."""
    for index in range(first, count):
        tokens[index].next = index + 1 if index + 1 < count else _LAST
    head, tail = first, count - 1
    while head != _LAST:
        token = tokens[head]
        if token.depth > count - first:
            return _NEGATIVE_CYCLE
        for arc in range(offsets[token.state], offsets[token.state + 1]):
            if arcs[arc].ilabel == 0 and arcs[arc].cost < np.inf:
                index = _token_of(tokens, where, arcs[arc].dst, first, count)
                other, count = tokens[index], count + (index == count)
                if token.cost + arcs[arc].cost < other.cost - SETTLED:
                    if index == head:
                        return _NEGATIVE_CYCLE
                    other.cost, other.depth = token.cost + arcs[arc].cost, token.depth + 1
                    if other.next == _IDLE:
                        other.next, tokens[tail].next, tail = _LAST, index, index
        head, token.next = token.next, _IDLE
    return count


@hot_kernel
def _advance(
    graph: Arrays, scores: np.ndarray, cutoff: float, frame: tuple[Any, ...], made: np.ndarray, origin: np.ndarray
) -> int:
    """Writes the arcs of the tokens `first..last` that are within the cutoff, and returns the next frame's end.

    `where` finds this frame's tokens and `spare` the next one's. With no scores, only epsilons are taken.
    """
    (offsets, arcs, _), (tokens, where, spare, first, last) = graph, frame
    count, size = last, i64(tokens[first].first)
    for index in range(first, last):
        token = tokens[index]
        token.first = size
        for arc in range(offsets[token.state], offsets[token.state + 1] if token.cost <= cutoff else 0):
            label = arcs[arc].ilabel
            cost = arcs[arc].cost - (0.0 if label == 0 else scores[label - 1] if len(scores) else -np.inf)
            if cost == np.inf:
                continue
            if size == len(made):
                return _FULL
            target = where[arcs[arc].dst]
            if label:
                target = _token_of(tokens, spare, arcs[arc].dst, last, count)
                count += target == count
                if token.cost + cost < tokens[target].cost:
                    tokens[target].cost = token.cost + cost
            made[size], origin[size] = arcs[arc], arc
            made[size].cost, made[size].dst = cost, target
            size += 1
    tokens[last].first = size
    return count


def _cutoff(costs: np.ndarray, beam: float, min_active: int, max_active: float) -> float:
    cutoff = costs.min() + beam
    within = int(np.count_nonzero(costs <= cutoff))
    wanted = int(min(max(within, min_active), max_active, len(costs)))
    return float(cutoff if wanted == within else np.partition(costs, wanted - 1)[wanted - 1])


def _trellis(graph: Fst, scores: np.ndarray, *limits: Any) -> tuple[Fst, np.ndarray, np.ndarray, np.ndarray]:
    """All that the search visits: the graph's arc behind each arc, and the graph's state and frame of each state."""
    if not graph.num_states:
        return _NO_PATH
    tokens = np.zeros(1024 + 4 * graph.num_states, _TOKEN)
    made, origin = np.empty(4096, ARC), np.empty(4096, np.int32)
    where, spare = np.zeros(graph.num_states, np.int32), np.zeros(graph.num_states, np.int32)
    arrays, first, last, sizes = graph.arrays, 0, 1, []
    for row in (*scores, frozen([], np.float32)):
        while len(tokens) <= last + 2 * graph.num_states:
            tokens = grown(tokens)
        last = _follow_epsilons(graph.offsets, graph.arcs, tokens, where, first, last)
        if last == _NEGATIVE_CYCLE:
            raise InputError("the graph has a cycle of input epsilons with a negative cost")
        cutoff = _cutoff(tokens["cost"][first:last], *limits) if len(row) else math.inf
        while (count := _advance(arrays, row, cutoff, (tokens, where, spare, first, last), made, origin)) == _FULL:
            made, origin = grown(made), grown(origin)
        if len(row) and count == last:
            return _NO_PATH
        sizes.append(last - first)
        first, last, where, spare = last, count, spare, where
    offsets, states = tokens["first"][: last + 1], tokens["state"][:last]
    frames = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    final = np.where(frames == len(scores), graph.final[states], np.inf)
    return Fst(offsets, made[: offsets[-1]], final), origin[: offsets[-1]], states, frames


def as_array(emissions: Any) -> np.ndarray:
    """A float32 array of an array or a tensor."""
    return frozen(emissions.detach().float().cpu().numpy() if hasattr(emissions, "detach") else emissions, np.float32)


def utterances(emissions: Any, lengths: Any) -> list[Any]:
    """The matrices of a batch, which is a list or is padded, each cut to its length."""
    if lengths is None:
        return list(emissions)
    counts = [int(length) for length in lengths]
    if len(counts) != len(emissions) or not all(0 <= n <= len(rows) for n, rows in zip(counts, emissions, strict=True)):
        raise InputError(f"the lengths {counts[:8]} do not fit the batch of {len(emissions)} emissions")
    return [rows[:count] for rows, count in zip(emissions, counts, strict=True)]


def _intersect(graph: Fst, emissions: Any, output_beam: float, limits: tuple[Any, ...], return_map: bool) -> Any:
    scores = as_array(emissions)
    if scores.ndim != 2 or not scores.shape[1] or not (scores < np.inf).all():
        raise InputError("emissions must be frames x columns of log-probabilities, without NaN or plus infinity")
    if (needed := graph.ilabel.max(initial=0)) > scores.shape[1]:
        raise InputError(f"the graph reads {needed} columns (label = column + 1); the emissions have {scores.shape[1]}")
    full, origin, states, frames = _trellis(graph, scores, *limits)
    if output_beam < math.inf:
        result, kept = prune(full, output_beam, return_map=True)
    else:
        useful = useful_states(full)
        result, arcs = select(full, useful)
        kept = ArcMap.one_to_one(full, arcs, useful)
    ending = np.where(result.final < np.inf, states[np.maximum(kept.inputs[result.num_arcs :] - full.num_arcs, 0)], -1)
    cells = frames[full.src[kept.arcs]].astype(np.int64) * scores.shape[1] + result.ilabel - 1
    maps = [
        ArcMap.one_to_one(graph, origin[kept.arcs], ending),
        ArcMap.one_to_one(EMPTY, np.where(result.ilabel > 0, cells, -1), np.full(result.num_states, -1)),
    ]
    tracked = -emissions.reshape(-1).float().cpu() if getattr(emissions, "requires_grad", False) else None
    matrix = Fst(EMPTY.offsets, EMPTY.arcs, EMPTY.final, osymbols=graph.osymbols, tracked=tracked)
    return derive(result, [graph, matrix], lambda: maps, return_map)


def intersect_dense(
    graph: Fst | Sequence[Fst],
    emissions: Any,
    lengths: Any = None,
    search_beam: float = math.inf,
    output_beam: float = math.inf,
    min_active_states: int = 0,
    max_active_states: float = math.inf,
    return_map: bool = False,
) -> Any:
    """The graph's paths that read all frames, with the emissions' costs added. Exact unless a limit is given.

    An input label is a column + 1, and 0 is epsilon; no cycle of input epsilons may have a negative cost.
    `emissions` is an array or tensor of log-probabilities, frames x columns. A batch of them (a list, or
    padded with `lengths`) goes with one graph or a list, and gives a list. `return_map` gives (result, map
    to the graph, map to the emissions), the last counting cells row by row.
    """
    if not (search_beam >= 0 and output_beam >= 0 and max_active_states >= 1):
        raise InputError("beams must be 0 or more, and max_active_states 1 or more")
    limits = search_beam, min_active_states, max_active_states
    if isinstance(graph, Fst) and lengths is None and getattr(emissions, "ndim", 3) != 3:
        return _intersect(graph, emissions, output_beam, limits, return_map)
    batch = utterances(emissions, lengths)
    graphs = [graph] * len(batch) if isinstance(graph, Fst) else graph
    if len(graphs) != len(batch):
        raise InputError(f"intersect_dense got {len(graphs)} graphs for {len(batch)} emissions")
    return [_intersect(one, rows, output_beam, limits, return_map) for one, rows in zip(graphs, batch, strict=True)]
