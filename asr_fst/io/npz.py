"""Reads the arrays of an .npz file. For a short utterance, `np.load` would take longer than the search."""

import functools
import io
import os
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

_NAME_AND_EXTRA = struct.Struct("<26xHH")  # their sizes, in the zip header before a member
_VERSION_1 = b"\x93NUMPY\x01\x00"


@functools.lru_cache(4096)
def _layout(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    return np.lib.format.read_array_header_1_0(io.BytesIO(header))


class Npz(Mapping[str, np.ndarray]):
    """Threads may share it. The arrays may be read-only."""

    def __init__(self, path: Path) -> None:
        self.zip = zipfile.ZipFile(path)
        self._members = {info.filename.removesuffix(".npy"): info for info in self.zip.infolist()}

    def __getitem__(self, name: str) -> np.ndarray:
        data = self._read(self._members[name])
        if data.startswith(_VERSION_1):
            start = 10 + int.from_bytes(data[8:10], "little")
            shape, fortran, dtype = _layout(data[8:start])
            if dtype.kind == "f":
                return np.frombuffer(data, dtype, -1, start).reshape(shape, order="F" if fortran else "C")
        return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)

    def _read(self, info: zipfile.ZipInfo) -> bytes:
        assert self.zip.fp
        header = os.pread(file := self.zip.fp.fileno(), _NAME_AND_EXTRA.size, info.header_offset)
        if info.compress_type == zipfile.ZIP_STORED and len(header) == _NAME_AND_EXTRA.size:
            data = os.pread(
                file, info.file_size, info.header_offset + len(header) + sum(_NAME_AND_EXTRA.unpack(header))
            )
            if zlib.crc32(data) == info.CRC:
                return data
        return self.zip.read(info)  # which inflates it, or says what is wrong

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)
