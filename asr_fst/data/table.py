"""Reads a CSV or TSV file of audio and transcripts."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

from asr_fst.data.audio_paths import AudioNear
from asr_fst.data.rows import Row, find_columns
from asr_fst.errors import InputError
from asr_fst.io.audio_files import AUDIO_SUFFIXES
from asr_fst.textio import read_text

_DELIMITERS = "\t,;|"
_HEAD = 50  # lines in which the layout must show


class _Layout(NamedTuple):
    skipped: int  # lines before the data
    delimiter: str
    columns: dict[str, int]
    width: int  # the cells that a row may have
    keeps_quotes: bool = False  # Common Voice and LJSpeech quote no cell, so "Yes." is a sentence in quotation marks.


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])


def _layout(lines: list[str], path: Path) -> _Layout:
    """A header, or a first row with an audio file, decides. Otherwise the audio goes by bare names."""
    head, named_by_id = lines[:_HEAD], None
    for index, line in enumerate(head):
        for delimiter in _DELIMITERS:
            cells = _cells(line, delimiter)
            if {"audio", "text"} <= (columns := find_columns(cells)).keys():
                return _Layout(index + 1, delimiter, columns, len(cells), line.startswith("client_id\tpath\t"))
            if len(cells) == 2 and cells[0].strip().lower().endswith(AUDIO_SUFFIXES):
                return _Layout(index, delimiter, {"audio": 0, "text": 1}, 2)
            if {"id", "text"} <= columns.keys() and not named_by_id:
                named_by_id = _Layout(index + 1, delimiter, columns | {"audio": columns["id"]}, len(cells))
    if layout := named_by_id or _ljspeech_layout(head, path) or _two_bare_columns(head, path):
        return layout
    raise InputError("found no header with columns named audio and text (others are optional)", path)


def _ljspeech_layout(head: list[str], path: Path) -> _Layout | None:
    """Lines of `name|text`, or of `name|text|the same with its numbers spelled out`."""
    rows = [[cell.strip() for cell in line.split("|")] for line in head]
    if (first := next((index for index, row in enumerate(rows) if len(row) > 1), None)) is None:
        return None
    pairs = {(row[1], row[2]) for row in rows if len(row) > 2 and row[2]}
    uses = Counter(written for written, _ in pairs)
    alike = sum(
        SequenceMatcher(None, written[:150].lower(), spoken[:150].lower()).ratio() > 0.5
        or (uses[written] == 1 and bool(re.search(r"\d", written)) and len(spoken) > len(written))
        for written, spoken in pairs
    )
    if 2 * alike < len(pairs):
        message = "the third column is no other spelling of the second, as in LJSpeech; name them in a header"
        raise InputError(f"{message}, such as audio|speaker|text", path, first + 1)
    return _Layout(first, "|", {"audio": 0, "text": 1, "spoken": 2}, 3, keeps_quotes=True)


def _two_bare_columns(head: list[str], path: Path) -> _Layout | None:
    index, line = next(((index, line) for index, line in enumerate(head) if line.strip()), (0, ""))
    for delimiter in _DELIMITERS:
        if len(cells := _cells(line, delimiter)) == 2:
            with suppress(InputError):
                AudioNear(path.parent).find(cells[0].strip())
                return _Layout(index, delimiter, {"audio": 0, "text": 1}, 2)
    return None


def _unquoted(cell: str, keeps_quotes: bool) -> str:
    if re.fullmatch(r'"([^"]|"")*"', cell) and ('""' in cell or not keeps_quotes):
        return cell[1:-1].replace('""', '"')
    return cell


def _split(lines: list[str], layout: _Layout, path: Path) -> Iterator[tuple[int, list[str]]]:
    """The cells of each row, with the number of its first line."""
    skipped, delimiter = layout.skipped, layout.delimiter
    if delimiter in "\t|":
        # In such files a quotation mark is mostly just text, and need not be closed.
        for number, line in enumerate(lines[skipped:], skipped + 1):
            keeps_quotes = layout.keeps_quotes and not line.startswith('"')
            yield number, [_unquoted(cell.strip(), keeps_quotes) for cell in line.split(delimiter)]
        return
    text = re.sub(rf'" +(?={delimiter}|$)', '"', "\n".join(lines[skipped:]), flags=re.MULTILINE)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    number = skipped + 1
    try:
        for cells in reader:
            yield number, [cell.strip() for cell in cells]
            number = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"the quotation marks of this row do not match ({error})", path, number) from None


def is_table(path: Path) -> bool:
    with suppress(InputError):
        return bool(_layout(read_text(path).split("\n", _HEAD), path))
    return False


def table_rows(path: Path) -> Iterator[Row]:
    """Without a header there are two columns, audio and text, or LJSpeech's three."""
    lines = read_text(path).split("\n")
    layout = _layout(lines, path)
    columns, width = layout.columns, layout.width
    for number, cells in _split(lines, layout, path):
        row = {role: cells[index] if index < len(cells) else "" for role, index in columns.items()}
        if not any(cells) or len(find_columns([row["audio"], row["text"]])) == 2:  # Joined files repeat the header.
            continue
        fault = ""
        if any(cells[width:]):
            fault = f"{len(cells)} cells, not {width}; put text that holds {layout.delimiter!r} in double quotes"
        elif len(cells) <= max(columns["audio"], columns["text"]):
            fault = f"{len(cells)} cells, not {width}"
        row["text"] = row.pop("spoken", "") or row["text"]
        yield Row(number, row, fault)
