"""Kaldi's tables of matrices: ark files (text, binary or compressed) and scp files. No command in them is run."""

import functools
import os
import re
import struct
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.mapped import mapped_bytes
from asr_fst.textio import read_lines, split_fields

_SPACE = re.compile(rb"\s+|\xef\xbb\xbf")
_KEY = re.compile(rb"([^\s\0]{1,1000})[ \t]")
_BINARY = re.compile(rb"\0B(FM|DM|CM|CM2|CM3) ")
_TEXT = re.compile(rb"\s*\[")
_PLACE = re.compile(r"(.+?)(?::([0-9]{1,18}))?(?:\[([0-9]{1,9}:[0-9]{1,9}|:)(?:,([0-9]{1,9}:[0-9]{1,9}|:))?\])?")
_CELLS = {b"FM": "<f4", b"DM": "<f8", b"CM": "u1", b"CM2": "<u2", b"CM3": "u1"}

Reader = Callable[[], np.ndarray]


def _text_matrix(text: bytes) -> np.ndarray:
    rows = [fields for line in text.splitlines() if (fields := line.split())]
    if len({len(row) for row in rows}) > 1:
        raise ValueError("its rows differ in length")
    with np.errstate(over="ignore"):
        return np.array(rows, np.float32) if rows else np.empty((0, 0), np.float32)


def _binary_matrix(data: Any, start: int, kind: bytes, shape: tuple[int, int], scale: list[float]) -> np.ndarray:
    rows, columns = shape
    cells = np.frombuffer(data, _CELLS[kind], rows * columns, start + 8 * columns * (kind == b"CM"))
    if not scale:
        return cells.reshape(shape).copy()
    low, width = scale
    if kind != b"CM":
        return (low + width / np.iinfo(cells.dtype).max * cells.reshape(shape)).astype(np.float32)
    # Each column has its four quantiles, and a byte lies on the line between two of them.
    quantiles = low + width / 65535 * np.frombuffer(data, "<u2", 4 * columns, start).reshape(columns, 4)
    knots, codes = np.array([0, 64, 192, 255]), cells.reshape(columns, rows).T
    piece, column = (codes > 64).astype(int) + (codes > 192), np.arange(columns)
    below, above = quantiles[column, piece], quantiles[column, piece + 1]
    return (below + (above - below) * (codes - knots[piece]) / np.diff(knots)[piece]).astype(np.float32)


def _locate(data: Any, position: int) -> tuple[Reader, int]:
    """What reads the matrix at this position, and where that ends."""
    if opening := _TEXT.match(data, position):
        first, last = opening.end(), data.find(b"]", opening.end())
        if last < 0:
            raise ValueError("it has no closing ]")
        return lambda: _text_matrix(data[first:last]), last + 1
    if not (header := _BINARY.match(data, position)):
        raise ValueError("it is not a matrix of floats")
    kind = header[1]
    layout = "<ffii" if kind.startswith(b"C") else "<xixi"
    *scale, rows, columns = struct.unpack_from(layout, data, header.end())
    start = header.end() + struct.calcsize(layout)
    end = start + rows * columns * np.dtype(_CELLS[kind]).itemsize + 8 * columns * (kind == b"CM")
    if min(rows, columns) < 0 or end > len(data) or (rows and not columns) or not np.isfinite(scale).all():
        raise ValueError(f"its header says {rows} x {columns}, which the file does not hold")
    return lambda: _binary_matrix(data, start, kind, (rows, columns), scale), end


class KaldiMatrices(Mapping[str, np.ndarray]):
    """Each matrix is read when it is asked for."""

    def __init__(self, path: Path) -> None:
        self.path, self._readers = path, dict[str, Reader]()

    def add(self, name: str, reader: Reader, line: int | None = None) -> None:
        if self._readers.setdefault(name, reader) is not reader:
            raise InputError(f"the utterance {name} appears twice", self.path, line)

    def __getitem__(self, name: str) -> np.ndarray:
        try:
            return self._readers[name]()
        except (ValueError, struct.error) as error:
            raise _unreadable(name, error, self.path) from None

    def __iter__(self) -> Iterator[str]:
        return iter(self._readers)

    def __len__(self) -> int:
        return len(self._readers)


def _unreadable(name: str, error: Exception, path: Path) -> InputError:
    cause = "the file is cut short" if isinstance(error, struct.error) else str(error)[:300]
    return InputError(f"the matrix of {name} cannot be read: {cause}", path)


def _skip_space(data: Any, position: int) -> int:
    while found := _SPACE.match(data, position):
        position = found.end()
    return position


def _read_ark(path: Path, data: Any) -> KaldiMatrices:
    table, position = KaldiMatrices(path), 0
    while (position := _skip_space(data, position)) < len(data):
        if not (key := _KEY.match(data, position)):
            raise InputError(f"expected an utterance id at byte {position:,}; the ark is damaged or cut short", path)
        name = key[1].decode(errors="replace")
        try:
            reader, position = _locate(data, key.end())
        except (ValueError, struct.error) as error:
            raise _unreadable(name, error, path) from None
        table.add(name, reader)
    return table


def _read_part(contents: Callable[[Path], Any], file: Path, offset: int, spans: list[str | None]) -> np.ndarray:
    """A matrix, cut to Kaldi's ranges of rows and columns, which include their last."""
    matrix = _locate(contents(file), offset)[0]()
    for axis, span in enumerate(spans):
        if span and span != ":":
            first, last = map(int, span.split(":"))
            if not first <= last < matrix.shape[axis] + 3 * (axis == 0):  # as in Kaldi, rows may overrun a little
                raise ValueError(f"the range {span} is outside its shape {matrix.shape}")
            matrix = matrix[:, first : last + 1] if axis else matrix[first : last + 1]
    return matrix


def _read_scp(path: Path) -> KaldiMatrices:
    table, contents = KaldiMatrices(path), functools.lru_cache(8)(mapped_bytes)
    for line, text in read_lines(path):
        name = split_fields(text)[0]
        rest = text.removeprefix(name).strip(" \t")
        if rest.endswith("|"):
            raise InputError(f"{name} is a command, which is not run; write the matrices with copy-feats", path, line)
        if len(rest) > 4096 or not (place := _PLACE.fullmatch(rest)):
            raise InputError("expected `utterance file.ark:offset`, or an ark or .npz file", path, line)
        if not (files := [file for file in (place[1], path.parent / place[1]) if os.path.isfile(file)]):
            raise InputError(f"{place[1][:200]} is neither in this folder nor beside the scp file", path, line)
        spans = [place[3], place[4]]
        table.add(name, functools.partial(_read_part, contents, Path(files[0]), int(place[2] or 0), spans), line)
    return table


def read_kaldi_matrices(path: str | Path) -> Mapping[str, np.ndarray]:
    """The matrices of an ark or an scp file, by utterance. The content says which of the two it is."""
    data = mapped_bytes(Path(path))
    key = _KEY.match(data, _skip_space(data, 0))
    if key and (data[key.end() : key.end() + 2] == b"\0B" or _TEXT.match(data, key.end())):
        return _read_ark(Path(path), data)
    if b"\0" in data[:4096] and data[:2] not in (b"\xff\xfe", b"\xfe\xff"):
        raise InputError("this is neither an .npz file nor a Kaldi ark or scp file", path)
    if not Path(path).is_file():
        raise InputError("an scp file cannot be read from a pipe; save it to a file", path)
    return _read_scp(Path(path))
