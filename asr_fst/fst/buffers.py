"""Growing arrays, hashing and sorting, for kernels that allocate nothing.

When an array is too small, a kernel that can resume returns that array's code, before it changes anything for the
state in hand; its caller grows the array and calls it again. Any other kernel starts afresh, with `growing` room.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import MAX_SIZE
from asr_fst.jit import hot_kernel, i64, inline, u64

DONE, MORE_ARCS, MORE_STATES, MORE_TABLE, MORE_PARTS, MORE_POOL, MORE_SCRATCH = range(7)
GOLDEN = u64(0x9E3779B97F4A7C15)  # 2 ** 64 over the golden ratio


def growing(room: int, limit: int = MAX_SIZE) -> Iterator[int]:
    """The sizes to try in turn, up to the first past `limit`."""
    while room <= limit:
        yield room
        room *= 4
    yield min(room, MAX_SIZE)


def grown(array: np.ndarray) -> np.ndarray:
    """Three times the room; what is never written takes no memory."""
    if len(array) >= MAX_SIZE:
        raise InputError(f"the result is past the limit of {MAX_SIZE:,} states and arcs")
    larger = np.empty((min(3 * len(array), MAX_SIZE), *array.shape[1:]), array.dtype)
    larger.reshape(-1).view(np.uint8)[: array.nbytes] = array.reshape(-1).view(np.uint8)
    return larger


@inline
def pair(high: int, low: int) -> int:
    """Two int32 as one key, which sorts by `high` and then by `low`. Only `high` may be negative."""
    return i64(high) << 32 | low


@inline
def unpair(key: int) -> tuple[int, int]:
    return key >> 32, key & 0xFFFFFFFF


@inline
def sort_by_key(rows: np.ndarray, count: int) -> None:
    """Shell sort of records; `rows[count]` is spare. Most lists are short, and Numba's sort is slow to compile."""
    gap = count
    while gap > 1:
        gap = 1 if gap < 8 else gap * 5 // 11 | 1
        for place in range(gap, count):
            key = rows[u64(place)].key
            if key < rows[u64(place - gap)].key:
                rows[u64(count)] = rows[u64(place)]
                while place >= gap and key < rows[u64(place - gap)].key:
                    rows[u64(place)] = rows[u64(place - gap)]
                    place -= gap
                rows[u64(place)] = rows[u64(count)]


@inline
def mix(code: np.uint64, value: Any) -> np.uint64:
    """The hash of a sequence, after one more number."""
    mixed = (code ^ u64(value)) * GOLDEN
    return mixed ^ (mixed >> u64(29))


@inline
def slot_of(key: int, table: np.ndarray) -> int:
    """Where linear probing starts, in a table of ids whose size is a power of two; -1 is a free slot."""
    mixed = (key ^ (key >> 29)) * -7046029254386353131
    return (mixed ^ (mixed >> 32)) & (len(table) - 1)


@inline
def find_slot(key: int, table: np.ndarray, keys: np.ndarray) -> int:
    """The slot of the id that has this key, or else the free slot for it."""
    slot = slot_of(key, table)
    while table[slot] >= 0 and keys[table[slot]] != key:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@hot_kernel
def _rehash(old: np.ndarray, keys: np.ndarray, table: np.ndarray) -> None:
    for entry in old:
        if entry >= 0:
            slot = slot_of(keys[entry], table)
            while table[slot] >= 0:
                slot = (slot + 1) & (len(table) - 1)
            table[slot] = entry


def first_table(keys: np.ndarray) -> np.ndarray:
    """A table that holds id 0."""
    return grown_table(np.array([0] + [-1] * 255, np.int32), keys)


def grown_table(old: np.ndarray, keys: np.ndarray) -> np.ndarray:
    table = np.full(4 * len(old), -1, np.int32)
    _rehash(old, keys, table)
    return table
