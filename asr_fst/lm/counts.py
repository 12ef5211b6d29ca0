"""Counts n-grams in linear time, by a radix sort of the text's positions."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from asr_fst.jit import hot_kernel
from asr_fst.lm.scan import BOS_ID


class Counts(NamedTuple):
    """The distinct n-grams of one order, sorted. `history` and `suffix` index the order below."""

    history: np.ndarray
    suffix: np.ndarray
    seen: np.ndarray


@hot_kernel
def _lengthen(text: np.ndarray, found: np.ndarray, bounds: np.ndarray, out: np.ndarray) -> None:
    """Puts the word before each occurrence in front, and sorts by it, keeping the order of the rest.

    A row of `found` is a position and its n-gram. `bounds` is where each word's rows start, and then end.
    """
    for row in range(len(found)):
        position = found[row, 0] - 1
        word = text[position]
        out[bounds[word], 0], out[bounds[word], 1] = position, found[row, 1]
        bounds[word] += 1


@hot_kernel
def _number(found: np.ndarray, bounds: np.ndarray, ngram_at: np.ndarray, out: Counts) -> int:
    """Numbers the distinct rows, writes those numbers to `found` and `ngram_at`, and returns how many there are."""
    size = first = 0
    for last in bounds:
        previous = -1
        for row in range(first, last):
            position, suffix = found[row, 0], found[row, 1]
            if suffix != previous:
                out.history[size], out.suffix[size], out.seen[size] = ngram_at[position], suffix, 0
                size, previous = size + 1, suffix
            out.seen[size - 1] += 1
            found[row, 1] = ngram_at[position] = size - 1
        first = last
    return size


@hot_kernel
def _starts(text: np.ndarray, order: int, bounds: np.ndarray) -> int:
    """Where each word's n-grams will start among the occurrences of all; returns their number."""
    length = 0
    for position in range(len(text)):
        length = 1 if text[position] == BOS_ID else length + 1
        if length >= order:
            bounds[text[position - order + 1]] += 1
    total = 0
    for word in range(len(bounds)):
        bounds[word], total = total, total + bounds[word]
    return total


def count_ngrams(text: np.ndarray, num_words: int, order: int) -> Iterator[Counts]:
    """The counts of each order from 1, in `<s> word ... </s>` sentences. Only words that occur are unigrams."""
    found = np.zeros((len(text), 2), np.int32)
    found[:, 0] = np.arange(1, len(text) + 1, dtype=np.int32)
    spare, ngram_at = np.empty_like(found), np.zeros(len(text), np.int32)
    scratch, opening = Counts(*np.empty((3, len(text)), np.int32)), 0
    for length in range(1, order + 1):
        bounds = np.zeros(num_words, np.int64)
        total = _starts(text, length, bounds)
        _lengthen(text, found[opening:], bounds, spare)
        found, spare, opening = spare[:total], found, bounds[BOS_ID]  # rows that begin with <s> cannot grow
        size = _number(found, bounds, ngram_at, scratch)
        yield Counts(*(column[:size].copy() for column in scratch))
