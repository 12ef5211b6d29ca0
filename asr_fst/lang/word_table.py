"""Numbers the words of texts that are too large to split in Python."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from asr_fst.errors import InputError
from asr_fst.fst.buffers import GOLDEN, mix
from asr_fst.fst.symbols import MAX_SYMBOLS
from asr_fst.jit import hot_kernel, i64, inline, load_eight, u64

LINE_END = -1
NEWLINE, _SPACE, _TAB = 10, 32, 9
EACH_BYTE = 0x0101010101010101
_PADDING = b"\n" * 9  # Kernels read eight bytes at a time.

# A word's first 8 bytes settle most look-ups without a visit to the pool. An empty slot has length 0.
_SLOT = np.dtype([("head", np.int64), ("length", np.int32), ("id", np.int32)], align=True)


class Table(NamedTuple):
    """A hash table of `size[0]` words. Word `w` is in `pool` from `starts[w]` on, and a newline follows it."""

    slots: np.ndarray
    starts: np.ndarray
    pool: np.ndarray
    size: np.ndarray


@inline
def next_field(text: np.ndarray, position: int) -> tuple[int, int]:
    """The start and end of the next field; empty at the end of a line."""
    while text[u64(position)] == _SPACE or text[u64(position)] == _TAB:
        position += 1
    end = position
    while True:
        eight = load_eight(text, end)
        low = (eight - (_SPACE + 1) * EACH_BYTE) & ~eight & (EACH_BYTE << 7)  # marks the first byte up to a space
        end += trailing_zeros(low) >> 3
        if low:
            if text[u64(end)] == _SPACE or text[u64(end)] == _TAB or text[u64(end)] == NEWLINE:
                return position, end
            end += 1


@inline
def _piece(text: np.ndarray, start: int, end: int) -> int:
    """The first bytes of a field, up to eight."""
    return load_eight(text, start) & i64(~u64(0) >> u64(64 - 8 * min(end - start, 8)))


@inline
def intern(table: Table, text: np.ndarray, start: int, end: int) -> int:
    """The id of a field, which is added if it is new."""
    head, length = _piece(text, start, end), end - start
    code = u64(head)
    for at in range(start + 8, end, 8):
        code = mix(code * GOLDEN, _piece(text, at, end))
    index, mask = i64((code * GOLDEN >> u64(32)) * u64(len(table.slots)) >> u64(32)), len(table.slots) - 1
    while table.slots[u64(index)].length:
        slot = table.slots[u64(index)]
        if slot.head == head and slot.length == length:
            at = 8
            while at < length:
                own = table.starts[slot.id]
                if _piece(text, start + at, end) != _piece(table.pool, own + at, own + length):
                    break
                at += 8
            if at >= length:
                return slot.id
        index = (index + 1) & mask
    word, slot = table.size[0], table.slots[index]
    slot.head, slot.length, slot.id = head, length, word
    own = table.starts[word]
    for at in range(length):
        table.pool[own + at] = text[start + at]
    table.pool[own + length], table.starts[word + 1], table.size[0] = NEWLINE, own + length + 1, word + 1
    return word


@inline
def has_room(table: Table, words: int) -> bool:
    return table.size[0] + words < len(table.starts)


@hot_kernel
def _scan(table: Table, text: np.ndarray, stop: int, skip: bool, out: np.ndarray, cursor: np.ndarray) -> bool:
    """Returns whether it is done, or else needs room. `cursor` is the position, and the ids written."""
    position, count = cursor[0], cursor[1]
    while position < stop and has_room(table, 1):
        start, end = next_field(text, position)
        if start == end:
            out[count] = LINE_END
            count += 1
        elif not (skip and (position == 0 or text[position - 1] == NEWLINE)):
            out[count] = intern(table, text, start, end)
            count += 1
        position = end + (start == end)
    cursor[0], cursor[1] = position, count
    return position >= stop


class WordTable:
    """Gives words ids in the order in which they come, after those of `first`."""

    def __init__(self, first: Sequence[str] = ()) -> None:
        self._fill(" ".join(first).encode(), 1 << 12, np.empty(0, np.uint8))

    def _fill(self, words: bytes, capacity: int, pool: np.ndarray) -> None:
        self.table = Table(np.zeros(2 * capacity, _SLOT), np.zeros(capacity, np.int64), pool, np.zeros(1, np.int64))
        self.ids(words)

    def __len__(self) -> int:
        return int(self.table.size[0])

    def _stored(self, first: int) -> bytes:
        return self.table.pool[self.table.starts[first] : self.table.starts[len(self)]].tobytes()

    def words(self, first: int = 0) -> list[str]:
        return self._stored(first).decode().split("\n")[:-1]

    def grow(self) -> None:
        """For a kernel that found no room."""
        if (capacity := 2 * len(self.table.starts)) > MAX_SYMBOLS:
            raise InputError(f"the text has more than the limit of {MAX_SYMBOLS:,} different words")
        self._fill(self._stored(0), capacity, self.table.pool)

    def ready(self, block: bytes) -> np.ndarray:
        """The bytes as kernels read them, with room in the pool for all their words."""
        text, used = np.frombuffer(block + _PADDING, np.uint8), self.table.starts[len(self)]
        if used + len(text) > len(self.table.pool):
            pool = np.empty(2 * (used + len(text)), np.uint8)
            pool[:used] = self.table.pool[:used]
            self.table = self.table._replace(pool=pool)
        return text

    def ids(self, block: bytes, skip_first: bool = False) -> np.ndarray:
        """The id of each field, and `LINE_END` after each line. `skip_first` leaves out each line's first field."""
        text, stop = self.ready(block), len(block) + (block[-1:] not in b"\n")
        out, cursor = np.empty(stop, np.int32), np.zeros(2, np.int64)
        while not _scan(self.table, text, stop, skip_first, out, cursor):
            self.grow()
        return out[: cursor[1]]
