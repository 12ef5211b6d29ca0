"""The file: a header, a directory, and packed arrays in a fixed order. docs/blob-format.md specifies it."""

import mmap
import struct
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asr_fst.blob.bits import MAX_WIDTH, Column, Packed, pack, unpack
from asr_fst.errors import InputError
from asr_fst.jobs.outputs import Kind, whole_file

MAGIC = b"ASRWFST\n"
BLOB = Kind("a blob", MAGIC)
VERSION = 1
LAYOUTS = ("plain", "static", "factored")
NAMES_PER_MARK = 32

GRAPH_PARTS = ("kinds", "entries", "blocks", "body", "costs")
SECTIONS = (
    "numbers",
    *(f"{graph}.{part}" for graph in ("graph", "speller") for part in GRAPH_PARTS),
    *("lexicon.labels", "targets.start", "targets.olabel", "targets.next"),
    *("shape.entries", "shape.inner_offsets", "shape.inner", "shape.sound"),
    *("transitions.column", "transitions.cost", "transitions.flags", "outputs.name", "outputs.cost"),
    *("names.text", "names.marks", "hmms.columns", "hmms.costs", "notes"),
)
NUMBERS = (
    *("layout", "columns", "words", "tokens", "bare_outputs", "first_stay", "frame_microseconds"),
    *("graph.block_bits", "speller.block_bits", "exits", "blank", "state_bits", "place_bits"),
    *("silence", "silence_olabel", "after_speller", "arc_bits", "depth_bits"),
)

_HEADER = struct.Struct("<8sIIQ")  # magic, version, the checksum of all that follows it, the file's size
_DIRECTORY = struct.Struct(f"<{len(SECTIONS)}Q")
HEADER_BYTES, _CHECKED_FROM = _HEADER.size, 16

Parts = dict[str, Packed | int]  # sections and numbers by name; those left out are empty or 0


def is_blob(path: str | Path) -> bool:
    if not Path(path).is_file():
        return False
    with open(path, "rb") as file:
        return file.read(len(MAGIC)) == MAGIC or Path(path).suffix == ".wfst"


def write_container(path: str | Path, parts: Parts) -> None:
    parts = parts | {"numbers": pack([parts.get(name, 0) for name in NUMBERS])}
    sections = [part if isinstance(part := parts.get(name), Packed) else Packed(b"", 0, 1) for name in SECTIONS]
    pieces = [_DIRECTORY.pack(*(section.size << 8 | section.width for section in sections))]
    for section in sections:
        pieces += [section.data, bytes(-len(section.data) % 8)]
    write_checked(path, BLOB, VERSION, [*pieces, bytes(8)])


def write_checked(path: str | Path, kind: Kind, version: int, pieces: list[bytes]) -> None:
    """A file for the C runtime: the header, which starts with the kind's magic, and then the pieces."""
    size = _HEADER.size + sum(map(len, pieces))
    checksum = zlib.crc32(size.to_bytes(8, "little"))
    for piece in pieces:
        checksum = zlib.crc32(piece, checksum)
    with whole_file(path, kind) as partial, partial.open("wb") as file:
        file.writelines([_HEADER.pack(kind.start, version, checksum, size), *pieces])


@dataclass(frozen=True, eq=False)
class Container:
    """A memory-mapped blob whose sections all lie inside it."""

    path: Path
    data: np.ndarray
    sections: Mapping[str, Column]
    numbers: Mapping[str, int]

    @classmethod
    def open(cls, path: str | Path) -> "Container":
        data = map_checked(path, BLOB, VERSION, _HEADER.size + _DIRECTORY.size, "export-blob")
        sections, byte = {}, _HEADER.size + _DIRECTORY.size
        for name, entry in zip(SECTIONS, _DIRECTORY.unpack_from(data.data, _HEADER.size), strict=True):
            sections[name] = column = Column(8 * byte, entry >> 8, entry & 255)
            byte += (column.size * column.width + 63) // 64 * 8
        widths_fit = all(1 <= column.width <= MAX_WIDTH for column in sections.values())
        if byte + 8 != len(data) or not widths_fit or sections["numbers"].size != len(NUMBERS):
            raise InputError("the blob is damaged: its directory does not match its content", path)
        numbers = dict(zip(NUMBERS, unpack(data, sections["numbers"]).tolist(), strict=True))
        blob = cls(Path(path), data, sections, numbers)
        blob.require(max(numbers.values()) < 1 << 31 and numbers["layout"] < len(LAYOUTS), "numbers")
        return blob

    @property
    def layout(self) -> str:
        return LAYOUTS[self.numbers["layout"]]

    def require(self, sound: object, what: str) -> None:
        if not sound:
            raise InputError(f"the blob is damaged in its {what}; export it again", self.path)

    def integers(self, name: str, limit: int = 1 << 31) -> np.ndarray:
        """A section whose values must be below `limit`."""
        values = unpack(self.data, self.sections[name])
        self.require(values.max(initial=-1) < limit, name)
        return values

    def floats(self, name: str) -> np.ndarray:
        return self._bytes(name, 32).view("<f4")

    def text(self, name: str) -> str:
        return self._bytes(name, 8).tobytes().decode(errors="replace")

    def _bytes(self, name: str, width: int) -> np.ndarray:
        start, size, found = self.sections[name]
        self.require(found == width or not size, name)
        return self.data[start // 8 : (start + size * width) // 8]


def map_checked(path: str | Path, kind: Kind, newest: int, least: int, maker: str) -> np.ndarray:
    """The bytes of a file from `write_checked`, which has `least` of them at least."""
    noun = kind.name.split()[1]
    with open(path, "rb") as file:
        header = file.read(least)
        if header[:8] != kind.start:
            raise InputError(f"this is not {kind.name}; {maker} (stage 8) makes one", path)
        data = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
    if len(header) < least:
        raise InputError(f"the {noun} is cut short, inside its header", path)
    _, version, checksum, size = _HEADER.unpack_from(header)
    if version != newest:
        raise InputError(f"{noun} format version {version} needs another asr-fst (this one reads {newest})", path)
    if size != len(data):
        fault = "is cut short" if len(data) < size else "has bytes after its end"
        raise InputError(f"the {noun} {fault}: the file has {len(data):,} bytes, and its header says {size:,}", path)
    if zlib.crc32(data[_CHECKED_FROM:].data) != checksum:
        raise InputError(f"the {noun} is damaged: its checksum is wrong", path)
    return data
