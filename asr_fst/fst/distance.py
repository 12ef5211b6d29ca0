"""Sums over paths: distances, the total score and arc posteriors, in the tropical and log semirings."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.arc_map import batched
from asr_fst.fst.core import Arrays, Fst, frozen
from asr_fst.fst.order import entering_arcs, postorder
from asr_fst.jit import hot_kernel, inline

SETTLED = 1e-10  # a cost that changes by less has converged


class Distances(NamedTuple):
    """The cost from each state of `graph` to the end."""

    graph: Fst
    log: bool
    order: np.ndarray  # the states that were solved, each after those it leads to as far as cycles allow
    acyclic: bool
    cost: np.ndarray
    best: np.ndarray  # in the tropical semiring, the arc to take from each state; -1 to stop


def is_log(semiring: str) -> bool:
    if semiring not in ("log", "tropical"):
        raise InputError(f"the semiring is log or tropical, not {semiring!r}")
    return semiring == "log"


@inline
def log_add(a: float, b: float) -> float:
    """The cost of either of two events."""
    low, high = (a, b) if a < b else (b, a)
    return low - math.log1p(math.exp(low - high)) if high < np.inf else low


@hot_kernel
def _sweep(fst: Arrays, order: np.ndarray, log: bool, cost: np.ndarray, best: np.ndarray) -> bool:
    """Updates each state from those it leads to. Returns whether any cost fell."""
    (offsets, arcs, final), changed = fst, False
    for state in order:
        total = np.float64(final[state]) if log or final[state] < cost[state] else cost[state]
        for arc in range(offsets[state], offsets[state + 1]):
            through = arcs[arc].cost + cost[arcs[arc].dst]
            if log:
                total = log_add(total, through)
            elif through < total - SETTLED:
                total, best[state] = through, arc
        changed |= total < cost[state] - SETTLED
        cost[state] = total
    return changed


def _most_passes(fst: Fst) -> int:
    """How often a graph with cycles is swept before giving up."""
    return max(200, min(100_000, 200_000_000 // (1 + fst.num_arcs + fst.num_states)))


def _solve(fst: Fst, log: bool, order: np.ndarray, acyclic: bool) -> Distances:
    cost, best, order = np.full(fst.num_states, np.inf), np.full(fst.num_states, -1, np.int32), frozen(order)
    orders = (order,) if acyclic else (order, frozen(order[::-1]))
    passes = _most_passes(fst) if log else min(_most_passes(fst), fst.num_states + 2)
    for number in range(passes):
        if not _sweep(fst.arrays, orders[number % 2], log, cost, best) or acyclic:
            return Distances(fst, log, order, acyclic, cost, best)
    cause = "cycles whose probabilities add up to 1 or more, or very nearly" if log else "a cycle of negative cost"
    raise InputError(f"the costs of paths did not settle in {passes:,} passes: the graph has {cause}")


def to_end(fst: Fst, log: bool) -> Distances:
    return _solve(fst, log, *postorder(fst))


def from_start(ends: Distances) -> tuple[Distances, np.ndarray]:
    """The cost from the start to each state that leads to the end, solved on the reversed graph.

    Also returns the original index of each reversed arc.
    """
    fst = ends.graph
    offsets, entering = entering_arcs(fst)
    arcs, final = fst.arcs.take(entering[:, 1]), np.full(fst.num_states, np.inf, np.float32)
    arcs["dst"], final[:1] = entering[:, 0], 0
    order = ends.order[ends.cost[ends.order] < np.inf][::-1]
    return _solve(Fst(offsets, arcs, final), ends.log, order, ends.acyclic), entering[:, 1]


@hot_kernel
def _flow(
    fst: Arrays, order: np.ndarray, log: bool, cost: np.ndarray, best: np.ndarray, waiting: np.ndarray, out: np.ndarray
) -> None:
    """Shares the gradient waiting at each state among its ways to the end, by their part in its cost."""
    offsets, arcs, final = fst
    for place in range(len(order) - 1, -1, -1):
        state = order[place]
        amount, waiting[state] = waiting[state], 0.0
        if amount == 0 or cost[state] == np.inf:
            continue
        stop = math.exp(cost[state] - final[state]) if log else np.float64(best[state] < 0)
        out[len(arcs) + state] += amount * stop
        for arc in range(offsets[state], offsets[state + 1]):
            target = arcs[arc].dst
            share = math.exp(cost[state] - arcs[arc].cost - cost[target]) if log else np.float64(best[state] == arc)
            out[arc] += amount * share
            waiting[target] += amount * share


def _tracked_costs(solved: Distances, weights: Any) -> Any:
    """`solved.cost` as a tensor whose gradient flows back to `weights`, those of its graph."""
    from asr_fst.fst.autograd import Tracked

    fst, log, order, acyclic, cost, best = solved

    def backward(incoming: np.ndarray) -> list[np.ndarray]:
        waiting, gradient = incoming.copy(), np.zeros(fst.num_arcs + fst.num_states)
        negligible = SETTLED * np.abs(waiting).max(initial=0)
        for _ in range(1 if acyclic else _most_passes(fst)):
            _flow(fst.arrays, order, log, cost, best, waiting, gradient)
            if not np.abs(waiting[order]).max(initial=0) > negligible:
                break
        return [gradient]

    return Tracked.apply(cost.copy(), backward, weights)


def _total_score(fst: Fst, log: bool) -> Any:
    ends = to_end(fst, log)
    if fst.tracked is None:
        return -float(ends.cost[0]) if fst.num_states else -math.inf
    return -_tracked_costs(ends, fst.tracked)[0] if fst.num_states else fst.tracked.double().sum() - math.inf


def total_score(fst: Fst | Sequence[Fst], semiring: str = "log") -> Any:
    """The log-probability of all paths together ("log") or of the best one ("tropical"); -inf without a path.

    Takes any graph whose sum is finite. A float, or a tensor where weights are tracked; a vector for a batch.
    """
    if isinstance(fst, Fst):
        return _total_score(fst, is_log(semiring))
    scores = [_total_score(member, is_log(semiring)) for member in fst]
    if all(member.tracked is None for member in fst):
        return np.array(scores)
    import torch

    return torch.stack([torch.as_tensor(score, dtype=torch.float64) for score in scores])


@batched
def arc_posteriors(fst: Fst, semiring: str = "log") -> Any:
    """For each arc, how often a path is expected to take it ("log"): a probability, unless it is on a cycle.

    In the "tropical" semiring, the probability of the best path through it over that of the best path of
    all. Takes any graph whose sum is finite. An array, or a tensor where weights are tracked.
    """
    ends = to_end(fst, is_log(semiring))
    starts, reversal = from_start(ends)
    if not fst.num_states or ends.cost[0] == np.inf:
        return np.zeros(fst.num_arcs) if fst.tracked is None else fst.tracked[: fst.num_arcs].double().clamp(0, 0) * 0
    if fst.tracked is None:
        return np.exp(ends.cost[0] - starts.cost[fst.src] - fst.cost - ends.cost[fst.dst])
    import torch

    src, dst, order = (torch.from_numpy(index.astype(np.int64)) for index in (fst.src, fst.dst, reversal))
    cost, after = fst.tracked[: fst.num_arcs], _tracked_costs(ends, fst.tracked)
    before = _tracked_costs(starts, torch.cat([cost[order], torch.tensor(starts.graph.final)]))
    return torch.exp(after[0] - before[src] - cost - after[dst])
