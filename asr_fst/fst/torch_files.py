"""The dictionaries of tensors that `torch.save` writes, read and written without torch.

A pickle is read as data: the names and calls in it become records, and nothing is imported or called.
"""

import math
import pickle
import pickletools
import struct
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.symbols import SymbolTable, plausible_ids
from asr_fst.jobs.atomic import atomic_file

_STORAGES = {
    "torch BoolStorage": "|b1",
    "torch ByteStorage": "|u1",
    "torch CharStorage": "|i1",
    "torch ShortStorage": "<i2",
    "torch IntStorage": "<i4",
    "torch LongStorage": "<i8",
    "torch HalfStorage": "<f2",
    "torch FloatStorage": "<f4",
    "torch DoubleStorage": "<f8",
}
_TENSOR, _ORDERED_DICT = "torch._utils _rebuild_tensor_v2", "collections OrderedDict"
_RAGGED, _SYMBOLS = "_k2.ragged RaggedTensor", "k2.symbol_table SymbolTable"
_KNOWN = {*_STORAGES, _TENSOR, _ORDERED_DICT, _RAGGED, _SYMBOLS}
_LITERALS = {"BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "BINUNICODE", "SHORT_BINUNICODE", "NONE"}
_TUPLES = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
_MAX_INFLATION = 100
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, EOFError, OverflowError, RuntimeError, zlib.error)


class Ragged(NamedTuple):
    """A list for each arc, as k2's RaggedTensor: row `i` is `values[offsets[i]:offsets[i + 1]]`."""

    offsets: np.ndarray
    values: np.ndarray


@dataclass
class _Call:
    name: str
    args: Any
    state: Any = None


def _known(name: str) -> str:
    if name not in _KNOWN:
        shown = name[:80].replace(" ", ".")
        raise InputError(f"the file holds a {shown}, which is not loaded; save a graph as torch.save(fsa.as_dict(), …)")
    return name


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("not text")
    return value


def _fill(target: Any, items: list[Any]) -> None:
    if isinstance(target, list):
        target += items
    elif all(isinstance(key, str | int) for key in items[::2]):
        target.update(zip(items[::2], items[1::2], strict=True))
    else:
        raise ValueError("a key that is neither text nor a number")


def _parse(data: bytes) -> Any:
    """The pickle's value, with a `_Call` for each object and a name for each class."""
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}

    def pop(count: int) -> list[Any]:
        return [stack.pop() for _ in range(count)][::-1]

    for opcode, argument, _ in pickletools.genops(data):
        match opcode.name:
            case name if name in _LITERALS:
                stack.append(argument)
            case "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                memo[len(memo) if argument is None else argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case "NEWTRUE" | "NEWFALSE" as name:
                stack.append(name == "NEWTRUE")
            case "EMPTY_DICT" | "EMPTY_LIST" as name:
                stack.append({} if name == "EMPTY_DICT" else [])
            case "MARK":
                marks.append(len(stack))
            case name if name in _TUPLES or name == "TUPLE":
                stack.append(tuple(pop(_TUPLES[name] if name in _TUPLES else len(stack) - marks.pop())))
            case "APPEND" | "SETITEM" | "APPENDS" | "SETITEMS" as name:
                items = pop({"APPEND": 1, "SETITEM": 2}.get(name) or len(stack) - marks.pop())
                _fill(stack[-1], items)
            case "GLOBAL" | "STACK_GLOBAL":
                stack.append(_known(_text(argument or " ".join(pop(2)))))
            case "REDUCE" | "NEWOBJ":
                callee, args = pop(2)
                stack.append({} if callee == _ORDERED_DICT else _Call(callee, args))
            case "BUILD":
                state = stack.pop()
                if isinstance(stack[-1], _Call):
                    stack[-1].state = state
            case "PROTO" | "FRAME" | "STOP" | "BINPERSID":  # a storage is known by its place in a tensor
                pass
            case name:
                raise InputError(f"the file's pickle uses {name}, which a graph does not need; it is not loaded")
    return stack.pop()


def _tensor(call: _Call, archive: zipfile.ZipFile, folder: str) -> np.ndarray:
    (_, storage, key, _, _), offset, shape, strides = call.args[:4]
    if len(shape) > 8 or not all(isinstance(n, int) and 0 <= n < 1 << 40 for n in (offset, *shape, *strides)):
        raise ValueError("a tensor's shape")
    dtype, data = np.dtype(_STORAGES[_text(storage)]), archive.read(folder + "data/" + key)
    if math.prod(shape) == 0:
        return np.empty(shape, dtype)
    if math.prod(shape) * dtype.itemsize > _MAX_INFLATION * len(data):
        raise ValueError("a tensor larger than its data")
    return np.ndarray(shape, dtype, data, offset * dtype.itemsize, [step * dtype.itemsize for step in strides])


def _value(value: Any, archive: zipfile.ZipFile, folder: str) -> Any:
    if not isinstance(value, _Call):
        return value
    if value.name == _RAGGED:
        offsets, _, values = value.state
        return Ragged(_tensor(offsets, archive, folder), _tensor(values, archive, folder))
    if value.name == _SYMBOLS:
        names = value.state["_id2sym"]
        if not plausible_ids(names):
            raise ValueError("a symbol's id")
        return SymbolTable.from_ids({index: _text(name) for index, name in names.items()})
    return _tensor(value, archive, folder)


def load_tensors(path: str | Path) -> dict[str, Any]:
    """A saved dictionary, with arrays for tensors, and `Ragged` and `SymbolTable` for k2's own classes."""
    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            if sum(entry.file_size for entry in archive.infolist()) > _MAX_INFLATION * Path(path).stat().st_size:
                raise ValueError("more content than the file can hold")
            (name,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
            entries = _parse(archive.read(name))
            return {str(key): _value(value, archive, name.removesuffix("data.pkl")) for key, value in entries.items()}
        except InputError as error:
            raise InputError(str(error), path) from None
        except (*_DAMAGE, OSError, zipfile.BadZipFile):
            raise InputError("this is not a dictionary saved by torch 1.6 or later, or it is damaged", path) from None


def _pickled(value: Any, storages: list[np.ndarray]) -> bytes:
    if isinstance(value, bytes):
        return value
    if isinstance(value, str):
        return pickle.BINUNICODE + struct.pack("<I", len(value.encode())) + value.encode()
    if isinstance(value, int):
        return pickle.LONG1 + struct.pack("<Bq", 8, value)
    if isinstance(value, Ragged):
        state = _pickled((value.offsets, "row_ids1", value.values), storages)
        return _global(_RAGGED) + pickle.EMPTY_TUPLE + pickle.NEWOBJ + state + pickle.BUILD
    if isinstance(value, tuple):
        return pickle.MARK + b"".join(_pickled(item, storages) for item in value) + pickle.TUPLE
    kinds = {dtype: name for name, dtype in _STORAGES.items()}
    if value.dtype.str not in kinds:
        raise InputError(f"torch's files cannot hold an attribute of type {value.dtype}")
    storage = _pickled(("storage", _global(kinds[value.dtype.str]), str(len(storages)), "cpu", value.size), storages)
    storages.append(np.ascontiguousarray(value).reshape(-1))
    strides = tuple(math.prod(value.shape[axis + 1 :]) for axis in range(value.ndim))
    hooks = _global(_ORDERED_DICT) + pickle.EMPTY_TUPLE + pickle.REDUCE
    args = (storage + pickle.BINPERSID, 0, value.shape, strides, pickle.NEWFALSE, hooks)
    return _global(_TENSOR) + _pickled(args, storages) + pickle.REDUCE


def _global(name: str) -> bytes:
    return pickle.GLOBAL + name.replace(" ", "\n").encode() + b"\n"


def save_tensors(entries: Mapping[str, np.ndarray | Ragged], path: str | Path) -> None:
    """Writes what `torch.load` reads as a dictionary of tensors. The same entries give the same bytes."""
    storages: list[np.ndarray] = []
    items = b"".join(_pickled(part, storages) for entry in entries.items() for part in entry)
    pickled = pickle.PROTO + b"\x02" + pickle.EMPTY_DICT + pickle.MARK + items + pickle.SETITEMS + pickle.STOP
    records: dict[str, Any] = {"data.pkl": pickled, "version": b"3\n"}
    records |= {f"data/{key}": storage.view(np.uint8).data for key, storage in enumerate(storages)}
    with atomic_file(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, data in records.items():
            archive.writestr(zipfile.ZipInfo(f"archive/{name}"), data)
