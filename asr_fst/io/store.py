"""Versioned files: JSON, and the container of arrays, which is a JSON header and then memory-mapped data."""

import json
import math
import mmap
import sys
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from asr_fst.errors import InputError
from asr_fst.jobs.atomic import atomic_file
from asr_fst.textio import read_text

MAGIC = b"ASR-FST\n"
_ALIGN = 64
# A large corpus has more files than a process may hold open. k2's Python is too old for this option.
_CLOSED: dict[str, Any] = {"trackfd": False} if sys.version_info >= (3, 13) else {}
ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, RuntimeError, KeyError)


def check_version(found: object, kind: str, newest: int, path: str | Path) -> None:
    if found not in range(1, newest + 1):
        raise InputError(f"{kind} format version {found} needs a newer asr-fst (this one reads {newest})", path)


@contextmanager
def stored_json(path: Path, kind: str, newest: int, maker: str) -> Iterator[dict[str, Any]]:
    """The values of a file that the command `maker` wrote. One that the block finds missing or wrong is damage."""
    text = read_text(path)
    try:
        values = json.loads(text)
        if (version := values["version"]) in range(1, newest + 1):
            yield values
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"the file is damaged ({error}); run {maker} again", path) from None
    check_version(version, kind, newest, path)


def save_arrays(
    path: str | Path, kind: str, version: int, meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> None:
    """Writes `arrays` and the JSON values of `meta`, whole or not at all."""
    layout = [[name, np.lib.format.dtype_to_descr(a.dtype), a.shape] for name, a in arrays.items()]
    header = json.dumps({"kind": kind, "version": version, "meta": meta, "arrays": layout}).encode()
    with atomic_file(path) as partial, partial.open("wb") as file:
        file.write(MAGIC + len(header).to_bytes(8, "little") + header)
        for array in arrays.values():
            file.write(bytes(-file.tell() % _ALIGN))
            file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def copied(array: np.ndarray) -> np.ndarray:
    """A copy of part of a loaded array. The file's pages then count no more in this process's memory."""
    copy, owner = np.array(array), array.base
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, memoryview) and isinstance(owner.obj, mmap.mmap):
        owner.obj.madvise(mmap.MADV_DONTNEED)
    return copy


def load_arrays(path: str | Path, kind: str, version: int) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The meta values and the read-only, memory-mapped arrays of a file of this kind and version."""
    with open(path, "rb") as file:
        if file.read(len(MAGIC)) != MAGIC:
            raise InputError(f"this is not an asr-fst {kind} file", path)
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ, **_CLOSED)
    position = 16 + int.from_bytes(data[8:16], "little")
    arrays = {}
    try:
        header = json.loads(data[16:position])
        found, meta = (header["kind"], int(header["version"])), dict(header["meta"])
        for name, descr, shape in header["arrays"]:
            position += -position % _ALIGN
            dtype = np.lib.format.descr_to_dtype(descr)
            arrays[name] = np.frombuffer(data, dtype, math.prod(shape), position).reshape(shape)
            position += arrays[name].nbytes
    except (ValueError, KeyError, TypeError, OverflowError, SyntaxError):
        raise InputError("the file is damaged or cut short", path) from None
    if found[0] != kind:
        raise InputError(f"this is a {found[0]} file, not a {kind} file", path)
    check_version(found[1], kind, version, path)
    return meta, arrays
