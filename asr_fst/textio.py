"""Reads users' text files: UTF-8, any line ends, a byte order mark, gzip."""

import gzip
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from asr_fst.errors import InputError

MAX_LINE = 1 << 24
_FIELD = re.compile(r"[^ \t]+")


def read_bytes(path: str | Path) -> bytes:
    """The file's content, inflated if it is gzip."""
    data = Path(path).read_bytes()
    try:
        return gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"the gzip data is damaged or ends early ({error})", path) from None


def read_text(path: str | Path) -> str:
    """The file's text, with LF line ends."""
    data = read_bytes(path)
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError("this is not UTF-8 text; save the file as UTF-8", path, line) from None
    if (nul := text.find("\0")) >= 0:
        raise InputError("a NUL byte; save the file as UTF-8 text", path, text.count("\n", 0, nul) + 1)
    # Files joined with `cat` have a byte order mark at the start of each part.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n")


def split_fields(line: str) -> list[str]:
    """Only ASCII space and tab separate fields."""
    return _FIELD.findall(line)


def read_lines(path: str | Path) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, stripped, with its number."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if len(line) > MAX_LINE:
            raise InputError(f"the line is longer than the limit of {MAX_LINE:,} characters", path, number)
        if line := line.strip(" \t"):
            yield number, line


def read_fields(path: str | Path) -> Iterator[tuple[int, list[str]]]:
    """The fields of each line that is not blank, with its number."""
    return ((number, split_fields(line)) for number, line in read_lines(path))


def read_transcripts(path: str | Path) -> dict[str, list[str]]:
    """A Kaldi text file: `utterance-id word word ...`."""
    transcripts: dict[str, list[str]] = {}
    for number, (name, *words) in read_fields(path):
        if transcripts.setdefault(name, words) != words:
            raise InputError(f"{name} appears twice, with different words", path, number)
    return transcripts
