"""Reads a Kaldi data dir: wav.scp, text, and optionally segments, utt2spk and reco2file_and_channel."""

import logging
import re
from pathlib import Path

from asr_fst.data.builder import Builder, find_audio
from asr_fst.errors import InputError
from asr_fst.lang.reserved import some
from asr_fst.textio import read_lines, split_fields

log = logging.getLogger(__name__)

Table = dict[str, tuple[int, str]]
_SIDES = {"A": 0, "B": 1, "1": 0, "2": 1}


def read_table(path: Path) -> Table:
    """For the first field of each line, its line number and the rest of the line."""
    table: Table = {}
    for number, line in read_lines(path):
        key, *rest = re.split(r"[ \t]+", line, maxsplit=1)
        value = "".join(rest)
        first, earlier = table.setdefault(key, (number, value))
        if first != number and split_fields(earlier) != split_fields(value):
            raise InputError(f"{key} is also on line {first}, with different content", path, number)
    return table


def _segment(name: str, value: str) -> tuple[str, float, float | None, int | None]:
    """Recording, start, end and channel. An end of -1 is the end of the recording."""
    try:
        recording, start, end, *more = split_fields(value)
        channel = int(" ".join(more)) if more else None
        return recording, float(start), None if float(end) == -1 else float(end), channel
    except ValueError:
        raise InputError(f"expected a recording, a start and an end after {name}, found {value[:80]!r}") from None


def _add_recordings(folder: Path, wanted: set[str], builder: Builder) -> Table:
    path = folder / "wav.scp"
    # Kaldi's paths start from the recipe's folder, which is the working directory or one above the data dir.
    roots = [Path(), folder, *folder.resolve().parents]
    entries = read_table(path)
    for name, (line, value) in entries.items():
        if name not in wanted:
            continue
        if is_command := value.endswith("|"):
            builder.allow_command(name, path, line)
        with builder.at(path, line):
            if is_command:
                builder.add_command(name, value[:-1])
            elif not value:
                raise InputError(f"{name} has no audio file")
            else:
                builder.add_file(name, find_audio(re.sub(r"""^(["'])(.*)\1$""", r"\2", value), roots))
    return entries


def _channels(path: Path, builder: Builder) -> dict[str, int]:
    """The channel of each recording that has several. Audio with one is its side already, picked by a command, say."""
    channels = {}
    for name, (line, value) in read_table(path).items() if path.exists() else ():
        if name in builder.recordings and builder.recordings[name].num_channels > 1:
            recording = builder.recordings.pop(name)  # If its line is bad, it stays out.
            with builder.at(path, line):
                if len(fields := split_fields(value)) != 2 or fields[1].upper() not in _SIDES:
                    raise InputError(f"expected a file and A, B, 1 or 2 after {name}, found {value[:80]!r}")
                channels[name] = _SIDES[fields[1].upper()]
                builder.add_recording(recording)
    return channels


def _complete_texts(folder: Path, index: Path, entries: Table, builder: Builder) -> dict[str, tuple[str, str]]:
    """The transcript and speaker of each utterance that all the files know."""
    texts = read_table(folder / "text")
    speakers = read_table(folder / "utt2spk") if (folder / "utt2spk").exists() else None
    complete = {}
    for name, (line, text) in texts.items():
        with builder.at(folder / "text", line):
            if name not in entries:
                raise InputError(f"{name} is not in {index.name}")
            speaker = name if speakers is None else speakers.get(name, (0, ""))[1]
            if not speaker:
                raise InputError(f"{name} has no speaker in utt2spk")
            complete[name] = text, speaker
    if untranscribed := [name for name in entries if name not in texts]:
        log.warning("%s has no line for %s; left out", folder / "text", some(untranscribed))
    return complete


def read_kaldi_dir(folder: Path, builder: Builder) -> None:
    index = folder / ("segments" if (folder / "segments").exists() else "wav.scp")
    entries = read_table(index)
    texts = _complete_texts(folder, index, entries, builder)
    segments = {}
    for name in texts:
        line, value = entries[name]
        with builder.at(index, line):
            segments[name] = _segment(name, value) if index.name == "segments" else (name, 0.0, None, None)
    listed = _add_recordings(folder, {recording for recording, *_ in segments.values()}, builder)
    channels = _channels(folder / "reco2file_and_channel", builder)
    for name, (recording, start, end, channel) in segments.items():
        channel = channels.get(recording) if channel is None else channel
        with builder.at(index, entries[name][0]):
            if recording not in listed:
                raise InputError(f"{name} lies in {recording}, which is not in wav.scp")
            if recording in builder.recordings:
                builder.add_utterance(name, *texts[name], recording, start, end, channel)
