"""From an alignment's units to its words: where each lies, and how well it fits."""

from typing import NamedTuple

import numpy as np

WORST_FIT = 0.4  # A transcript whose words have a lower mean score does not fit its audio.


class WordSpans(NamedTuple):
    """A row for each word of the text. It spans the units from `first` up to `last`: none if it was not spoken."""

    first: np.ndarray
    last: np.ndarray
    score: np.ndarray


def unit_scores(misfit: np.ndarray) -> np.ndarray:
    """1 for what the model would have heard with no text, and near 0 for what it would never hear."""
    return np.exp(-np.maximum(misfit, 0))


def word_spans(units: np.ndarray, count: int) -> WordSpans:
    """A word's score is that of its mean unit."""
    rows = np.flatnonzero(units["word"] >= 0)
    words = units["word"][rows]
    sizes, misfits = np.bincount(words, minlength=count), np.bincount(words, units["misfit"][rows], count)
    first, last = np.append(rows, len(units))[sizes.cumsum() - sizes], np.append(0, rows + 1)[sizes.cumsum()]
    return WordSpans(first, np.maximum(first, last), unit_scores(misfits / np.maximum(sizes, 1)) * (sizes > 0))
