"""A backoff n-gram model in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

MAX_ORDER = 32
BOS_ID, EOS_ID = 0, 1  # the ids of <s> and </s> in every model
ZERO = -99.0  # the log10 that stands for a probability of 0

_BLOCK = 1 << 16  # n-grams

Block = tuple[np.ndarray, np.ndarray, np.ndarray]  # n-grams as rows of word ids, and their `prob` and `backoff`


class Listing(Protocol):
    """A model that can list its n-grams, though it may not hold them."""

    @property
    def words(self) -> list[str]: ...

    @property
    def counts(self) -> list[int]: ...

    def blocks(self, order: int) -> Iterator[Block]: ...


def in_blocks(count: int) -> Iterator[slice]:
    return (slice(first, min(first + _BLOCK, count)) for first in range(0, count, _BLOCK))


class Level(NamedTuple):
    """The n-grams of one order, sorted by key. Values are log10, as in an ARPA file.

    A key holds the index of the n-gram's history in the level below, and its last word; see `make_keys`.
    """

    keys: np.ndarray
    prob: np.ndarray
    backoff: np.ndarray

    @property
    def history(self) -> np.ndarray:
        return self.keys >> 32

    @property
    def word(self) -> np.ndarray:
        return self.keys & 0xFFFFFFFF


def make_keys(history: np.ndarray, word: np.ndarray) -> np.ndarray:
    """Keys of n-grams; negative if either part is."""
    return history.astype(np.int64) << 32 | word


def find(levels: Sequence[Level], ngrams: np.ndarray) -> np.ndarray:
    """The index of each row of word ids in the level of its length, or -1."""
    index = np.zeros(len(ngrams), np.int64)
    for level, words in zip(levels, ngrams.T, strict=False):
        if not len(level.keys):
            return np.full(len(ngrams), -1)
        keys = make_keys(index, words)
        if len(level.keys) - 1 == level.keys[-1]:  # every word is a unigram, so nothing needs a search
            index = np.where(keys < len(level.keys), np.maximum(keys, -1), -1)
            continue
        order = np.argsort(keys)  # searches in order stay in the cache
        index[order] = np.searchsorted(level.keys, keys[order])
        index[level.keys.take(index, mode="clip") != keys] = -1
    return index


def score(levels: Sequence[Level], ngrams: np.ndarray) -> np.ndarray:
    """Log10 probability of each row's last word after its others, backing off exactly. Id -1 is no word."""
    total, pending = np.zeros(len(ngrams)), np.arange(len(ngrams))
    for length in range(ngrams.shape[1], 0, -1):
        index = find(levels, ngrams[pending, -length:])
        total[pending[index >= 0]] += levels[length - 1].prob[index[index >= 0]]
        pending = pending[index < 0]
        if length > 1:
            history = find(levels, ngrams[pending, -length:-1])
            total[pending[history >= 0]] += levels[length - 2].backoff[history[history >= 0]]
    total[pending] = ZERO
    return total


@dataclass(frozen=True, eq=False, repr=False)
class NgramModel:
    """Every n-gram's history is an n-gram too, and the top order has no backoff weights.

    `notes` say what had to be mended in the file that the model came from.
    """

    words: list[str]
    levels: list[Level]
    notes: tuple[str, ...] = ()

    @property
    def counts(self) -> list[int]:
        return [len(level.keys) for level in self.levels]

    def rows(self, order: int, index: np.ndarray) -> np.ndarray:
        """The word ids of some n-grams of this order, a row each."""
        rows = np.empty((len(index), order), np.int32)
        for column in range(order - 1, -1, -1):
            keys = self.levels[column].keys[index]
            rows[:, column], index = keys & 0xFFFFFFFF, keys >> 32
        return rows

    def blocks(self, order: int) -> Iterator[Block]:
        level = self.levels[order - 1]
        for part in in_blocks(len(level.keys)):
            yield self.rows(order, np.arange(part.start, part.stop)), level.prob[part], level.backoff[part]

    def truncated(self, order: int) -> "NgramModel":
        """The model without its higher orders, and so without the weights of backing off from them."""
        *lower, top = self.levels[:order]
        return NgramModel(self.words, [*lower, top._replace(backoff=np.zeros_like(top.backoff))], self.notes)

    def restricted(self, keep: np.ndarray) -> "NgramModel":
        """The n-grams that have only words where `keep` is true. Word ids stay as they are."""
        levels, renumbered = [], np.zeros(1, np.int64)
        for level in self.levels:
            history = renumbered[level.history]
            kept = (history >= 0) & keep[level.word]
            levels.append(Level(make_keys(history, level.word)[kept], level.prob[kept], level.backoff[kept]))
            renumbered = np.where(kept, kept.cumsum() - 1, -1)
        return NgramModel(self.words, levels, self.notes)
