"""Reads a CSV or TSV file of audio paths and transcripts."""

import csv
import io
import os
import re
from collections.abc import Iterator
from pathlib import Path

from asr_fst.data.builder import Builder, as_id, find_audio
from asr_fst.errors import InputError
from asr_fst.io.audio_files import AUDIO_SUFFIXES
from asr_fst.textio import read_text

# The names that a column may have, best first, in lower case and without separators.
_NAMES = {
    "audio": "audio path wav file filename filepath audiopath audiofile audiofilepath wavpath wavfile wavfilename",
    "text": "text transcript transcription sentence words wrd",
    "id": "id uttid utteranceid utt",
    "speaker": "speaker speakerid spk spkid clientid",
    "start": "start starttime begin",
    "end": "end endtime stop",
    "channel": "channel",
}
_CHANNELS = {"a": 0, "b": 1, "l": 0, "r": 1, "left": 0, "right": 1}
_DELIMITERS = "\t,;|"
Columns = dict[str, int]


def _columns(cells: list[str]) -> Columns:
    """The column of each role that a header names."""
    names = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
    return {role: names.index(name) for role, known in _NAMES.items() for name in known.split()[::-1] if name in names}


def _layout(lines: list[str], path: Path) -> tuple[int, str, Columns, int]:
    """Lines before the data, the delimiter, the columns, and how many cells a row may have."""
    for index, line in enumerate(lines[:50]):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
            if {"audio", "text"} <= (columns := _columns(cells)).keys():
                return index + 1, delimiter, columns, len(cells)
            if len(cells) == 2 and cells[0].strip().lower().endswith(AUDIO_SUFFIXES):
                return index, delimiter, {"audio": 0, "text": 1}, 2
    raise InputError("found no header with columns named audio and text (others are optional)", path)


def _rows(lines: list[str], skipped: int, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    """The cells of each row, with the number of its first line."""
    if delimiter in "\t|":
        # In such files a quotation mark is mostly just text, and need not be closed.
        for number, line in enumerate(lines[skipped:], skipped + 1):
            cells = [cell.strip() for cell in line.split(delimiter)]
            yield number, [c[1:-1].replace('""', '"') if re.fullmatch(r'"([^"]|"")*"', c) else c for c in cells]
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


def _seconds(cell: str) -> float | None:
    try:
        return float(cell.replace(",", ".")) if cell else None
    except ValueError:
        raise InputError(f"expected a time in seconds, found {cell[:40]!r}") from None


def _channel(cell: str) -> int | None:
    if number := re.fullmatch(r"(\d{1,4})(\.0)?", cell):  # A column with empty cells is often saved as decimals.
        return int(number[1])
    if cell and cell.lower() not in _CHANNELS:
        raise InputError(f"expected a channel (a number from 0, A, B, left or right), found {cell[:40]!r}")
    return _CHANNELS.get(cell.lower())


def _add_row(row: dict[str, str], folder: Path, builder: Builder) -> None:
    if not row["audio"]:
        raise InputError("the row names no audio file")
    name = row["audio"].replace("\\", "/")
    recording = as_id(os.path.splitext(name)[0].replace("/", "-")).lstrip(".-") or "_"
    builder.add_file(recording, find_audio(name, [folder, folder / "clips", Path()]))
    start, end = _seconds(row.get("start", "")), _seconds(row.get("end", ""))
    if start is None and end is not None:
        raise InputError("the row has an end time but no start")
    start, channel = start or 0.0, _channel(row.get("channel", ""))
    utterance = recording
    if channel is not None and builder.recordings[recording].num_channels > 1:
        utterance += f"-ch{channel}"
    if "start" in row:
        utterance += f"-{start * 1000:08.0f}"
    utterance = as_id(row.get("id", "")) or utterance
    builder.add_utterance(utterance, row["text"], row.get("speaker"), recording, start, end, channel)


def read_table_file(path: Path, builder: Builder) -> None:
    """Without a header there are two columns, audio and text. Paths start from the file's folder."""
    lines = read_text(path).split("\n")
    skipped, delimiter, columns, width = _layout(lines, path)
    for number, cells in _rows(lines, skipped, delimiter, path):
        if not any(cells) or _columns(cells) == columns:
            continue
        with builder.at(path, number):
            if any(cells[width:]):
                raise InputError(f"{len(cells)} cells, not {width}; put text that holds {delimiter!r} in double quotes")
            if len(cells) <= max(columns["audio"], columns["text"]):
                raise InputError(f"{len(cells)} cells, not {width}")
            cells += [""] * (width - len(cells))
            _add_row({role: cells[index] for role, index in columns.items()}, path.parent, builder)
