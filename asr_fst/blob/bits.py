"""Arrays of unsigned numbers of any width, packed without gaps from the lowest bit of each byte up."""

from typing import Any, NamedTuple

import numpy as np

from asr_fst.jit import implements, inline, load_eight

MAX_WIDTH = 57  # what one 8-byte load holds at any bit offset


class Packed(NamedTuple):
    """An array on its way into a blob."""

    data: bytes
    size: int
    width: int


class Column(NamedTuple):
    """An array inside a blob, from bit `start` on."""

    start: int
    size: int
    width: int


def bit_lengths(values: np.ndarray) -> np.ndarray:
    return np.frexp(values)[1].astype(np.int64)


def pack(values: Any) -> Packed:
    """Integers at the least width that holds them, and floats as the bits of a float32."""
    values = np.ravel(values)
    if values.dtype.kind == "f":
        return Packed(values.astype("<f4").tobytes(), len(values), 32)
    values = values.astype(np.uint64)
    width = max(int(values.max(initial=0)).bit_length(), 1)
    word, shift = np.divmod(np.arange(len(values), dtype=np.uint64) * np.uint64(width), np.uint64(64))
    words = np.zeros(len(values) * width // 64 + 2, "<u8")
    np.add.at(words, word.view(np.int64), values << shift)
    np.add.at(words[1:], word.view(np.int64), values >> np.uint64(1) >> (np.uint64(63) - shift))
    return Packed(words.tobytes()[: (len(values) * width + 7) // 8], len(values), width)


def pack_bytes(data: bytes) -> Packed:
    return Packed(data, len(data), 8)


def unpack(data: np.ndarray, column: Column) -> np.ndarray:
    """The integers of a column."""
    loads = np.ndarray(len(data) - 7, "<i8", data, strides=(1,))
    bits = column.start + np.arange(column.size) * column.width
    return loads[bits >> 3] >> (bits & 7) & ((1 << column.width) - 1)


def fetch(memory: Any, bit: int, width: int) -> int:
    """The number at a bit position. Kernels read a blob through this alone."""
    raise NotImplementedError("only kernels call this")


class Memory(NamedTuple):
    """The bytes of a blob, whose last eight hold nothing."""

    data: np.ndarray


@implements(fetch, Memory)
def _fetch(memory: Memory, bit: int, width: int) -> int:
    return (load_eight(memory.data, bit >> 3) >> (bit & 7)) & ((1 << width) - 1)


@inline
def item(memory: Any, column: Column, index: int) -> int:
    return fetch(memory, column.start + index * column.width, column.width)


@inline
def float_item(memory: Any, column: Column, index: int) -> Any:
    return np.uint32(fetch(memory, 8 * ((column.start >> 3) + 4 * index), 32)).view(np.float32)
