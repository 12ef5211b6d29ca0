"""The edit distance from a reference to the nearest path of a lattice."""

from collections.abc import Sequence

import numpy as np

from asr_fst.fst.core import Fst, frozen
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
