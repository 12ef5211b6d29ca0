"""The container of graphs, lattices and other arrays: a versioned JSON header, then memory-mapped data."""

import json
import math
import mmap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from asr_fst.errors import InputError
from asr_fst.jobs.outputs import whole_file

MAGIC = b"ASR-FST\n"
_ALIGN = 64


def save_arrays(
    path: str | Path, kind: str, version: int, meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> None:
    """Writes `arrays` and the JSON values of `meta`, whole or not at all."""
    layout = [[name, np.lib.format.dtype_to_descr(a.dtype), a.shape] for name, a in arrays.items()]
    header = json.dumps({"kind": kind, "version": version, "meta": meta, "arrays": layout}).encode()
    with whole_file(path) as partial, partial.open("wb") as file:
        file.write(MAGIC + len(header).to_bytes(8, "little") + header)
        for array in arrays.values():
            file.write(bytes(-file.tell() % _ALIGN))
            file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def load_arrays(path: str | Path, kind: str, version: int) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The meta values and the read-only, memory-mapped arrays of a file of this kind and version."""
    with open(path, "rb") as file:
        if file.read(len(MAGIC)) != MAGIC:
            raise InputError(f"this is not an asr-fst {kind} file", path)
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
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
    if found[1] != version:
        raise InputError(f"{kind} format version {found[1]} needs a newer asr-fst (this one reads {version})", path)
    return meta, arrays
