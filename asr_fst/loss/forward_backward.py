"""The one forward-backward: the total probability of a graph's paths, the columns' posteriors, and arc counts.

It runs on scaled probabilities, with no exp or log for each arc. The forward pass rounds tiny values down and the
backward pass rounds them up, so the two totals bracket the true one. Where they differ, the utterance is done again
with logarithms.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from asr_fst.fst.core import frozen
from asr_fst.graph.batch import GraphBatch
from asr_fst.jit import inline, kernel

_TINY = 1e-130
_LOWEST = -400.0  # a log-probability this far below a frame's best is rounded to 0 with the tiny values
_MAX_COST = 50.0  # larger costs, of either sign, leave the scaled pass too little range
_TOLERANCE = 1e-9
_WORK_FOR_A_THREAD = 200_000  # states x frames


class _Trellis(NamedTuple):
    """One graph. Its epsilon arcs come last, and `column` indexes `columns`; one past them is a column of ones."""

    src: np.ndarray
    dst: np.ndarray
    cost: np.ndarray
    label: np.ndarray
    emitting: int  # how many arcs read a frame
    column: np.ndarray  # of each state
    columns: np.ndarray
    final: np.ndarray


@kernel
def _trellis(
    offsets: np.ndarray, arcs: np.ndarray, final: np.ndarray, first: int, last: int, table: np.ndarray, width: int
) -> _Trellis:
    size = offsets[last] - offsets[first]
    src, dst, label = np.empty(size, np.uint32), np.empty(size, np.uint32), np.empty(size, np.uint32)
    cost, ends = np.empty(size), np.empty(last - first)
    column, columns, places = np.empty(len(ends), np.uint32), np.empty(width, np.uint32), np.empty(width, np.uint32)
    column[:] = places[:] = width
    front, back, used = 0, size, 0
    for state in range(first, last):
        ends[state - first] = final[state]
        for index in range(offsets[state], offsets[state + 1]):
            arc = arcs[index]
            row = table[arc.ilabel]
            if arc.ilabel:
                at, front = front, front + 1
                if places[row.column] == width:
                    places[row.column], columns[used] = used, row.column
                    used += 1
                column[arc.dst - first] = places[row.column]
            else:
                at = back = back - 1
            src[at], dst[at], label[at] = state - first, arc.dst - first, arc.ilabel
            cost[at] = np.float64(arc.cost) + row.cost
    for state in range(len(column)):
        column[state] = min(column[state], used)
    return _Trellis(src, dst, cost, label, front, column, columns[:used], ends)


@inline
def _exp(x: float) -> float:
    """exp(x) to 11 digits, for x from -400 to 1. Unlike the C library's, it turns into vector instructions."""
    r = x * (1 / 2048)
    low = (1 + r) + r * r * (1 / 2 + r * (1 / 6) + r * r * (1 / 24 + r * (1 / 120)))
    high = 1 / 720 + r * (1 / 5040) + r * r * (1 / 40320 + r * (1 / 362880) + r * r * (1 / 3628800))
    y = low + (r * r * r) * (r * r * r) * high
    for _ in range(11):
        y *= y
    return y


@inline
def _spread(into: np.ndarray, values: np.ndarray, to: np.ndarray, of: np.ndarray, weight: np.ndarray) -> None:
    for arc in range(len(weight)):
        into[to[arc]] += values[of[arc]] * weight[arc]


@inline
def _to_weights(costs: np.ndarray, weights: np.ndarray) -> bool:
    for index in range(len(costs)):
        if costs[index] != np.inf and abs(costs[index]) > _MAX_COST:
            return False
        weights[index] = math.exp(-costs[index]) if costs[index] else 1.0
    return True


@kernel
def _scaled(g: _Trellis, scores: np.ndarray, alpha: np.ndarray, posteriors: np.ndarray, counts: np.ndarray) -> float:
    """The log total, or NaN if scaling cannot vouch for it. `scores` are at most 0."""
    frames, size, n = len(scores), len(g.final), g.emitting
    weight, beta, ahead, scale = np.empty(len(g.cost)), np.empty(size), np.empty(size), np.empty(frames)
    if not (_to_weights(g.cost, weight) and _to_weights(g.final, beta)):
        return np.nan
    p = np.empty(scores.shape)
    flat, logs = p.reshape(-1), scores.reshape(-1)
    for index in range(len(flat)):
        flat[index] = _exp(max(logs[index], _LOWEST))
    src, dst, reading = g.src[:n], g.dst[:n], weight[:n]
    epsilon_src, epsilon_dst, epsilon = g.src[n:], g.dst[n:], weight[n:]
    alpha[0] = 0.0
    alpha[0, 0] = mass = 1.0
    _spread(alpha[0], alpha[0], epsilon_dst, epsilon_src, epsilon)
    total = 0.0
    for t in range(frames):
        row, emission = alpha[t + 1], p[t]
        row[:] = 0.0
        _spread(row, alpha[t], dst, src, reading)
        total += math.log(mass)
        factor = scale[t] = 1 / mass
        mass = 0.0
        for state in range(size):
            value = row[state] * factor * emission[g.column[state]]
            value = value if value > _TINY else 0.0
            row[state] = value
            mass += value
        if mass == 0:
            return np.nan
        _spread(row, row, epsilon_dst, epsilon_src, epsilon)
    mass = 0.0
    for state in range(size):
        mass += alpha[frames, state] * beta[state]
    for state in range(size):
        beta[state] /= mass
    check = 0.0
    for t in range(frames - 1, -1, -1):
        _spread(beta, beta, epsilon_src, epsilon_dst, epsilon)
        row, emission, posterior, factor = alpha[t + 1], p[t], posteriors[t], scale[t]
        for state in range(size):
            posterior[g.column[state]] += row[state] * beta[state]
            ahead[state] = (beta[state] + _TINY) * factor * emission[g.column[state]]
            beta[state] = 0.0
        _spread(beta, ahead, src, dst, reading)
        for arc in range(len(counts)):
            counts[arc] += alpha[t, src[arc]] * reading[arc] * ahead[dst[arc]]
        for index in range(len(posterior)):
            check += posterior[index]
    _spread(beta, beta, epsilon_src, epsilon_dst, epsilon)
    return total + math.log(mass) if abs(beta[0] - 1) < _TOLERANCE and check < np.inf else np.nan


@inline
def _log_add(a: float, b: float) -> float:
    return max(a, b) + math.log1p(math.exp(-abs(a - b))) if min(a, b) > -np.inf else max(a, b)


@inline
def _log_epsilons(values: np.ndarray, to: np.ndarray, of: np.ndarray, g: _Trellis) -> None:
    for arc in range(g.emitting, len(g.cost)):
        values[to[arc]] = _log_add(values[to[arc]], values[of[arc]] - g.cost[arc])


@inline
def _exp_all(values: np.ndarray) -> None:
    for index in range(len(values)):
        values[index] = _exp(values[index]) if values[index] > _LOWEST else 0.0


@inline
def _log_spread(
    into: np.ndarray, values: np.ndarray, to: np.ndarray, of: np.ndarray, cost: np.ndarray, work: np.ndarray
) -> None:
    terms, sums = work[: len(cost)], work[len(cost) :]
    for state in range(len(into)):
        into[state], sums[state] = -np.inf, 0.0
    for arc in range(len(cost)):
        terms[arc] = values[of[arc]] - cost[arc]
        into[to[arc]] = max(into[to[arc]], terms[arc])
    for arc in range(len(cost)):
        terms[arc] -= into[to[arc]]
    _exp_all(terms)
    for arc in range(len(cost)):
        sums[to[arc]] += terms[arc]
    for state in range(len(into)):
        if sums[state] > 1:
            into[state] += math.log(sums[state])


@kernel
def _exact(g: _Trellis, scores: np.ndarray, alpha: np.ndarray, posteriors: np.ndarray, counts: np.ndarray) -> float:
    """The same as `_scaled`, with logarithms."""
    frames, size, cost = len(scores), len(g.final), g.cost[: g.emitting]
    beta, ahead, work = np.empty(size), np.empty(size), np.empty(len(cost) + size)
    posteriors[:] = 0.0
    counts[:] = 0.0
    alpha[0] = -np.inf
    alpha[0, 0] = 0.0
    _log_epsilons(alpha[0], g.dst, g.src, g)
    for t in range(frames):
        _log_spread(alpha[t + 1], alpha[t], g.dst, g.src, cost, work)
        for state in range(size):
            alpha[t + 1, state] += scores[t, g.column[state]]
        _log_epsilons(alpha[t + 1], g.dst, g.src, g)
    total = -np.inf
    for state in range(size):
        total = _log_add(total, alpha[frames, state] - g.final[state])
    if total == -np.inf:
        return total
    for state in range(size):
        beta[state] = -g.final[state] - total
    for t in range(frames - 1, -1, -1):
        _log_epsilons(beta, g.src, g.dst, g)
        for state in range(size):
            here = alpha[t + 1, state] + beta[state]
            if here > _LOWEST:
                posteriors[t, g.column[state]] += math.exp(here)
            ahead[state] = beta[state] + scores[t, g.column[state]]
        _log_spread(beta, ahead, g.src, g.dst, cost, work)
        for arc in range(len(counts)):
            here = alpha[t, g.src[arc]] - cost[arc] + ahead[g.dst[arc]]
            if here > _LOWEST:
                counts[arc] += math.exp(here)
    return total


@kernel
def _gather(emissions: np.ndarray, row: int, columns: np.ndarray, scores: np.ndarray) -> float:
    """Takes the graph's columns, less each frame's best. Returns the sum of the best, or NaN for a bad value."""
    total = 0.0
    for t in range(len(scores)):
        frame, out, best, bad = emissions[t, row], scores[t], -np.inf, False
        for index in range(len(columns)):
            value = out[index] = frame[columns[index]]
            best = value if value > best else best
            bad |= not value < np.inf
        for index in range(len(columns)):
            out[index] -= best
        out[len(columns)] = 0.0
        total += np.nan if bad else best
    return total


@kernel
def _run(
    offsets: np.ndarray,
    arcs: np.ndarray,
    final: np.ndarray,
    table: np.ndarray,
    jobs: np.ndarray,
    emissions: np.ndarray,
    totals: np.ndarray,
    posteriors: np.ndarray,
    counts: np.ndarray,
) -> None:
    """A job is a row of the batch, its frames, and the first state of its graph and of the next."""
    room = 0
    for job in range(len(jobs)):
        room = max(room, (jobs[job, 1] + 1) * (jobs[job, 3] - jobs[job, 2]))
    memory = np.empty(room)
    for job in range(len(jobs)):
        row, frames, first, last = jobs[job, 0], jobs[job, 1], jobs[job, 2], jobs[job, 3]
        g = _trellis(offsets, arcs, final, first, last, table, emissions.shape[2])
        scores = np.empty((frames, len(g.columns) + 1))
        totals[row] = _gather(emissions, row, g.columns, scores)
        if not totals[row] > -np.inf:
            continue
        alpha = memory[: (frames + 1) * (last - first)].reshape(frames + 1, last - first)
        found, uses = np.zeros(scores.shape), np.zeros(g.emitting if len(counts) else 0)
        total = _scaled(g, scores, alpha, found, uses)
        totals[row] += _exact(g, scores, alpha, found, uses) if math.isnan(total) else total
        for t in range(frames):
            out = posteriors[t, row]
            for index in range(len(g.columns)):
                out[g.columns[index]] = found[t, index] if found[t, index] > 1e-30 else 0.0  # subnormals are slow
        for arc in range(len(uses)):
            counts[g.label[arc]] += uses[arc]


def forward_backward(
    graphs: GraphBatch, emissions: np.ndarray, lengths: np.ndarray, count: bool = False, threads: int = 1
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sums over the paths of each utterance's graph, given frames x batch x columns of log-probabilities.

    Returns the log of each total; the posteriors, shaped like `emissions`, which are its gradient; and, with
    `count`, how often each transition id is expected to be taken in the batch. An utterance with no path gets minus
    infinity, one with a NaN or plus infinity gets NaN, and both get posteriors of 0.
    """
    graphs.check(emissions.shape, lengths)
    fst, table, emissions = graphs.fst, graphs.hmms.transitions, frozen(emissions)
    jobs = np.empty((len(lengths), 4), np.int64)
    jobs[:, 0], jobs[:, 1], jobs[:, 2:] = np.arange(len(lengths)), lengths, graphs.spans
    totals, posteriors = np.empty(len(lengths)), np.zeros(emissions.shape, emissions.dtype)
    if (threads := min(threads, len(jobs))) > 1:
        threads = max(1, min(threads, int(lengths @ graphs.sizes) // _WORK_FOR_A_THREAD))
    counts = np.zeros((threads, len(table) * count))

    def work(part: int) -> None:
        share = frozen(jobs[part::threads])
        _run(fst.offsets, fst.arcs, fst.final, table, share, emissions, totals, posteriors, counts[part])

    if threads == 1:
        work(0)
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(work, range(threads)))
    return totals, posteriors, counts.sum(0) if count else counts[0]
