"""The HMM of every unit, and the numbering of their transitions."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import frozen
from asr_fst.hmm.labels import BEGINS, ENDS, ENTERS, TRANSITION
from asr_fst.hmm.topology import OUTSIDE, Topology
from asr_fst.io.store import load_arrays, save_arrays

VERSION = 1
MAX_UNITS = 1 << 20


@dataclass(frozen=True, eq=False)
class Hmms:
    """`columns[unit, state]` is the column that a state reads, and `costs[unit, arc]` a topology arc's cost.

    A unit is a token or, with a context tree, a token in a class of contexts. Unit 0 stands for the blank,
    which reads column 0.

    Transition ids number the arcs that consume a frame. Id 0 is epsilon. Then come the arcs that enter a unit,
    for each token-graph label; then the blank, at `first_stay`; then the arcs inside a unit, for each of
    `2 * unit + (is a word's last)`.
    """

    topology: Topology
    columns: np.ndarray
    costs: np.ndarray

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", frozen(self.columns, np.int32))
        object.__setattr__(self, "costs", frozen(self.costs, np.float32))
        shapes = (self.num_units, self.topology.num_states), (self.num_units, len(self.topology.arcs))
        if (self.columns.shape, self.costs.shape) != shapes or not 0 < self.num_units <= MAX_UNITS:
            raise InputError(f"the HMM tables do not fit topology {self.topology.name} and {MAX_UNITS:,} units")
        if self.columns.min() < 0 or not np.isfinite(self.costs).all():
            raise InputError("the HMM tables hold a negative column, or a cost that is not finite")

    @classmethod
    def for_tokens(cls, topology: Topology, num_tokens: int) -> "Hmms":
        """Each token after the blank gets the next `columns_per_unit` columns, and the topology's weights."""
        columns = 1 + np.arange(-1, num_tokens - 1)[:, None] * topology.columns_per_unit + topology.columns
        columns[0] = 0
        costs = 0.0 - np.log([weight for _, _, weight in topology.arcs])
        return cls(topology, columns, np.tile(costs, (num_tokens, 1)))

    @property
    def num_units(self) -> int:
        return len(self.columns)

    @cached_property
    def num_columns(self) -> int:
        return int(self.columns.max()) + 1

    @cached_property
    def arc_ends(self) -> tuple[np.ndarray, np.ndarray]:
        """The source and the destination of each topology arc."""
        src, dst = np.array([arc[:2] for arc in self.topology.arcs], np.int32).T
        return src, dst

    @cached_property
    def entry_arcs(self) -> np.ndarray:
        return np.flatnonzero(self.arc_ends[0] == OUTSIDE)

    @cached_property
    def inner_arcs(self) -> np.ndarray:
        return np.flatnonzero(np.minimum(*self.arc_ends) != OUTSIDE)

    @cached_property
    def exit_arcs(self) -> np.ndarray:
        return np.flatnonzero(self.arc_ends[1] == OUTSIDE)

    @property
    def first_stay(self) -> int:
        return 1 + 4 * self.num_units * len(self.entry_arcs)

    @cached_property
    def _uses(self) -> tuple[np.ndarray, np.ndarray]:
        """The topology arc of each transition id, and how a frame on each arc counts towards every arc.

        An exit consumes no frame, so it is counted on entering a state that has one, and taken back on moving on.
        """
        src, dst = self.arc_ends
        counts = np.eye(len(src))
        for leave in self.exit_arcs:
            counts[:, leave] = (dst == src[leave]).astype(float) - (src == src[leave])
        entries, inner = np.tile(self.entry_arcs, 4 * self.num_units), np.tile(self.inner_arcs, 2 * self.num_units)
        return np.concatenate([[0], entries, [0], inner]), counts

    @cached_property
    def transitions(self) -> np.ndarray:
        """The `TRANSITION` row of each id. Along a whole path, the costs add up to those of the topology's arcs."""
        arcs, counts = self._uses
        label = np.arange(4 * self.num_units).repeat(len(self.entry_arcs))
        slot = np.arange(2 * self.num_units).repeat(len(self.inner_arcs))
        rows = np.zeros(len(arcs), TRANSITION)
        unit = rows["unit"] = np.concatenate([[0], label >> 2, [0], slot >> 1])
        rows["flags"] = np.concatenate([[0], label & (BEGINS | ENDS) | ENTERS, [0], (slot & 1) * ENDS])
        rows["column"] = self.columns[unit, self.arc_ends[1][arcs]]
        rows["cost"] = (self.costs @ counts.T)[unit, arcs]
        rows[unit == 0] = 0
        return frozen(rows)

    def arc_counts(self, transition_counts: np.ndarray) -> np.ndarray:
        """Turns the counts of transition ids over whole paths into counts shaped like `costs`."""
        arcs, counts = self._uses
        frames = np.zeros(self.costs.shape)
        np.add.at(frames, (self.transitions["unit"], arcs), transition_counts)
        frames[0] = 0
        return np.maximum(frames @ counts, 0)

    def to_parts(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Meta values and arrays for `store.save_arrays`."""
        return {"topology": asdict(self.topology)}, {"hmms.columns": self.columns, "hmms.costs": self.costs}

    @classmethod
    def from_parts(cls, meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> "Hmms":
        return cls(Topology.from_dict(meta["topology"]), arrays["hmms.columns"], arrays["hmms.costs"])

    def save(self, path: str | Path) -> None:
        save_arrays(path, "HMM", VERSION, *self.to_parts())

    @classmethod
    def load(cls, path: str | Path) -> "Hmms":
        return cls.from_parts(*load_arrays(path, "HMM", VERSION))
