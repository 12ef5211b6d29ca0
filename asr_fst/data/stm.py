"""Reads NIST's STM files, whose lines are `file channel speaker start end [<labels>] word ...`."""

import re
from collections.abc import Iterator
from pathlib import Path

from asr_fst.data.audio_paths import AudioNear, without_suffix
from asr_fst.data.builder import Builder
from asr_fst.data.nist_names import NistName, channel_number
from asr_fst.data.skipped import Cause, EntryError
from asr_fst.errors import InputError
from asr_fst.textio import read_fields, split_fields

_ALTERNATIVES = re.compile(r"\{([^{}/]*)/[^{}]*\}")
_MAX_NESTING = 10


def stm_lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The fields of each line that is no comment, with its number."""
    return ((number, fields) for number, fields in read_fields(path) if not fields[0].startswith(";;"))


def _spoken(words: list[str], file: str) -> str:
    """The first of `{ alternatives / like / these }`, and `(optional)` words without their brackets.

    TED-LIUM also numbers pronunciations, as in `the(2)`, and may end a line with its id in brackets.
    """
    text = " ".join(words[:-1] if words and words[-1].startswith(f"({file}-") else words)
    for _ in range(_MAX_NESTING):
        text = _ALTERNATIVES.sub(lambda match: " ".join(w for w in split_fields(match[1]) if w != "@"), text)
    if {"{", "}"} & set(words := split_fields(text)):
        raise InputError("these alternatives are not of the form { one / other }")
    return " ".join(re.sub(r"^\((.+)\)$|^(.+)\(\d\)$", r"\1\2", word) for word in words)


def _add_line(fields: list[str], near: AudioNear, builder: Builder) -> None:
    try:
        file, label, speaker, first, last, *words = fields
        start, end = float(first), float(last)
    except ValueError:
        message = f"expected a file, a channel, a speaker, a start and an end, found {' '.join(fields)[:80]!r}"
        raise InputError(message) from None
    if words and words[0].startswith("<") and words[0].endswith(">"):
        del words[0]
    is_gap = not words and speaker.lower() in ("inter_segment_gap", "excluded_region")
    if is_gap or any(word.lower() == "ignore_time_segment_in_scoring" for word in words):
        return
    recording, channel = without_suffix(file).replace("/", "-"), None
    if recording not in builder.recordings:
        builder.add_file(recording, near.find(file))
    if builder.recordings[recording].num_channels > 1 and (channel := channel_number(label)) is None:
        raise EntryError(Cause.CHANNEL, f"expected a channel (A, B, or a number from 1), found {label[:40]!r}")
    name, custom = f"{recording}-{label}-{start * 1000:08.0f}-{speaker}", NistName(file, label).as_custom()
    builder.add_utterance(name, _spoken(words, file), speaker, recording, start, end, channel, custom)


def read_stm_files(paths: list[Path], builder: Builder) -> None:
    """Reads files that lie in one folder. Audio with one channel is its side already, whatever that is called."""
    near = AudioNear(paths[0].parent)
    for path in paths:
        for line, fields in stm_lines(path):
            with builder.at(path, line):
                _add_line(fields, near, builder)
