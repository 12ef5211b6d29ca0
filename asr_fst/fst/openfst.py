"""OpenFst's files: vector, const and text."""

import struct
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import ARC, EMPTY, MAX_SIZE, Fst, frozen, offsets_of
from asr_fst.fst.mapped import mapped_bytes
from asr_fst.fst.order import select
from asr_fst.fst.symbols import SymbolTable, plausible_ids
from asr_fst.fst.text import from_text, to_text
from asr_fst.jit import hot_kernel, i64
from asr_fst.jobs.atomic import atomic_file
from asr_fst.textio import read_text

MAGIC = struct.pack("<i", 2125659606)
_SYMBOLS_MAGIC = 2125658996
_HAS_ISYMBOLS, _HAS_OSYMBOLS, _ALIGNED = 1, 2, 4
_HEADER = "<iiQqqq"  # version, flags, properties, start, states, arcs
_CONST_STATE = np.dtype([("final", "<f4"), ("first", "<u4"), ("count", "<u4"), ("ieps", "<u4"), ("oeps", "<u4")])
_CUT_SHORT = "the OpenFst file is damaged or cut short"
_STATES_A_WRITE = 1 << 16


class _Cursor:
    def __init__(self, data: bytes, path: str | Path) -> None:
        self.data, self.path, self.position = data, path, len(MAGIC)

    def skip(self, size: int) -> int:
        """Moves past `size` bytes, and returns where they start."""
        if not 0 <= size <= len(self.data) - self.position:
            raise InputError(_CUT_SHORT, self.path)
        self.position += size
        return self.position - size

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack_from(layout, self.data, self.skip(struct.calcsize(layout)))

    def string(self) -> str:
        start = self.skip(*self.unpack("<i"))
        return self.data[start : self.position].decode(errors="replace")

    def array(self, dtype: np.dtype, count: int, aligned: bool = False) -> np.ndarray:
        self.skip(-self.position % 16 if aligned else 0)
        return np.frombuffer(self.data, dtype, count, self.skip(count * dtype.itemsize))

    def symbols(self) -> SymbolTable:
        (magic,), _, (_, count) = self.unpack("<i"), self.string(), self.unpack("<qq")
        names = {index: name for name, (index,) in ((self.string(), self.unpack("<q")) for _ in range(count))}
        if magic != _SYMBOLS_MAGIC or not plausible_ids(names):
            raise InputError("the OpenFst file's symbol table is damaged, or has ids far past its size", self.path)
        return SymbolTable.from_ids(names)


@hot_kernel
def _unpack_vector(body: np.ndarray, offsets: np.ndarray, arcs: np.ndarray, final: np.ndarray) -> int:
    """Splits 32-bit words into states and arcs. Returns the number of states, or -1 if a count is wrong."""
    position = state = written = 0
    offsets[0] = 0
    while state < len(final) and position + 3 <= len(body):
        size = 4 * i64(body[position + 1])
        if size < 0 or body[position + 2] != 0 or position + 3 + size > len(body) or written + size > len(arcs):
            return -1
        final[state] = body[position]
        source, target = body[position + 3 :], arcs[written:]
        for index in range(size):
            target[index] = source[index]
        position, written, state = position + 3 + size, written + size, state + 1
        offsets[state] = written // 4
    return state


@hot_kernel
def _pack_vector(offsets: np.ndarray, arcs: np.ndarray, final: np.ndarray, body: np.ndarray) -> None:
    position = 0
    for state in range(len(final)):
        count = offsets[state + 1] - offsets[state]
        body[position], body[position + 1], body[position + 2] = final[state], count, 0
        source, target = arcs[4 * i64(offsets[state]) :], body[position + 3 :]
        for index in range(4 * count):
            target[index] = source[index]
        position += 3 + 4 * count


def _read_vector(cursor: _Cursor, states: int) -> Fst:
    """`states` is -1 in a file that was written to a pipe."""
    words, spare = divmod(len(cursor.data) - cursor.position, 4)
    if not -1 <= states <= words // 3 or (spare and states < 0):
        raise InputError(_CUT_SHORT, cursor.path)
    if words // 3 > MAX_SIZE:
        raise InputError(f"the graph is past the limit of {MAX_SIZE:,} states and arcs", cursor.path)
    final = np.empty(words // 3 if states < 0 else states, np.float32)
    offsets, arcs = np.empty(len(final) + 1, np.int32), np.empty((words - 3 * max(states, 0)) // 4, ARC)
    found = _unpack_vector(cursor.array(np.dtype("<i4"), words), offsets, arcs.view(np.int32), final.view(np.int32))
    if found < 0 or states not in (-1, found) or 3 * found + 4 * int(offsets[found]) != words:
        raise InputError(_CUT_SHORT, cursor.path)
    return Fst(offsets[: found + 1], arcs[: offsets[found]], final[:found])


def _read_const(cursor: _Cursor, num_states: int, num_arcs: int, aligned: bool) -> Fst:
    states = cursor.array(_CONST_STATE, num_states, aligned)
    arcs = cursor.array(np.dtype("<i4"), 4 * num_arcs, aligned).copy().view(ARC)
    offsets = offsets_of(states["count"])
    if offsets[-1] != num_arcs or (offsets[:-1] != states["first"]).any():
        raise InputError(_CUT_SHORT, cursor.path)
    return Fst(offsets, arcs, states["final"].copy())


def _start_first(fst: Fst, start: int) -> Fst:
    """Swaps the numbers of states 0 and `start`."""
    order = np.arange(fst.num_states, dtype=np.int32)
    order[[0, start]] = start, 0
    return select(fst, order)[0]


def read_openfst(
    path: str | Path,
    isymbols: SymbolTable | None = None,
    osymbols: SymbolTable | None = None,
    acceptor: bool | None = None,
) -> Fst:
    """Reads a vector, const or text file with standard or log arcs, gzipped or not. The start becomes state 0.

    The tables name the labels of a text file, and of a binary file that holds none of its own.
    """
    data = mapped_bytes(path)
    if data[:4] != MAGIC:
        if b"\0" in data[:4096] and data[:2] not in (b"\xff\xfe", b"\xfe\xff"):
            raise InputError("this is not an OpenFst file, binary or text", path)
        if not Path(path).is_file():
            raise InputError("a graph in text form cannot be read from a pipe; save it to a file", path)
        return from_text(read_text(path), isymbols, osymbols, acceptor, path)
    cursor = _Cursor(data, path)
    kind, arc_type = cursor.string(), cursor.string()
    if kind not in ("vector", "const"):
        raise InputError(f"FST type {kind[:40]!r} cannot be read; run `fstconvert --fst_type=vector` on it", path)
    if arc_type not in ("standard", "log"):
        raise InputError(f"arc type {arc_type[:40]!r} cannot be read; only standard and log arcs can", path)
    version, flags, _, start, states, arcs = cursor.unpack(_HEADER)
    if version not in (1, 2):
        raise InputError(f"OpenFst format version {version} is unknown", path)
    isymbols = cursor.symbols() if flags & _HAS_ISYMBOLS else isymbols
    osymbols = cursor.symbols() if flags & _HAS_OSYMBOLS else osymbols
    if kind == "vector":
        fst = _read_vector(cursor, states).validated(path)
    else:
        fst = _read_const(cursor, states, arcs, version == 1 or bool(flags & _ALIGNED)).validated(path)
    if not -1 <= start < fst.num_states:
        raise InputError(f"the start state {start} is not among the graph's {fst.num_states}", path)
    fst = EMPTY if start < 0 else _start_first(fst, start) if start else fst
    return replace(fst, isymbols=isymbols, osymbols=osymbols)


def _string(text: str) -> bytes:
    data = text.encode()
    return struct.pack("<i", len(data)) + data


def _symbols(table: SymbolTable) -> bytes:
    head = struct.pack("<i", _SYMBOLS_MAGIC) + _string("symbols") + struct.pack("<qq", len(table), len(table.ids))
    return head + b"".join(_string(name) + struct.pack("<q", index) for name, index in table.ids.items())


def _write_vector(fst: Fst, file: BinaryIO) -> None:
    arcs, final = frozen(fst.arcs.view(np.int32)), fst.final.view(np.int32)
    for first in range(0, fst.num_states, _STATES_A_WRITE):
        offsets = fst.offsets[first : first + _STATES_A_WRITE + 1]
        body = np.empty(3 * (len(offsets) - 1) + 4 * int(offsets[-1] - offsets[0]), np.int32)
        _pack_vector(offsets, arcs, final[first : first + _STATES_A_WRITE], body)
        file.write(body.data)


def _write_const(fst: Fst, file: BinaryIO) -> None:
    states, src = np.empty(fst.num_states, _CONST_STATE), fst.src
    states["final"], states["first"], states["count"] = fst.final, fst.offsets[:-1], np.diff(fst.offsets)
    for name, labels in (("ieps", fst.ilabel), ("oeps", fst.olabel)):
        states[name] = np.bincount(src[labels == 0], minlength=fst.num_states)
    file.write(states.view(np.uint8).data)
    file.write(fst.arcs.view(np.uint8).data)


def write_openfst(fst: Fst, path: str | Path, kind: str = "vector", keep_symbols: bool = False) -> None:
    """Writes a "vector", "const" or "text" file with standard arcs. Attributes are not written."""
    if kind not in ("vector", "const", "text"):
        raise InputError(f"an OpenFst file is vector, const or text, not {kind!r}")
    with atomic_file(path) as partial, partial.open("wb") as file:
        if kind == "text":
            file.write(to_text(fst, symbols=keep_symbols).encode())
            return
        sides = ((_HAS_ISYMBOLS, fst.isymbols), (_HAS_OSYMBOLS, fst.osymbols))
        tables = {flag: table for flag, table in sides if keep_symbols and table}
        properties = 3 if kind == "vector" else 1  # expanded, and mutable or not; OpenFst works out the rest
        file.write(MAGIC + _string(kind) + _string("standard"))
        start = 0 if fst.num_states else -1
        file.write(struct.pack(_HEADER, 2, sum(tables), properties, start, fst.num_states, fst.num_arcs))
        file.writelines(map(_symbols, tables.values()))
        (_write_vector if kind == "vector" else _write_const)(fst, file)
