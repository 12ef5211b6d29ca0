"""Arrays that wait on disk."""

import tempfile
from collections import defaultdict
from collections.abc import Hashable, Iterator
from pathlib import Path

import numpy as np


class Spill:
    """Keeps arrays under keys, in one temporary file that has no name."""

    def __init__(self, folder: Path | None = None) -> None:
        self._file, self._size = tempfile.TemporaryFile(dir=folder), 0  # noqa: SIM115
        self._places: dict[Hashable, list[tuple[int, tuple[int, ...], np.dtype]]] = defaultdict(list)

    def add(self, key: Hashable, array: np.ndarray) -> None:
        self._places[key].append((self._size, array.shape, array.dtype))
        self._file.seek(self._size)
        self._size += self._file.write(np.ascontiguousarray(array).data)

    def _read(self, position: int, out: np.ndarray) -> np.ndarray:
        self._file.seek(position)
        self._file.readinto(out.reshape(-1).data)
        return out

    def each(self, key: Hashable) -> Iterator[np.ndarray]:
        return (self._read(position, np.empty(shape, dtype)) for position, shape, dtype in self._places[key])

    def joined(self, key: Hashable) -> np.ndarray:
        """The arrays of a key, end to end. There must be one at least."""
        positions, shapes, dtypes = zip(*self._places[key], strict=True)
        ends = np.cumsum([shape[0] for shape in shapes])
        whole = np.empty((ends[-1], *shapes[0][1:]), dtypes[0])
        for position, part in zip(positions, np.split(whole, ends[:-1]), strict=True):
            self._read(position, part)
        return whole

    def close(self) -> None:
        self._file.close()
