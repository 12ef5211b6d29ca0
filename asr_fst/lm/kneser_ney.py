"""Estimates an interpolated modified Kneser-Ney model (Chen and Goodman, 1998), pruned by counts."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from asr_fst.errors import InputError
from asr_fst.lang.reserved import UNKNOWN, find_unknown, is_ordinary, warn_of_odd_spaces
from asr_fst.lm.counts import Counts, count_ngrams
from asr_fst.lm.ngrams import MAX_ORDER, ZERO, Level, NgramModel, make_keys
from asr_fst.lm.scan import BOS_ID, EOS_ID
from asr_fst.lm.text import read_sentences

if TYPE_CHECKING:
    from asr_fst.lang.cleaning import Cleaner

_FIXED_DISCOUNTS = (0.0, 0.5, 1.0, 1.5)


def train_lm(
    path: str | Path,
    order: int = 3,
    prune: Sequence[int] = (0,),
    utterance_ids: bool = False,
    vocabulary: Iterable[str] = (),
    held_out: Iterable[Sequence[str]] = (),
    cleaner: "Cleaner | None" = None,
) -> NgramModel:
    """A model of a text with a sentence a line.

    An n-gram is dropped if seen no more than `prune[n - 1]` times; the last value holds for higher orders.
    Words of `vocabulary` get a probability even if the text lacks them. Each sentence of `held_out` takes one
    equal line out of the text.
    """
    if not 1 <= order <= MAX_ORDER:
        raise InputError(f"the order is {order}; it must be from 1 to {MAX_ORDER}")
    if not 0 < len(prune) <= order or sorted(prune) != list(prune) or prune[0] < 0:
        raise InputError(f"--prune takes at most {order} counts from 0, none below the one before, as in 0,1,1")
    text, words = read_sentences(path, utterance_ids, cleaner, held_out)
    warn_of_odd_spaces(words, path)
    counts = list(count_ngrams(text, len(words), order))
    del text
    wanted = dict.fromkeys([find_unknown(words) or UNKNOWN, *filter(is_ordinary, vocabulary)])
    seen = set(words)
    words += [word for word in wanted if word not in seen]
    counts[0] = Counts(*(np.pad(column, (0, len(words) - len(column))) for column in counts[0]))
    required = np.array([index <= EOS_ID or word in wanted for index, word in enumerate(words)])
    limits = [*prune, *[prune[-1]] * order][:order]
    return estimate(words, counts, limits, required)


def _discounts(adjusted: np.ndarray, order: int, quiet: bool) -> np.ndarray:
    """What is taken from counts of 0, 1, 2, and 3 or more."""
    n = np.bincount(np.minimum(adjusted, 5), minlength=6)[1:5]
    if n.all():
        k = np.arange(1, 4)
        discounts = k - (k + 1) * n[0] / (n[0] + 2 * n[1]) * n[1:] / n[:3]
        if (discounts > 0).all():
            return np.append(0, discounts)
    if not quiet:
        message = "the text is too small to estimate %d-gram discounts; using 0.5, 1, 1.5"
        logging.getLogger(__name__).info(message, order)
    return np.array(_FIXED_DISCOUNTS)


def estimate(
    words: list[str], counts: list[Counts], limits: list[int], required: np.ndarray, quiet: bool = False
) -> NgramModel:
    """Works upward from the unigrams, and frees each order's counts when it is done with them."""
    levels: list[Level] = []
    for order, limit in enumerate(limits, 1):
        history, suffix, seen = counts.pop(0)
        kept = seen > limit
        if order == 1:
            kept |= required
            word, opening, below = np.arange(len(words)), 1, np.array([1 / (kept.sum() - 1)])
            renumbered, histories_kept = np.zeros(1, np.int32), np.ones(1, bool)
            seen[BOS_ID] = 0
        else:
            word, opening = word[suffix], int(np.searchsorted(history, opening))

        # Below the top order an n-gram counts the words that precede it, unless it opens a sentence.
        adjusted = np.bincount(counts[0].suffix, minlength=len(seen)) if counts else seen
        adjusted[:opening] = seen[:opening]
        mass = np.where(kept, adjusted - _discounts(adjusted, order, quiet)[np.minimum(adjusted, 3)], 0)
        total = np.maximum(np.bincount(history, adjusted, len(below)), 1)
        left = 1 - np.bincount(history, mass, len(below)) / total
        below = mass / total[history] + left[history] * below[suffix]

        if levels:
            levels[-1].backoff[:] = np.log10(left[histories_kept])
        keys = make_keys(renumbered[history[kept]], word[kept])
        levels.append(Level(keys, np.log10(below[kept]).astype(np.float32), np.zeros(len(keys), np.float32)))
        renumbered, histories_kept = kept.cumsum(dtype=np.int32) - 1, kept
    levels[0].prob[BOS_ID] = ZERO
    return NgramModel(words, levels)
