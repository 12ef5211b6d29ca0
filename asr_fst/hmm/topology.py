"""A topology: the states of one unit, their columns and their transitions."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asr_fst.errors import InputError
from asr_fst.textio import read_fields

OUTSIDE = -1  # the source of an arc that enters the unit, and the destination of one that leaves it
MAX_STATES = 15


@dataclass(frozen=True)
class Topology:
    """Every arc but an exit consumes a frame, and reads the column of the state that it enters.

    `arcs` holds (source, destination, weight). State `k` reads the unit's column number `columns[k]`. With
    `blank`, any number of blank frames may come between units; with `repeat_needs_blank`, at least one must
    come between two equal units.
    """

    name: str
    arcs: tuple[tuple[int, int, float], ...]
    columns: tuple[int, ...]
    blank: bool = True
    repeat_needs_blank: bool = False

    def __post_init__(self) -> None:
        states = range(self.num_states)
        if not 1 <= self.num_states <= MAX_STATES:
            raise InputError(f"a topology has 1 to {MAX_STATES} states", self.name)
        if sorted(set(self.columns)) != list(range(self.columns_per_unit)):
            raise InputError("the states' columns must be numbered from 0, with no gap", self.name)
        for src, dst, weight in self.arcs:
            if not {src, dst} <= {OUTSIDE, *states} or src == dst == OUTSIDE or not 0 < weight <= 1:
                raise InputError("each arc needs a state that has a column, and a weight in (0, 1]", self.name)
        if len({arc[:2] for arc in self.arcs}) < len(self.arcs):
            raise InputError("an arc is given twice", self.name)
        ahead, behind = _distances(arc[:2] for arc in self.arcs), _distances(arc[1::-1] for arc in self.arcs)
        if unused := [k for k in states if k not in ahead or k not in behind]:
            raise InputError(f"state {unused[0]} is on no path from start to end", self.name)
        if self.repeat_needs_blank and not self.blank:
            raise InputError("repeat-needs-blank needs a blank", self.name)

    @property
    def num_states(self) -> int:
        return len(self.columns)

    @property
    def columns_per_unit(self) -> int:
        return max(self.columns) + 1

    @property
    def min_frames(self) -> int:
        """The length of the shortest path through one unit."""
        return _distances(arc[:2] for arc in self.arcs)[OUTSIDE] - 1

    def same_shape(self, other: "Topology") -> bool:
        """Whether the two differ at most in name and weights."""
        shapes = [([a[:2] for a in t.arcs], t.columns, t.blank, t.repeat_needs_blank) for t in (self, other)]
        return shapes[0] == shapes[1]

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Topology":
        """The inverse of `dataclasses.asdict`, after a trip through JSON."""
        arcs = tuple((int(src), int(dst), float(weight)) for src, dst, weight in values["arcs"])
        columns = tuple(map(int, values["columns"]))
        return cls(str(values["name"]), arcs, columns, bool(values["blank"]), bool(values["repeat_needs_blank"]))


def _distances(arcs: Iterable[tuple[int, ...]]) -> dict[int, int]:
    """How many arcs lead from outside the unit to each state, and back to the outside."""
    pairs, distances, frontier = list(arcs), dict[int, int](), {OUTSIDE}
    while frontier := {dst for src, dst in pairs if src in frontier and dst not in distances}:
        distances |= dict.fromkeys(frontier, max(distances.values(), default=0) + 1)
    return distances


def _left_to_right(name: str, states: int, skip: bool, blank: bool, first_loop: int = 0) -> Topology:
    pairs = [(OUTSIDE, 0), *((k, k) for k in range(first_loop, states))]
    for stride in (1, 2) if skip else (1,):
        pairs += [(k, k + stride if k + stride < states else OUTSIDE) for k in range(states - stride + 1)]
    arcs = tuple((src, dst, 1.0) for src, dst in sorted(pairs))
    return Topology(name, arcs, tuple(range(states)), blank, repeat_needs_blank=states == 1)


_NAMED = [
    _left_to_right("ctc", 1, skip=False, blank=True),
    _left_to_right("hmm2", 2, skip=True, blank=True, first_loop=1),
    _left_to_right("chain", 2, skip=True, blank=False, first_loop=1),
    *(
        _left_to_right(f"lr{states}{'-skip' * skip}{'-sil' * silence}", states, skip, blank=not silence)
        for states in (2, 3)
        for skip in (False, True)
        for silence in (False, True)
    ),
]
TOPOLOGIES = {topology.name: topology for topology in _NAMED}


def get_topology(name: "str | Path | Topology") -> Topology:
    """A named topology, or the one in a file."""
    if isinstance(name, Topology):
        return name
    if name in TOPOLOGIES:
        return TOPOLOGIES[str(name)]
    if not Path(name).is_file():
        raise InputError(f"topology {name} is neither a file nor one of {', '.join(TOPOLOGIES)}")
    return _read_topology(Path(name))


def _read_topology(path: Path) -> Topology:
    """Lines of `SOURCE DESTINATION [WEIGHT]` (states are numbers, `start` and `end`), and settings."""
    arcs: list[tuple[int, int, float]] = []
    columns: list[int] = []
    switches = {"blank": True, "repeat-needs-blank": False}
    for line, fields in read_fields(path):
        key, *values = fields[: next((i for i, text in enumerate(fields) if text[0] == "#"), None)] or [""]
        try:
            if key in switches and values in (["yes"], ["no"]):
                switches[key] = values == ["yes"]
            elif key == "columns":
                columns = [int(value) for value in values]
            elif key:
                dst, weight = values if len(values) == 2 else (*values, "1")
                ends = (OUTSIDE if key == "start" else int(key), OUTSIDE if dst == "end" else int(dst))
                if max(ends) >= MAX_STATES or not math.isfinite(float(weight)):
                    raise ValueError
                arcs.append((*ends, float(weight)))
        except ValueError:
            expected = "`SOURCE DESTINATION [WEIGHT]`, `columns N ...`, `blank yes|no` or `repeat-needs-blank yes|no`"
            raise InputError(f"expected {expected}, with states below {MAX_STATES}", path, line) from None
    columns = columns or list(range(max((max(arc[:2]) for arc in arcs), default=OUTSIDE) + 1))
    return Topology(str(path), tuple(sorted(arcs)), tuple(columns), *switches.values())
