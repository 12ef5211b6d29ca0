"""Makes utterances from rows of named values, as tables and JSON lines have them."""

import logging
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from asr_fst.data.audio_paths import AudioNear
from asr_fst.data.builder import Builder, as_id
from asr_fst.data.manifests import Recording
from asr_fst.data.skipped import Cause, EntryError
from asr_fst.jobs.progress import progress
from asr_fst.lang.reserved import some

log = logging.getLogger(__name__)

# The names that a column may have, best first, in lower case and without separators.
_NAMES = {
    "audio": "audio path wav file filename filepath audiopath audiofile audiofilepath wavpath wavfile wavfilename",
    "text": "text transcript transcription sentence words wrd normalizedtext",
    "id": "id uttid utteranceid utt",
    "speaker": "speaker speakerid spk spkid clientid",
    "channel": "channel",
}
_TIMES = {"start": "start begin onset offset", "end": "end stop", "duration": "duration dur"}
_UNITS = {"": "s sec secs second seconds", "_ms": "ms msec millis milliseconds", "_samples": "sample samples"}
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()} | {
    f"{name}{time}{word}": role + unit
    for role, names in _TIMES.items()
    for name in names.split()
    for time in ("", "time")
    for unit, words in _UNITS.items()
    for word in words.split() + [f"in{word}" for word in words.split()] + [""] * (not unit)
}
_RANKS = {name: rank for rank, name in enumerate(_ROLES)}
_CHANNELS = {"a": 0, "b": 1, "l": 0, "r": 1, "left": 0, "right": 1}
_ROUNDING = 0.1  # seconds by which a stated length of a file may be off


class Row(NamedTuple):
    """`cells` has a value for some roles. A `fault` is why the line could not be read."""

    line: int
    cells: dict[str, str]
    fault: str = ""


def find_columns(header: Sequence[str]) -> dict[str, int]:
    """The column of each role that a header names. The role of a time ends in its unit, unless that is seconds."""
    names = [re.sub(r"[\W_]", "", cell.lower()) for cell in header]
    if any(name.startswith("onset") for name in names):  # Beside an onset, an offset is the end.
        names = [name.replace("offset", "stop") for name in names]
    known = sorted(_ROLES.keys() & names, key=_RANKS.__getitem__, reverse=True)
    return {_ROLES[name]: names.index(name) for name in known}


def _seconds(cells: dict[str, str], role: str, audio: Recording) -> float | None:
    for unit, in_a_second in zip(_UNITS, (1, 1000, audio.sampling_rate), strict=True):
        if cell := cells.get(role + unit):
            try:
                parts = cell.replace(",", ".").rsplit(":", 2)  # perhaps H:MM:SS
                return sum(float(part) * 60.0**place for place, part in enumerate(reversed(parts))) / in_a_second
            except ValueError:
                raise EntryError(Cause.TIMES, f"expected a time in seconds, found {cell[:40]!r}") from None
    return None


def _span(cells: dict[str, str], audio: Recording) -> tuple[float, float | None]:
    """The start and the end. With no start, a duration mostly just states the file's length, in whatever unit."""
    start, end = _seconds(cells, "start", audio), _seconds(cells, "end", audio)
    if start is None and end is not None:
        raise EntryError(Cause.TIMES, "the row has an end time but no start")
    if end is not None or (duration := _seconds(cells, "duration", audio)) is None:
        return start or 0.0, end
    if start is not None:
        return start, start + duration
    lengths = (duration, duration / 1000, duration / audio.sampling_rate)
    is_whole = not duration or (cells.get("duration", "").isdigit() and abs(duration - audio.duration) < 1)
    is_whole |= any(abs(length - audio.duration) <= _ROUNDING for length in lengths)
    return 0.0, None if is_whole else duration


def _channel(cell: str) -> int | None:
    if number := re.fullmatch(r"(\d{1,4})(\.0)?", cell):  # A column with empty cells is often saved as decimals.
        return int(number[1])
    if cell and cell.lower() not in _CHANNELS:
        message = f"expected a channel (a number from 0, A, B, left or right), found {cell[:40]!r}"
        raise EntryError(Cause.CHANNEL, message)
    return _CHANNELS.get(cell.lower())


def _has_start(cells: dict[str, str]) -> bool:
    return any(f"start{unit}" in cells for unit in _UNITS)


def _add_row(cells: dict[str, str], near: AudioNear, builder: Builder) -> str:
    """Returns the utterance's id."""
    if not (name := cells.get("audio", "").replace("\\", "/")):
        raise EntryError(Cause.MISSING_AUDIO, "the row names no audio file")
    if "text" not in cells:
        raise EntryError(Cause.NO_TRANSCRIPT, f"{name} has no transcript")
    path = near.find(name)
    stem = os.path.splitext(name)[0] if name.endswith(path.name) else name
    utterance = recording = as_id(stem.replace("/", "-")).lstrip(".-") or "_"
    builder.add_file(recording, path)
    audio = builder.recordings[recording]
    (start, end), channel = _span(cells, audio), _channel(cells.get("channel", ""))
    if channel is not None and audio.num_channels > 1:
        utterance += f"-ch{channel}"
    if _has_start(cells):
        utterance += f"-{start * 1000:08.0f}"
    utterance = as_id(cells.get("id", "")) or utterance
    builder.add_utterance(utterance, cells["text"], cells.get("speaker"), recording, start, end, channel)
    return utterance


def add_rows(rows: Iterable[Row], path: Path, builder: Builder) -> None:
    """`path` is the file that the rows are from."""
    near, cut, shared = AudioNear(path.parent), [], []
    texts: dict[tuple[str, str], str] = {}  # of the rows with no start, by recording and channel
    for line, cells, fault in progress(list(rows), f"reading {path.name}"):
        with builder.at(path, line, cells.get("id") or cells.get("audio")):
            if fault:
                raise EntryError(Cause.MALFORMED, fault)
            added = builder.supervisions[_add_row(cells, near, builder)]
            if not _has_start(cells):
                if added.duration < builder.recordings[added.recording_id].duration - _ROUNDING:
                    cut.append(added.id)
                if texts.setdefault((added.recording_id, str(added.channel)), added.text or "") != added.text:
                    shared.append(added.id)
    if cut:
        log.warning("%s: the duration is less than the file's, so only its start is used, for %s", path, some(cut))
    if shared:
        message = "%s: other rows give other words for the audio of %s; if they are parts of it, add a column `start`"
        log.warning(message, path, some(shared))
