"""Counts the n-grams of a text that may not fit in memory: a part at a time, by radix sorts.

An n-gram's part goes by its last word but one. So it lies with all that share its history and, from order 3, with its
suffix, and Kneser-Ney needs nothing of other parts but the unigrams.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from asr_fst.io.spill import Spill
from asr_fst.jit import hot_kernel, prefetch
from asr_fst.lm.ngrams import BOS_ID

_NO_WORD = -1  # before the start of a sentence
_AHEAD = 16  # rows, whose memory is fetched before it is needed


class Counts(NamedTuple):
    """The distinct n-grams of one order in one part, sorted. Those with one history have one number in `history`."""

    first: np.ndarray  # word
    suffix: np.ndarray  # an index in the order below; for a bigram, its last word
    history: np.ndarray
    seen: np.ndarray


def choose_parts(uses: np.ndarray, size: int) -> np.ndarray:
    """The part of each word. A part has at most `size` uses, unless it is one word."""
    ends, parts, first = uses.cumsum(), np.zeros(len(uses), np.int32), 0
    while (first := max(ends.searchsorted(ends[first] - uses[first] + size, "right"), first + 1)) < len(uses):
        parts[first] = 1
    return parts.cumsum(dtype=np.int32)


@hot_kernel
def _deal(text: np.ndarray, parts: np.ndarray, bounds: np.ndarray, out: np.ndarray) -> None:
    """Row `k` of `out` gets the word `k` places before each word. `bounds` ends as where each part's columns end."""
    for position in range(1, len(text)):
        bounds[parts[text[position - 1]] + 1] += text[position] != BOS_ID
    for part in range(1, len(bounds)):
        bounds[part] += bounds[part - 1]
    length = 0
    for position in range(len(text)):
        length = 1 if text[position] == BOS_ID else length + 1
        if length > 1:
            part = parts[text[position - 1]]
            for back in range(len(out)):
                out[back, bounds[part]] = text[position - back] if back < length else _NO_WORD
            bounds[part] += 1


def deal_out(blocks: Iterable[np.ndarray], parts: np.ndarray, order: int, spill: Spill) -> None:
    """Spills each word of these whole sentences, and the words before it, to its part."""
    for text in blocks:
        bounds, out = np.zeros(parts[-1] + 2, np.int64), np.empty((order, len(text)), np.int32)
        _deal(text, parts, bounds, out)
        for back, row in enumerate(out):
            for part, words in enumerate(np.split(row, bounds[:-1])[:-1]):
                spill.add(("before", part, back), words)


@hot_kernel
def _lengthen(words: np.ndarray, found: np.ndarray, bounds: np.ndarray, out: np.ndarray) -> None:
    """Sorts the occurrences by the word before each, keeping the order of the rest.

    A row of `found` is a place in `words` and its n-gram. `bounds` ends as where each word's rows end.
    """
    for word in words:
        bounds[word + 1] += word != _NO_WORD
    for word in range(1, len(bounds)):
        bounds[word] += bounds[word - 1]
    for row in range(len(found)):
        prefetch(words, found[min(row + _AHEAD, len(found) - 1), 0])
        word = words[found[row, 0]]
        if word != _NO_WORD:
            out[bounds[word], 0], out[bounds[word], 1] = found[row, 0], found[row, 1]
            bounds[word] += 1


@hot_kernel
def _number(found: np.ndarray, bounds: np.ndarray, histories_below: np.ndarray, out: Counts) -> int:
    """Numbers the distinct rows, writes those numbers to `found`, and returns how many there are."""
    size = start = 0
    history = -1
    for word in range(len(bounds) - 1):
        previous = below = -1
        for row in range(start, bounds[word]):
            prefetch(histories_below, found[min(row + _AHEAD, len(found) - 1), 1])
            suffix = found[row, 1]
            if suffix != previous:
                history, below = history + (histories_below[suffix] != below), histories_below[suffix]
                out.first[size], out.suffix[size], out.history[size], out.seen[size] = word, suffix, history, 0
                size, previous = size + 1, suffix
            out.seen[size - 1] += 1
            found[row, 1] = size - 1
        start = bounds[word]
    return size


def count_part(spill: Spill, part: int, num_words: int, order: int) -> Iterator[Counts]:
    """The counts of each order from 2."""
    words, histories = spill.joined(("before", part, 0)), np.zeros(num_words, np.int32)
    found = np.column_stack([np.arange(len(words), dtype=np.int32), words])
    spare = np.empty_like(found)
    for back in range(order):
        words, bounds = spill.joined(("before", part, back)) if back else words, np.zeros(num_words + 1, np.int64)
        _lengthen(words, found, bounds, spare)
        found, spare = spare[: bounds[-1]], found
        if back:
            counts = Counts(*(np.empty(len(found), np.int32) for _ in Counts._fields))
            size = _number(found, bounds, histories, counts)
            histories = counts.history
            yield Counts(*(column[:size] for column in counts))
