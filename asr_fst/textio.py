"""Reads users' text files: UTF-8, any line ends, a byte order mark, gzip."""

import gzip
import re
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from itertools import chain, islice
from pathlib import Path

from asr_fst.errors import InputError

MAX_LINE = 1 << 24
BLOCK = 1 << 20  # bytes
_FIELD = re.compile(r"[^ \t]+")


@contextmanager
def opened(path: str | Path) -> Iterator[BufferedIOBase]:
    """The file's content as a stream, inflated if it is gzip."""
    try:
        with open(path, "rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"the gzip data is damaged or ends early ({error})", path) from None


def read_bytes(path: str | Path) -> bytes:
    with opened(path) as stream:
        return stream.read()


def _whole_lines(stream: BufferedIOBase) -> Iterator[bytes]:
    held: list[bytes | memoryview] = []
    while data := stream.read(BLOCK):
        if end := data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1:  # A last CR may be half of CR LF.
            yield b"".join([*held, memoryview(data)[:end]])
            held = []
        held.append(data[end:])
    yield b"".join(held)


def _line_at(path: str | Path, blocks: int, before: bytes) -> int | None:
    """The line after so many blocks and these bytes. To count lines in all reading would slow it."""
    if not Path(path).is_file():
        return None if blocks else before.count(b"\n") + 1
    return sum(block.count(b"\n") for block in chain(islice(read_blocks(path), blocks), [before])) + 1


def read_blocks(path: str | Path) -> Iterator[bytes]:
    """The file's text as UTF-8 with LF line ends, in blocks of whole lines. Only the last may lack its line end."""
    with opened(path) as stream:
        for number, data in enumerate(filter(None, _whole_lines(stream))):
            if b"\r" in data:
                data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            if not data.isascii():
                # Files joined with `cat` have a byte order mark at the start of each part.
                data = data.removeprefix(BOM_UTF8).replace(b"\n" + BOM_UTF8, b"\n")
                try:
                    data.decode()
                except UnicodeDecodeError as error:
                    line = _line_at(path, number, data[: error.start])
                    raise InputError("this is not UTF-8 text; save the file as UTF-8", path, line) from None
            if (nul := data.find(0)) >= 0:
                raise InputError("a NUL byte; save the file as UTF-8 text", path, _line_at(path, number, data[:nul]))
            yield data


def read_text(path: str | Path) -> str:
    """The file's text, with LF line ends."""
    return "".join(map(bytes.decode, read_blocks(path)))


def split_fields(line: str) -> list[str]:
    """Only ASCII space and tab separate fields."""
    return _FIELD.findall(line)


def read_lines(path: str | Path) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, stripped, with its number."""
    lines = (line for block in read_blocks(path) for line in block.decode().removesuffix("\n").split("\n"))
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_LINE:
            raise InputError(f"the line is longer than the limit of {MAX_LINE:,} characters", path, number)
        if line := line.strip(" \t"):
            yield number, line


def read_fields(path: str | Path) -> Iterator[tuple[int, list[str]]]:
    """The fields of each line that is not blank, with its number."""
    return ((number, split_fields(line)) for number, line in read_lines(path))


def read_transcripts(path: str | Path) -> dict[str, list[str]]:
    """A Kaldi text file: `utterance-id word word ...`."""
    return transcripts_of(read_fields(path), path)


def transcripts_of(rows: Iterable[tuple[int, list[str]]], path: str | Path) -> dict[str, list[str]]:
    """The words of each id in these numbered lines of a Kaldi text file."""
    transcripts: dict[str, list[str]] = {}
    for number, (name, *words) in rows:
        if transcripts.setdefault(name, words) != words:
            raise InputError(f"{name} appears twice, with different words", path, number)
    return transcripts
