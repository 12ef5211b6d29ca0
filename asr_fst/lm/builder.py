"""Sorts n-grams, which come a block at a time and order by order, into the levels of a model."""

from pathlib import Path

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.buffers import find_slot, pair, slot_of, sort_by_key
from asr_fst.jit import hot_kernel, prefetch, u64
from asr_fst.lm.ngrams import BOS_ID, EOS_ID, ZERO, Level, Listing, NgramModel, find, make_keys, score
from asr_fst.lm.scan import Lines

_AHEAD = 16  # rows, whose memory is fetched before it is needed
_NO_HISTORY, _IMPOSSIBLE = -1, -2

# While a level is sorted, a key is a word and a line; the place in the array tells the history.
_ENTRY = np.dtype([("key", np.int64), ("prob", np.float32), ("backoff", np.float32)], align=True)


@hot_kernel
def _fill_table(keys: np.ndarray, table: np.ndarray) -> None:
    for index in range(len(keys)):
        prefetch(table, slot_of(keys[min(index + 2 * _AHEAD, len(keys) - 1)], table))
        slot = slot_of(keys[index], table)
        while table[slot] >= 0:
            slot = (slot + 1) & (len(table) - 1)
        table[slot] = index


@hot_kernel
def _begin(words: np.ndarray, found: np.ndarray) -> None:
    """The history of each row's second word. No sentence can hold an n-gram such as `</s> <s>`."""
    for row in range(len(words)):
        found[row] = words[row, 0] if words.shape[1] > 1 else 0
        for column in range(1, words.shape[1]):
            if words[row, column] == BOS_ID or words[row, column - 1] == EOS_ID:
                found[row] = _IMPOSSIBLE


@hot_kernel
def _follow(
    words: np.ndarray, column: int, keys: np.ndarray, table: np.ndarray, found: np.ndarray, slots: np.ndarray
) -> None:
    """Lengthens each row's history by its word in this column."""
    for row in range(len(words)):
        slots[row] = slot_of(pair(found[row], words[row, column]), table)
    for row in range(len(words)):
        prefetch(table, slots[u64(min(row + 4 * _AHEAD, len(words) - 1))])
        prefetch(keys, table[slots[u64(min(row + 2 * _AHEAD, len(words) - 1))]])
        if found[row] >= 0:
            found[row] = table[find_slot(pair(found[row], words[row, column]), table, keys)]


@hot_kernel
def _tally(keys: np.ndarray, counts: np.ndarray) -> None:
    for key in keys:
        counts[key >> 32] += 1


@hot_kernel
def _scatter(block: Lines, places: np.ndarray, out: np.ndarray) -> None:
    """`block.words` holds keys. `places` is where each history's next entry goes."""
    keys = block.words
    for row in range(len(keys)):
        prefetch(places, keys[min(row + 2 * _AHEAD, len(keys) - 1)] >> 32)
        prefetch(out, places[keys[min(row + _AHEAD, len(keys) - 1)] >> 32])
        entry = out[places[keys[row] >> 32]]
        entry.key, entry.prob, entry.backoff = keys[row] << 32 | block.line[row], block.prob[row], block.backoff[row]
        places[keys[row] >> 32] += 1


@hot_kernel
def _finish(entries: np.ndarray, ends: np.ndarray, top: bool, out: Level, clash: np.ndarray) -> int:
    """Sorts each history's entries and drops repeats. Returns how many are left, or -1 with a `clash` of two."""
    first = size = 0
    for history in range(len(ends)):
        end = ends[history]
        for index in range(first + 1, end):
            if entries[index].key < entries[index - 1].key:
                entries[-1] = entries[end]  # which the sort uses as its spare
                sort_by_key(entries[first:], end - first)
                entries[end] = entries[-1]
                break
        for index in range(first, end):
            entry = entries[index]
            key, backoff = pair(history, entry.key >> 32), 0 if top else entry.backoff
            if index == first or key != out.keys[size - 1]:
                out.keys[size], out.prob[size], out.backoff[size] = key, entry.prob, backoff
                size += 1
            elif entry.prob != out.prob[size - 1] or backoff != out.backoff[size - 1]:
                clash[0], clash[1], clash[2] = key, entries[index - 1].key & 0xFFFFFFFF, entry.key & 0xFFFFFFFF
                return -1
        first = end
    return size


def _inserted(level: Level, keys: np.ndarray, prob: float) -> Level:
    places = level.keys.searchsorted(keys)
    return Level(
        np.insert(level.keys, places, keys), np.insert(level.prob, places, prob), np.insert(level.backoff, places, 0)
    )


class Builder:
    """Call `add` for each block of an order, and then `end_order`. `words` may grow in the meantime."""

    def __init__(self, words: list[str], top: int, path: str | Path | None = None) -> None:
        self.words, self.top, self.path, self.notes = words, top, path, list[str]()
        self.levels: list[Level] = []
        self._tables: dict[int, np.ndarray] = {}  # from key to index, for each order that holds histories
        self._placed: list[Lines] = []  # with keys in place of words
        self._orphans: list[Lines] = []

    def name(self, ids: np.ndarray) -> str:
        return " ".join(self.words[word] for word in ids)

    def add(self, block: Lines) -> None:
        _begin(block.words, found := np.empty(len(block.words), np.int32))
        for order in range(2, block.words.shape[1]):
            keys = self.levels[order - 1].keys
            if order not in self._tables:
                self._tables[order] = np.full(1 << (3 * len(keys) // 2 + 1).bit_length(), -1, np.int32)
                _fill_table(keys, self._tables[order])
            _follow(block.words, order - 1, keys, self._tables[order], found, np.empty(len(found), np.uint32))
        if (found == _NO_HISTORY).any():
            self._orphans.append(block.take(found == _NO_HISTORY))
        keyed = Lines(make_keys(found, block.words[:, -1]), *map(np.copy, block[1:]))
        self._placed.append(keyed.take(found >= 0) if (found < 0).any() else keyed)

    def end_order(self) -> None:
        self._complete_unigrams()
        if self._orphans:
            orphans, self._orphans = Lines(*map(np.concatenate, zip(*self._orphans, strict=True))), []
            self._restore_histories(orphans.words, orphans.line)
            self._tables.clear()
            self.add(orphans)
        if len(self.levels) + 1 == self.top:
            self._tables.clear()
        self.levels.append(self._sorted())

    def model(self) -> NgramModel:
        self._complete_unigrams()
        model = NgramModel(self.words, self.levels, tuple(self.notes))
        for order, level in enumerate(self.levels, 1):
            if len(added := np.flatnonzero(np.isnan(level.prob))):
                weight = self.levels[order - 2].backoff[level.history[added]]
                level.prob[added] = weight + score(self.levels, model.rows(order, added)[:, 1:])
        return model

    def _complete_unigrams(self) -> None:
        """A word that is no unigram has probability 0 outside its longer n-grams."""
        if self.levels and len(self.levels[0].keys) < len(self.words):
            self.levels[0] = _inserted(self.levels[0], np.setdiff1d(range(len(self.words)), self.levels[0].keys), ZERO)

    def _restore_histories(self, orphans: np.ndarray, lines: np.ndarray) -> None:
        """Pruning may remove a history. It comes back with no backoff weight, and NaN until it can be scored."""
        order, (histories, first) = orphans.shape[1], np.unique(orphans[:, :-1], axis=0, return_index=True)
        example = f"{self.name(orphans[0])} on line {lines[0]}"
        self.notes.append(f"restored {len(histories):,} missing histories of {order}-grams, as for {example}")
        if (lacking := find(self.levels, histories[:, :-1]) < 0).any():
            self._restore_histories(histories[lacking], lines[first][lacking])
        keys, level = make_keys(find(self.levels, histories[:, :-1]), histories[:, -1]), self.levels[order - 2]
        places, self.levels[order - 2] = level.keys.searchsorted(keys), _inserted(level, keys, np.nan)
        for above in [self.levels[order - 1].keys] if order <= len(self.levels) else [b.words for b in self._placed]:
            above += places.searchsorted(above >> 32, "right") << 32

    def _sorted(self) -> Level:
        order, places = len(self.levels) + 1, np.zeros(len(self.levels[-1].keys) + 1 if self.levels else 2, np.int32)
        for block in self._placed:
            _tally(block.words, places[1:])
        size = places.cumsum(out=places)[-1]
        entries = np.empty(size + 2, _ENTRY)
        self._placed.reverse()
        while self._placed:
            _scatter(self._placed.pop(), places, entries)
        level, clash = Level(np.empty(size, np.int64), *np.empty((2, size), np.float32)), np.zeros(3, np.int64)
        if (size := _finish(entries, places[:-1], order == self.top, level, clash)) < 0:
            history = NgramModel(self.words, self.levels).rows(order - 1, clash[:1] >> 32)[0]
            name = self.name(np.append(history, clash[0] & 0xFFFFFFFF))
            raise InputError(f"{name} is repeated from line {clash[1]}, with another value", self.path, int(clash[2]))
        return Level(level.keys[:size], level.prob[:size], level.backoff[:size])


def in_memory(listing: Listing) -> NgramModel:
    builder = Builder(listing.words, len(listing.counts))
    for order in range(1, builder.top + 1):
        for block in listing.blocks(order):
            builder.add(Lines(*block, np.zeros(len(block[0]), np.uint32)))
        builder.end_order()
    return builder.model()
