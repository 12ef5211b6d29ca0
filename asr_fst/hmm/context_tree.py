"""Ties biphones or triphones into units, with a decision tree grown from alignments."""

import heapq
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import frozen
from asr_fst.io.store import load_arrays, save_arrays

MAX_TOKENS = 256
_VERSION = 1
_VARIANCE_FLOOR = 0.01  # of the variance over all tokens

# For each (left, token, right) seen: how often, the sum of its feature vectors, and the sum of their squares.
Statistics = dict[tuple[int, int, int], np.ndarray]


@dataclass(frozen=True, eq=False)
class ContextTree:
    """The tree's answer for every context, seen or not: `units[left, token, right]`.

    Neighbour 0 is the edge of the utterance. Unit 0 is the blank, and no unit is shared by two tokens.
    """

    units: np.ndarray

    def __post_init__(self) -> None:
        object.__setattr__(self, "units", frozen(self.units, np.int32))
        size = len(self.units)
        if self.units.shape != (size,) * 3 or not 1 < size <= MAX_TOKENS or self.units[:, 1:].min() < 1:
            raise InputError("the context tree is damaged")

    @property
    def num_units(self) -> int:
        return int(self.units.max()) + 1

    @cached_property
    def tokens(self) -> np.ndarray:
        """The token of each unit."""
        tokens = np.zeros(self.num_units, np.int32)
        tokens[self.units] = np.arange(len(self.units))[:, None]
        return tokens

    @cached_property
    def choices(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The units that a token may be after a given neighbour, each with the right neighbours that make it so.

        Returns the offset of each `left * tokens + token` among the choices; the choices, as rows of a unit and a
        set; and the distinct sets as rows of bits. Set 0 holds every neighbour.
        """
        size = len(self.units)
        sets = {bit_set(np.ones(size, bool)).tobytes(): 0}
        offsets, choices = [0], []
        for row in self.units.reshape(-1, size):
            choices += [(u, sets.setdefault(bit_set(row == u).tobytes(), len(sets))) for u in np.unique(row)]
            offsets.append(len(choices))
        bits = np.frombuffer(b"".join(sets), np.uint64).reshape(len(sets), -1)
        return frozen(offsets, np.int32), frozen(choices, np.int32), frozen(bits)

    def save(self, path: str | Path) -> None:
        save_arrays(path, "context tree", _VERSION, {}, {"units": self.units})

    @classmethod
    def load(cls, path: str | Path) -> "ContextTree":
        return cls(load_arrays(path, "context tree", _VERSION)[1]["units"])


def bit_set(members: np.ndarray) -> np.ndarray:
    """Booleans as 64-bit words, the lowest bit first."""
    return np.packbits(np.pad(members, (0, -len(members) % 64)), bitorder="little").view("<u8")


def _moments(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The count and the variances of each row of statistics."""
    count = sums[..., 0]
    mean, square = np.split(sums[..., 1:] / np.maximum(count, 1)[..., None], 2, axis=-1)
    return count, square - mean**2


def _likelihood(sums: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """Of each row of statistics under its own diagonal Gaussian, but for a constant for each frame."""
    count, variance = _moments(sums)
    return -0.5 * count * np.log(np.maximum(variance, floor)).sum(-1)


def _questions(by_token: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """Sets of neighbours, as rows of booleans: each alone, and each group formed by merging the most alike."""
    groups, sums = np.eye(len(by_token), dtype=bool), by_token
    questions = list(groups)
    while len(groups) > 2:
        alone = _likelihood(sums, floor)
        loss = alone[:, None] + alone - _likelihood(sums[:, None] + sums, floor)
        np.fill_diagonal(loss, np.inf)
        pair = list(divmod(int(loss.argmin()), len(groups)))
        questions.append(groups[pair[0]] | groups[pair[1]])
        groups = np.vstack([np.delete(groups, pair, 0), questions[-1]])
        sums = np.vstack([np.delete(sums, pair, 0), sums[pair].sum(0)])
    return np.array(questions)


def grow_tree(
    statistics: Statistics, num_tokens: int, *, leaves: int, min_count: int, triphone: bool, silence: int = 0
) -> ContextTree:
    """Splits whichever unit gains most, until there are `leaves` or no split leaves `min_count` on both sides.

    Questions ask about the left neighbour and, for `triphone`, the right one. Silence is never split.
    """
    contexts = np.array(sorted(statistics))
    sums = np.array([statistics[left, token, right] for left, token, right in contexts.tolist()])
    floor = _VARIANCE_FLOOR * _moments(sums.sum(0))[1] + 1e-10
    by_token = np.zeros((num_tokens, sums.shape[1]))
    np.add.at(by_token, contexts[:, 1], sums)
    by_token[0] = by_token[silence]  # the edge of an utterance sounds like silence
    questions = _questions(by_token, floor)
    units = np.tile(np.arange(num_tokens, dtype=np.int32)[:, None], (num_tokens, 1, num_tokens))
    splits: list[tuple[float, int, int, int, np.ndarray]] = []

    def consider(unit: int, rows: np.ndarray) -> None:
        """Queues the best split of the unit that holds these rows of the statistics."""
        whole = sums[rows].sum(0)
        yes = np.stack([questions[:, contexts[rows, side]] @ sums[rows] for side in (0, 2)[: 1 + triphone]])
        gain = _likelihood(yes, floor) + _likelihood(whole - yes, floor) - _likelihood(whole, floor)
        gain[np.minimum(yes[..., 0], whole[0] - yes[..., 0]) < max(min_count, 1)] = 0
        side, question = divmod(int(gain.argmax()), len(questions))
        if gain.max() > 0:
            heapq.heappush(splits, (-gain.max(), unit, 2 * side, question, rows))

    for token in set(range(1, num_tokens)) - {silence}:
        consider(token, np.flatnonzero(contexts[:, 1] == token))
    for new in range(num_tokens, leaves + 1):
        if not splits:
            break
        _, unit, side, question, rows = heapq.heappop(splits)
        plane, asked = units[:, contexts[rows[0], 1]], questions[question]
        plane[(plane == unit) & (asked if side else asked[:, None])] = new
        moved = asked[contexts[rows, side]]
        consider(unit, rows[~moved])
        consider(new, rows[moved])
    return ContextTree(units)
