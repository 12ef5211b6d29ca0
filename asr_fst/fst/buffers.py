"""Growing arrays and a hash table, for kernels that cannot know their output's size.

Such a kernel allocates nothing. When an array is too small it returns that array's code, before it changes
anything for the state in hand; its caller grows the array and calls it again.
"""

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import MAX_SIZE
from asr_fst.jit import hot_kernel, inline

DONE, MORE_ARCS, MORE_STATES, MORE_TABLE, MORE_PARTS, MORE_POOL, MORE_SCRATCH = range(7)


def grown(array: np.ndarray) -> np.ndarray:
    """Three times the room; what is never written takes no memory."""
    if len(array) >= MAX_SIZE:
        raise InputError(f"the result is past the limit of {MAX_SIZE:,} states and arcs")
    larger = np.empty((min(3 * len(array), MAX_SIZE), *array.shape[1:]), array.dtype)
    larger.reshape(-1).view(np.uint8)[: array.nbytes] = array.reshape(-1).view(np.uint8)
    return larger


@inline
def slot_of(key: int, table: np.ndarray) -> int:
    """Where linear probing starts, in a table of ids whose size is a power of two; -1 is a free slot."""
    mixed = (key ^ (key >> 29)) * -7046029254386353131
    return (mixed ^ (mixed >> 32)) & (len(table) - 1)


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
