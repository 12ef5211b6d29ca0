"""A large file's bytes, without reading them into memory."""

import mmap
from pathlib import Path
from typing import Any

from asr_fst.textio import read_bytes


def mapped_bytes(path: str | Path) -> Any:
    """A memory map of the file; or bytes, if it is gzip, empty or a pipe."""
    if Path(path).is_file():
        with open(path, "rb") as file:
            if file.read(2) not in (b"\x1f\x8b", b""):
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return read_bytes(path)
