"""Viterbi alignment of a transcript's graph with its emissions."""

from typing import NamedTuple

import numpy as np

from asr_fst.fst.core import frozen
from asr_fst.graph.batch import GraphBatch
from asr_fst.hmm.labels import ENDS, ENTERS
from asr_fst.jit import kernel


class Segment(NamedTuple):
    """The frames from `start` up to `end`."""

    label: int
    start: int
    end: int


class Alignment(NamedTuple):
    """A word's label is its position in the transcript, from 0. Blank frames belong to no unit."""

    words: list[Segment]
    units: list[Segment]
    cost: float


@kernel
def _viterbi(
    offsets: np.ndarray, arcs: np.ndarray, final: np.ndarray, table: np.ndarray, emissions: np.ndarray, path: np.ndarray
) -> float:
    """Fills `path` with the arc that reads each frame, and returns its cost."""
    size = len(final)
    came_by, source = np.empty((len(emissions), size), np.int32), np.empty(len(arcs), np.int32)
    costs, ahead = np.full(size, np.inf), np.empty(size)
    costs[0] = 0.0
    for t in range(len(emissions)):
        ahead[:] = np.inf
        for state in range(size):
            for index in range(offsets[state], offsets[state + 1] if costs[state] < np.inf else 0):
                arc = arcs[index]
                cost = costs[state] + arc.cost + table[arc.ilabel].cost - emissions[t, table[arc.ilabel].column]
                if cost < ahead[arc.dst]:
                    ahead[arc.dst], came_by[t, arc.dst], source[index] = cost, index, state
        costs, ahead = ahead, costs
    best, state = np.inf, 0
    for last in range(size):
        if costs[last] + final[last] < best:
            best, state = costs[last] + final[last], last
    for t in range(len(emissions) - 1 if best < np.inf else -1, -1, -1):
        path[t] = came_by[t, state]
        state = source[path[t]]
    return best


def align(graph: GraphBatch, emissions: np.ndarray) -> Alignment | None:
    """The best path of one transcript's graph through frames x columns, or None if it has no path."""
    graph.check((len(emissions), 1, emissions.shape[1]), np.array([len(emissions)]))
    fst, table, path = graph.fst, graph.hmms.transitions, np.empty(len(emissions), np.int32)
    cost = _viterbi(fst.offsets, fst.arcs, fst.final, table, frozen(emissions, np.float32), path)
    if cost == np.inf:
        return None
    words: list[Segment] = []
    units: list[Segment] = []
    rows = table[fst.ilabel[path]]
    for t, (unit, flags, word) in enumerate(np.column_stack([rows["unit"], rows["flags"], fst.olabel[path]]).tolist()):
        if word:
            words.append(Segment(word - 1, t, t + 1))
        if flags & ENDS:
            words[-1] = words[-1]._replace(end=t + 1)
        if flags & ENTERS:
            units.append(Segment(unit, t, t + 1))
        elif unit:
            units[-1] = units[-1]._replace(end=t + 1)
    return Alignment(words, units, cost)
