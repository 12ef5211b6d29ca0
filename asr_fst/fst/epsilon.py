"""Removal of the arcs that have epsilon on both sides."""

from typing import Any

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.arc_map import ArcMap, batched, derive, needs_map
from asr_fst.fst.buffers import DONE, MORE_ARCS, MORE_PARTS, grown
from asr_fst.fst.core import Arrays, Fst
from asr_fst.fst.distance import SETTLED, is_log, log_add
from asr_fst.fst.order import select, useful_states
from asr_fst.jit import hot_kernel, i64, inline

# What becomes of several epsilon paths between two states: the best stays, they are summed, or each stays.
_BEST, _SUM, _EACH = range(3)
_DIVERGES = -1
_MOST_PATHS, _MOST_VISITS = 1 << 20, 100_000

# A state that epsilons reach, how it was reached, its cost, and the part of that not yet passed on.
_NODE = np.dtype(
    [("state", "i4"), ("parent", "i4"), ("arc", "i4"), ("depth", "i4"), ("cost", "f8"), ("waiting", "f8")], align=True
)


@inline
def _close(
    offsets: np.ndarray, arcs: np.ndarray, root: int, mode: int, nodes: np.ndarray, where: np.ndarray, queue: np.ndarray
) -> int:
    """Fills `nodes` with all that epsilons reach from `root`, and returns their number."""
    node = nodes[0]
    node.state, node.parent, node.depth, node.cost, node.waiting = root, -1, 0, 0.0, 0.0
    where[root], queue[0] = 0, 0
    count, head, tail = 1, 0, 1
    while head < tail:
        index = queue[head % len(queue)]
        node, head = nodes[index], head + 1
        amount, node.waiting = node.waiting, np.inf
        if node.depth > (_MOST_VISITS + count if mode == _SUM else count) or count == len(nodes):
            return _DIVERGES
        for arc in range(offsets[node.state], offsets[node.state + 1]):
            cost, target = amount + arcs[arc].cost, arcs[arc].dst
            if arcs[arc].ilabel or arcs[arc].olabel or cost == np.inf:
                continue
            if mode == _EACH or where[target] >= count or nodes[where[target]].state != target:
                if count == len(nodes):
                    return _DIVERGES
                nodes[count].state, nodes[count].cost, nodes[count].waiting = target, np.inf, np.inf
                where[target], count = count, count + 1
            other = nodes[where[target]]
            total = log_add(other.cost, cost) if mode == _SUM else cost
            if total < other.cost - SETTLED:
                if other.waiting == np.inf:
                    queue[tail % len(queue)], tail = where[target], tail + 1
                other.waiting = log_add(other.waiting, cost) if mode == _SUM else cost
                other.cost, other.parent, other.arc, other.depth = total, index, arc, node.depth + 1
    return count


@inline
def _trace(nodes: np.ndarray, index: int, last: int, owner: int, parts: np.ndarray, count: int) -> int:
    """Appends the weight `last`, and the epsilon arcs before it, as parts of `owner`; -1 if there is no room."""
    while 0 <= count < len(parts):
        parts[count, 0], parts[count, 1] = last, owner
        if index == 0:
            return count + 1
        last, index, count = nodes[index].arc, nodes[index].parent, count + 1
    return -1


@hot_kernel
def _remove(fst: Arrays, entered: np.ndarray, mode: int, traced: bool, work: tuple[Any, ...], out: Arrays) -> int:
    """`counts` holds the states done and the parts written. `shares` gets each part's share in a final cost."""
    (offsets, arcs, final), (nodes, where, queue, counts, origin, parts, shares) = fst, work
    for state in range(counts[0], len(final)):
        reached = _close(offsets, arcs, state, mode, nodes, where, queue) if entered[state] else 0
        if reached == _DIVERGES:
            return _DIVERGES
        count, written, total, best = i64(out.offsets[state]), counts[1], np.inf, -1
        for index in range(reached):
            cost = nodes[index].cost + final[nodes[index].state]
            if mode != _BEST:
                total = log_add(total, cost)
            elif cost < total:
                total, best = cost, index
        for index in range(reached):
            source, cost = nodes[index].state, nodes[index].cost
            if traced and final[source] < np.inf and (mode == _EACH or index == best):
                start, written = written, _trace(nodes, index, len(arcs) + source, ~state, parts, written)
                for part in range(start, written):
                    shares[part] = np.exp(total - cost - final[source])
            for arc in range(offsets[source], offsets[source + 1]):
                if arcs[arc].ilabel or arcs[arc].olabel:
                    if count == len(out.arcs):
                        return MORE_ARCS
                    out.arcs[count], origin[count] = arcs[arc], arc
                    out.arcs[count].cost += cost
                    written = _trace(nodes, index, arc, count, parts, written) if traced else 0
                    count += 1
            if written < 0:
                return MORE_PARTS
        out.offsets[state + 1], out.final[state], counts[0], counts[1] = count, total, state + 1, written
    return DONE


_CAUSES = {
    _BEST: "a cycle of epsilons has a negative cost",
    _SUM: "cycles of epsilons have probabilities that add up to 1 or more",
    _EACH: "an arc map, attributes and gradients need an arc for each epsilon path in the log semiring, "
    f"and a state has a cycle of epsilons or over {_MOST_PATHS:,} such paths",
}


def _without_epsilons(fst: Fst, mode: int, traced: bool) -> tuple[Fst, np.ndarray, np.ndarray, np.ndarray]:
    size, room = fst.num_states, 2 * fst.num_arcs + 16
    entered = np.zeros(size, bool)
    entered[:1] = entered[fst.dst[(fst.ilabel | fst.olabel) != 0]] = True
    nodes = np.empty(size + (_MOST_PATHS if mode == _EACH else 1), _NODE)
    scratch = nodes, np.zeros(size, np.int32), np.empty(len(nodes), np.int32)
    out, origin, counts = Arrays.empty(size, room), np.empty(room, np.int32), np.zeros(2, np.int64)
    parts, shares, out.offsets[0] = np.empty((room, 2), np.int64), np.empty(room), 0
    while status := _remove(fst.arrays, entered, mode, traced, (*scratch, counts, origin, parts, shares), out):
        if status == _DIVERGES:
            raise InputError(f"epsilons cannot be removed: {_CAUSES[mode]}")
        if status == MORE_ARCS:
            out, origin = out._replace(arcs=grown(out.arcs)), grown(origin)
        else:
            parts, shares = grown(parts), grown(shares)
    return out.written(size), origin[: out.offsets[-1]], parts[: counts[1]], shares[: counts[1]]


@batched
def remove_epsilon(fst: Fst, semiring: str = "tropical", return_map: bool = False) -> Any:
    """An equivalent, connected graph with no arc that has epsilon on both sides. States keep their order.

    Cycles of epsilons must have a finite sum. In the "log" semiring, an arc map, attributes or gradients
    need a graph without such cycles, since each epsilon path then keeps an arc of its own.
    """
    traced = needs_map([fst], return_map)
    mode = _BEST if not is_log(semiring) else _EACH if traced else _SUM
    first_states = useful_states(fst)
    trimmed, first_arcs = select(fst, first_states)
    full, origin, parts, shares = _without_epsilons(trimmed, mode, traced)
    states = useful_states(full)
    result, kept = select(full, states)

    def maps() -> list[ArcMap]:
        before = ArcMap.one_to_one(fst, first_arcs, first_states).inputs
        scales = np.where(parts[:, 1] < 0, shares, 1) if mode == _EACH else None
        middle = ArcMap.from_parts(first_arcs[origin], before[parts[:, 0]], parts[:, 1], scales)
        return [middle.followed_by(ArcMap.one_to_one(full, kept, states), full.num_arcs + full.num_states)]

    return derive(result, [fst], maps, return_map)
