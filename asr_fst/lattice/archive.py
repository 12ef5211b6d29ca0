"""The file of a decode dir's lattices: a zip archive with a header and one member for each utterance."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.symbols import SymbolTable
from asr_fst.io.store import ZIP_FAULTS, check_version
from asr_fst.lattice.lattice import Lattice

VERSION = 1
LATTICES = "lattices.zip"
_INTEGERS, _COSTS = ("src", "dst", "word", "start", "end"), ("acoustic", "lm", "spelling")


def pack_lattice(lattice: Lattice) -> bytes:
    """A line of JSON, then eight columns of four bytes an arc.

    States and frames are stored as differences, and bytes of equal weight together, which deflate well.
    """
    fst, attrs = lattice.fst, lattice.fst.attrs
    table, src = np.empty((8, fst.num_arcs), "<i4"), fst.src
    table[:5] = src, fst.dst - src, fst.ilabel, attrs["start"], attrs["end"] - attrs["start"]
    table[0, 1:] -= src[:-1]
    table[3, 1:] -= attrs["start"][:-1]
    table[5:].view("<f4")[:] = [attrs[name] for name in _COSTS]
    head = [lattice.words.symbols, fst.num_states, lattice.lm_weight, lattice.word_penalty, lattice.complete]
    return json.dumps(head).encode() + b"\n" + table.view(np.uint8).reshape(-1, 4).T.tobytes()


def _unpack_lattice(data: bytes) -> Lattice:
    head, _, body = data.partition(b"\n")
    words, num_states, lm_weight, word_penalty, complete = json.loads(head)
    table = np.frombuffer(body, np.uint8).reshape(4, -1).T.copy().view("<i4").reshape(8, -1)
    table[0], table[3] = table[0].cumsum(), table[3].cumsum()
    table[1] += table[0]
    table[4] += table[3]
    if not 1 < num_states <= table.shape[1] + 1 or not np.isfinite(table[5:].view("<f4")).all():
        raise ValueError("its states or costs are out of range")
    columns = dict(zip(_INTEGERS + _COSTS, (*table[:5], *table[5:].view("<f4")), strict=True))
    weights = float(lm_weight), float(word_penalty)
    return Lattice.from_columns(columns, [str(word) for word in words], num_states, *weights, bool(complete))


class ArchiveWriter:
    """`words` is the graph's table, which gives a G.fst its labels in rescoring."""

    def __init__(self, path: Path, words: SymbolTable, unknown_cost: float | None) -> None:
        self._zip, self._names = zipfile.ZipFile(path, "w"), list[str]()
        self._header = {"kind": "lattices", "version": VERSION, "unknown_cost": unknown_cost, "utterances": self._names}
        self._write("words", words.to_array().tobytes())

    def add(self, name: str, packed: bytes) -> None:
        self._write(str(len(self._names)), packed)
        self._names.append(name)

    def close(self) -> None:
        with self._zip:
            self._write("header.json", json.dumps(self._header).encode())

    def _write(self, member: str, data: bytes) -> None:
        self._zip.writestr(zipfile.ZipInfo(member), data, zipfile.ZIP_DEFLATED, compresslevel=1)


class Archive(Mapping[str, Lattice]):
    """The lattices of a decode dir by utterance, each read when it is asked for."""

    def __init__(self, folder: str | Path) -> None:
        self.path = Path(folder) / LATTICES
        if not self.path.is_file():
            raise InputError(f"there is no {LATTICES} in it; `decode --lattices` (stage 6) makes one", folder)
        try:
            self._zip = zipfile.ZipFile(self.path)
            header = json.loads(self._zip.read("header.json"))
            version = header["version"]
            if version == VERSION:
                self._members = {str(name): str(index) for index, name in enumerate(header["utterances"])}
                self.unknown_cost = None if header["unknown_cost"] is None else float(header["unknown_cost"])
        except (*ZIP_FAULTS, TypeError) as error:
            raise InputError(f"the file is damaged or cut short ({error})", self.path) from None
        check_version(version, "lattice", VERSION, self.path)

    @cached_property
    def words(self) -> SymbolTable:
        return SymbolTable.from_array(np.frombuffer(self._read("words"), np.uint8))

    def packed(self, name: str) -> bytes:
        return self._read(self._members[name])

    def __getitem__(self, name: str) -> Lattice:
        data = self.packed(name)
        try:
            return replace(_unpack_lattice(data), unknown_cost=self.unknown_cost)
        except (ValueError, TypeError) as error:
            raise InputError(f"the lattice of {name} is damaged ({error})", self.path) from None

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def _read(self, member: str) -> bytes:
        try:
            return self._zip.read(member)
        except ZIP_FAULTS as error:
            raise InputError(f"the file is damaged ({error})", self.path) from None
