"""The best path through any units in any order: what a graph's paths are measured against. The C runtime has it too.

Each frame's best column will not do: a network trained with a topology may favour one that no path reaches.
"""

import functools
from pathlib import Path

import numpy as np

from asr_fst.fst.core import frozen
from asr_fst.graph.expand import Shape, topology_view
from asr_fst.hmm.hmms import Hmms
from asr_fst.hmm.labels import ENTERS, LABELS_PER_UNIT
from asr_fst.hmm.units import read_model_json
from asr_fst.jit import f32, hot_kernel

_UNIT_COST = 2.0


def unit_cost_for(model: Path | None) -> float:
    """What each unit of the loop costs. Without that, it would gain from sequences that MMI never trains against."""
    return 0.0 if model and read_model_json(model).get("mmi") is False else _UNIT_COST


@hot_kernel
def _advance(shape: Shape, transitions: np.ndarray, costs: np.ndarray, log_probs: np.ndarray, out: np.ndarray) -> None:
    """`costs` are units x states, relative to the best. Row 0 is scratch, but for the cost of leaving any unit."""
    entries, states = len(shape.entries), costs.shape[1] - 1
    for frame in range(len(log_probs)):
        leave, new = costs[0, states], costs[0]
        best = next_leave = leave - log_probs[frame, 0] if shape.blank else f32(np.inf)
        for unit in range(1, len(costs)):
            for state in range(states):
                new[state] = np.inf
            for index in range(entries):
                row = transitions[1 + LABELS_PER_UNIT * unit * entries + index]
                new[shape.entries[index]] = leave + (row.cost - log_probs[frame, row.column])
            for state in range(states):
                for index in range(shape.inner_offsets[state], shape.inner_offsets[state + 1]):
                    row = transitions[shape.first_stay + 1 + 2 * unit * len(shape.inner) + index]
                    cost = costs[unit, state] + (row.cost - log_probs[frame, row.column])
                    new[shape.inner[index]] = min(new[shape.inner[index]], cost)
            for state in range(states):
                costs[unit, state], best = new[state], min(best, new[state])
                next_leave = min(next_leave, new[state]) if shape.exits >> state & 1 else next_leave
        if not -np.inf < best < np.inf:  # The search passes over such a frame, or refuses it.
            best = next_leave = f32(0)
        for unit in range(1, len(costs)):
            for state in range(states):
                costs[unit, state] -= best
        costs[0, states], out[frame] = next_leave - best, best


@functools.lru_cache(8)
def _weighted(hmms: Hmms, transition_weight: float, unit_cost: float) -> np.ndarray:
    rows = hmms.transitions.copy()
    rows["cost"] *= transition_weight
    rows["cost"][rows["flags"] & ENTERS != 0] += unit_cost
    return frozen(rows)


class FreeLoop:
    """Over one utterance. With no `hmms`, any column may follow any other."""

    def __init__(self, hmms: Hmms | None, transition_weight: float = 1.0, unit_cost: float = 0.0) -> None:
        self._hmms = hmms
        if hmms:
            self._transitions = _weighted(hmms, transition_weight, unit_cost)
            self._costs = np.full((hmms.num_units, hmms.topology.num_states + 1), np.inf, np.float32)
            self._costs[0, -1] = 0

    def relative(self, log_probs: np.ndarray) -> np.ndarray:
        """The next frames, each shifted so that it adds nothing to the loop's best cost."""
        if not (hmms := self._hmms) or log_probs.shape[1:] != (hmms.num_columns,):
            best = log_probs.max(-1, keepdims=True, initial=-np.inf)
            return log_probs - np.where(np.isfinite(best), best, 0)
        costs, shape = np.empty(len(log_probs), np.float32), topology_view(None, hmms).shape
        _advance(shape, self._transitions, self._costs, frozen(log_probs, np.float32), costs)
        return log_probs + costs[:, None]
