"""Estimates an interpolated modified Kneser-Ney model (Chen and Goodman, 1998), pruned by counts.

The text and the model wait on disk, and one part of them (see `counts`) is in memory at a time.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import MAX_SIZE, group_by
from asr_fst.io.spill import Spill
from asr_fst.jit import hot_kernel, inline
from asr_fst.lang.reserved import UNKNOWN, find_unknown, is_ordinary, warn_of_odd_spaces
from asr_fst.lm.builder import in_memory
from asr_fst.lm.counts import choose_parts, count_part, deal_out
from asr_fst.lm.ngrams import BOS_ID, EOS_ID, MAX_ORDER, ZERO, Block, NgramModel, in_blocks
from asr_fst.lm.text import Sentences, count_words

if TYPE_CHECKING:
    from asr_fst.lang.cleaning import Cleaner

MEMORY = 8 << 30  # bytes
_FIXED_DISCOUNTS = (0.0, 0.5, 1.0, 1.5)
_PART = 1 << 21  # words of text; larger parts are no quicker
_BASE_BYTES, _VOCABULARY_BYTES = 200 << 20, 400  # for Python itself, and for each different word
_OCCURRENCE_BYTES, _BYTES_AN_ORDER = 60, 8  # for each word of a part


class _Ngrams(NamedTuple):
    """As `Counts`. Below the top order, `adjusted` counts the words before an n-gram, unless it opens a sentence."""

    first: np.ndarray
    suffix: np.ndarray
    history: np.ndarray
    adjusted: np.ndarray
    kept: np.ndarray


@hot_kernel
def _interpolate(ngrams: _Ngrams, discounts: np.ndarray, below: np.ndarray, prob: np.ndarray, left: np.ndarray) -> None:
    """Writes each n-gram's probability, and the share that each history leaves to the order `below`."""
    start = 0
    while start < len(prob):
        end, total, mass = start, 0.0, 0.0
        while end < len(prob) and ngrams.history[end] == ngrams.history[start]:
            count = ngrams.adjusted[end]
            prob[end] = (count - discounts[min(count, 3)]) * ngrams.kept[end]
            end, total, mass = end + 1, total + count, mass + prob[end]
        total = max(total, 1)
        share = left[ngrams.history[start]] = 1 - mass / total
        for index in range(start, end):
            prob[index] = prob[index] / total + share * below[ngrams.suffix[index]]
        start = end


@inline
def _precedes(rows: np.ndarray, row: int, others: np.ndarray, other: int) -> bool:
    column = 0
    while column < rows.shape[1] - 1 and rows[row, column] == others[other, column]:
        column += 1
    return rows[row, column] < others[other, column]


@hot_kernel
def _attach(rows: np.ndarray, histories: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Gives each history's weight to its equal in `rows`. Both are sorted."""
    row = 0
    for index in range(len(histories)):
        step = 1
        while step:  # Steps double while they fall short, and otherwise halve.
            if row + step <= len(rows) and _precedes(rows, row + step - 1, histories, index):
                row, step = row + step, 2 * step
            else:
                step //= 2
        out[row] = weights[index]


def _frequencies(adjusted: np.ndarray) -> np.ndarray:
    """How many n-grams have each of the counts 1 to 4."""
    return np.array([np.count_nonzero(adjusted == count) for count in range(1, 5)])


def _discounts(n: np.ndarray, order: int, quiet: bool) -> np.ndarray:
    """What is taken from counts of 0, 1, 2, and 3 or more."""
    if n.all():
        k = np.arange(1, 4)
        discounts = k - (k + 1) * n[0] / (n[0] + 2 * n[1]) * n[1:] / n[:3]
        if (discounts > 0).all():
            return np.append(0, discounts)
    if not quiet:
        message = "the text is too small to estimate %d-gram discounts; using 0.5, 1, 1.5"
        logging.getLogger(__name__).info(message, order)
    return np.array(_FIXED_DISCOUNTS)


def _part_size(words: list[str], uses: np.ndarray, order: int, memory: int) -> int:
    fixed, each = _BASE_BYTES + _VOCABULARY_BYTES * len(words), _OCCURRENCE_BYTES + _BYTES_AN_ORDER * order
    if (commonest := int(uses.max())) > MAX_SIZE:
        raise InputError(f"{words[uses.argmax()]} occurs more than the limit of {MAX_SIZE:,} times")
    if (needed := fixed + each * max(commonest, min(int(uses.sum()), _PART // 16))) > memory:
        cause = f"its {len(words):,} different words, and {commonest:,} uses of {words[uses.argmax()]}"
        raise InputError(f"the text needs --memory {(needed >> 20) + 1}M at least, for {cause}")
    return min((memory - fixed) // each, _PART)


def _regrouped(blocks: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    held: list[np.ndarray] = []
    for block in blocks:
        if held and sum(map(len, held)) + len(block) > size:
            yield np.concatenate(held)
            held = []
        held.append(block)
    yield np.concatenate(held)


class Estimate:
    """The `Listing` of a model of the `<s> word ... </s>` sentences that `spill` has as "text".

    An n-gram is dropped if seen no more than `limits[n - 1]` times, but for the unigrams that are `required`.
    """

    def __init__(
        self,
        spill: Spill,
        words: list[str],
        limits: Sequence[int],
        required: np.ndarray,
        memory: int = MEMORY,
        quiet: bool = False,
    ) -> None:
        self.words, self._spill, top = words, spill, len(limits)
        uses = count_words(spill.each("text"))
        uses = np.pad(uses, (0, len(words) - len(uses)))
        self._parts = choose_parts(uses, size := _part_size(words, uses, top, memory))
        self._numbers = range(self._parts[-1] + 1 if top > 1 else 0)
        if top > 1:
            deal_out(_regrouped(spill.each("text"), size), self._parts, top, spill)
        adjusted, frequencies = np.zeros(len(words), np.int64) if top > 1 else uses.copy(), np.zeros((top, 4), np.int64)
        for part in self._numbers:
            self._count(part, limits, adjusted, frequencies)
        adjusted[BOS_ID] = 0
        frequencies[0] = _frequencies(adjusted)
        self._discounts = [_discounts(n, order, quiet) for order, n in enumerate(frequencies, 1)]
        self._kept, zeros = (uses > limits[0]) | required, np.zeros(len(words), np.int32)
        unigrams = _Ngrams(zeros, zeros, zeros, adjusted.clip(max=MAX_SIZE).astype(np.int32), self._kept)
        self._unigrams = self._probabilities(unigrams, 1, np.array([1 / (self._kept.sum() - 1)]))[0]
        self._backoff, self.counts = np.zeros(len(words), np.float32), [int(self._kept.sum())] + [0] * (top - 1)
        for part in self._numbers:
            self._estimate(part)

    def _count(self, part: int, limits: Sequence[int], unigrams: np.ndarray, frequencies: np.ndarray) -> None:
        levels = chain(count_part(self._spill, part, len(self.words), len(limits)), [None])
        for order, (counts, above) in enumerate(pairwise(levels), 2):
            assert counts
            first, suffix, history, adjusted = counts
            kept = adjusted > limits[order - 1]
            if order == 2:
                np.add.at(unigrams, suffix, 1)
            if above:
                adjusted[first.searchsorted(np.int32(BOS_ID), "right") :] = 0
                np.add.at(adjusted, above.suffix, np.int32(1))
            frequencies[order - 1] += _frequencies(adjusted)
            for column in _Ngrams(first, suffix, history, adjusted, kept):
                self._spill.add(("counts", part, order), column)

    def _probabilities(self, ngrams: _Ngrams, order: int, below: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        prob, left = np.empty(len(ngrams.kept)), np.empty(len(ngrams.kept))
        _interpolate(ngrams, self._discounts[order - 1], below, prob, left)
        return prob, left

    def _estimate(self, part: int) -> None:
        below, places = self._unigrams, np.arange(len(self.words), dtype=np.int32)  # of the n-grams among the kept
        rows = places[:, None]
        for order in range(2, len(self.counts) + 1):
            ngrams = _Ngrams(*self._spill.each(("counts", part, order)))
            below, left = self._probabilities(ngrams, order, below)
            kept = np.flatnonzero(ngrams.kept)
            rows = np.column_stack([ngrams.first[kept], rows.take(places[ngrams.suffix[kept]], 0)])
            places, histories = ngrams.kept.cumsum(dtype=np.int32) - 1, ngrams.history[kept]
            del ngrams
            self._spill.add(("kept", part, order), rows)
            self._spill.add(("kept", part, order), np.log10(below[kept]).astype(np.float32))
            self.counts[order - 1] += len(rows)
            firsts = np.flatnonzero(np.diff(histories, prepend=np.int32(-1)))
            self._send_backoffs(rows[firsts, :-1], np.log10(left[histories[firsts]]).astype(np.float32))

    def _send_backoffs(self, histories: np.ndarray, weights: np.ndarray) -> None:
        """A history is listed in another part than the n-grams that give it its weight."""
        if histories.shape[1] == 1:
            self._backoff[histories[:, 0]] = weights
            return
        homes = self._parts[histories[:, -2]].astype(np.min_scalar_type(len(self._numbers)))
        bounds, order = group_by(homes, len(self._numbers))
        for part, chosen in enumerate(np.split(order, bounds[1:-1])):
            self._spill.add(("histories", part, histories.shape[1]), histories.take(chosen, 0))
            self._spill.add(("weights", part, histories.shape[1]), weights[chosen])

    def _listed(self, order: int) -> Iterator[Block]:
        if order == 1:
            prob = np.log10(self._unigrams[self._kept]).astype(np.float32)
            prob[BOS_ID] = ZERO
            yield np.flatnonzero(self._kept).astype(np.int32)[:, None], prob, self._backoff[self._kept]
        for part in self._numbers if order > 1 else ():
            rows, prob = self._spill.each(("kept", part, order))
            backoff, sent = (
                np.zeros_like(prob),
                (self._spill.each((key, part, order)) for key in ("histories", "weights")),
            )
            for histories, weights in zip(*sent, strict=True):
                _attach(rows, histories, weights, backoff)
            yield rows, prob, backoff

    def blocks(self, order: int) -> Iterator[Block]:
        for rows, prob, backoff in self._listed(order):
            yield from ((rows[part], prob[part], backoff[part]) for part in in_blocks(len(rows)))


@contextmanager
def estimated(
    sentences: Sentences,
    order: int,
    prune: Sequence[int],
    vocabulary: Iterable[str] = (),
    memory: int = MEMORY,
    scratch: Path | None = None,
) -> Iterator[Estimate]:
    """As `train_lm`, in so many bytes of `memory`, with a temporary file in the folder `scratch`."""
    if not 1 <= order <= MAX_ORDER:
        raise InputError(f"the order is {order}; it must be from 1 to {MAX_ORDER}")
    if not 0 < len(prune) <= order or sorted(prune) != list(prune) or prune[0] < 0:
        raise InputError(f"--prune takes at most {order} counts from 0, none below the one before, as in 0,1,1")
    with closing(Spill(scratch)) as spill:
        for block in sentences:
            spill.add("text", block)
        warn_of_odd_spaces(words := sentences.words, sentences.path)
        wanted = dict.fromkeys([find_unknown(words) or UNKNOWN, *filter(is_ordinary, vocabulary)])
        words = list(dict.fromkeys([*words, *wanted]))
        required = np.array([index <= EOS_ID or word in wanted for index, word in enumerate(words)])
        yield Estimate(spill, words, [*prune, *[prune[-1]] * order][:order], required, memory)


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
    with estimated(Sentences(path, utterance_ids, cleaner, held_out), order, prune, vocabulary) as estimate:
        return in_memory(estimate)
