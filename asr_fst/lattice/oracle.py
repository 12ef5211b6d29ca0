"""The edit distance from a reference to the nearest path of a lattice."""

from collections.abc import Sequence

import numpy as np

from asr_fst.fst.core import Fst, frozen, offsets_of
from asr_fst.jit import hot_kernel

_NEVER = 1 << 30


@hot_kernel
def _advance(offsets: np.ndarray, arcs: np.ndarray, word: int, before: np.ndarray, errors: np.ndarray) -> None:
    """From the fewest errors at each state before a word of the reference, finds those after it.

    `errors` comes with that word deleted; what remains is to match it, and to insert other words.
    """
    for state in range(len(errors)):
        for index in range(offsets[state], offsets[state + 1]):
            label, dst = arcs[index].olabel, arcs[index].dst
            through = min(errors[state] + 1, before[state] + (label != word)) if label else errors[state]
            errors[dst] = min(errors[dst], through)


def oracle_errors(fst: Fst, reference: Sequence[int]) -> int:
    """Takes a graph whose arcs all lead to higher states, and whose last state alone is final."""
    never = np.full(fst.num_states, _NEVER, np.int32)
    errors = np.append(np.int32(0), never[1:])
    _advance(fst.offsets, fst.arcs, 0, frozen(never), errors)
    for word in reference:
        before, errors = frozen(errors), errors + 1
        _advance(fst.offsets, fst.arcs, word, before, errors)
    return int(errors[-1])


def unit_graph(fst: Fst, spellings: Sequence[Sequence[str]]) -> tuple[Fst, dict[str, int]]:
    """Such a graph with each word as a chain of the units in `spellings[label]`; and the units' labels."""
    labels: dict[str, int] = {}
    chains = [[labels.setdefault(unit, len(labels) + 1) for unit in units] or [0] for units in spellings]
    starts, flat = offsets_of([len(chain) for chain in chains]), np.concatenate(chains)
    lengths = np.diff(starts)[fst.olabel]
    inner = offsets_of(lengths - 1)  # The states inside a chain come right after the state that it leaves.
    states = np.arange(fst.num_states) + inner[fst.offsets[:-1]]
    arc = np.arange(fst.num_arcs).repeat(lengths)
    place = np.arange(len(arc)) - offsets_of(lengths)[arc]
    within = fst.src[arc] + inner[arc] + place
    src = np.where(place == 0, states[fst.src[arc]], within)
    dst = np.where(place == lengths[arc] - 1, states[fst.dst[arc]], within + 1)
    units, final = flat[starts[fst.olabel[arc]] + place], np.append(np.full(states[-1], np.inf), 0)
    return Fst.from_arcs(src, dst, units, units, np.zeros(len(arc)), final), labels
