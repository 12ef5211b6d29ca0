"""Reads a Kaldi data dir: wav.scp, text, and optionally segments, utt2spk and reco2file_and_channel."""

import re
from pathlib import Path

from asr_fst.data.audio_paths import existing_file, find_audio
from asr_fst.data.builder import Builder
from asr_fst.data.nist_names import NistName, channel_number
from asr_fst.data.skipped import Cause, EntryError
from asr_fst.errors import InputError
from asr_fst.textio import read_lines, split_fields

Table = dict[str, tuple[int, str]]
_SIDES = ("A", "B", "1", "2")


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
        with builder.at_recording(path, line, name):
            file = re.sub(r"""^(["'])(.*)\1$""", r"\2", value)
            if is_command:
                builder.add_command(name, value[:-1])
            elif not value:
                raise EntryError(Cause.MISSING_AUDIO, f"{name} has no audio file")
            elif (in_ark := re.fullmatch(r"(.+):([0-9]{1,15})", file)) and not existing_file(file, roots):
                builder.add_ark_entry(name, find_audio(in_ark[1], roots), int(in_ark[2]))
            else:
                builder.add_file(name, find_audio(file, roots))
    return entries


def _sides(path: Path, builder: Builder) -> dict[str, tuple[int | None, dict[str, str]]]:
    """The channel of each recording, and its NIST name. Audio with one channel is its side already."""
    sides = {}
    for name, (line, value) in read_table(path).items() if path.exists() else ():
        fields = split_fields(value)
        has_several = name in builder.recordings and builder.recordings[name].num_channels > 1
        with builder.at_recording(path, line, name):
            if has_several and (len(fields) != 2 or fields[1].upper() not in _SIDES):
                raise EntryError(Cause.CHANNEL, f"expected a file and A, B, 1 or 2 after {name}, found {value[:80]!r}")
            if len(fields) == 2:
                sides[name] = channel_number(fields[1]) if has_several else None, NistName(*fields).as_custom()
    return sides


def _complete_texts(folder: Path, index: Path, entries: Table, builder: Builder) -> dict[str, tuple[str, str]]:
    """The transcript and speaker of each utterance that all the files know."""
    texts = read_table(folder / "text")
    speakers = read_table(folder / "utt2spk") if (folder / "utt2spk").exists() else None
    complete = {}
    for name, (line, text) in texts.items():
        with builder.at(folder / "text", line, name):
            if name not in entries:
                raise EntryError(Cause.MISSING_AUDIO, f"{name} is not in {index.name}")
            speaker = name if speakers is None else speakers.get(name, (0, ""))[1]
            if not speaker:
                raise InputError(f"{name} has no speaker in utt2spk")
            complete[name] = text, speaker
    for name in (name for name in entries if name not in texts):
        builder.leave_out(name, Cause.NO_TRANSCRIPT, f"{folder / 'text'} has no line for {name}")
    return complete


def read_kaldi_dir(folder: Path, builder: Builder) -> None:
    index = folder / ("segments" if (folder / "segments").exists() else "wav.scp")
    entries = read_table(index)
    texts = _complete_texts(folder, index, entries, builder)
    segments = {}
    for name in texts:
        line, value = entries[name]
        with builder.at(index, line, name):
            segments[name] = _segment(name, value) if index.name == "segments" else (name, 0.0, None, None)
    listed = _add_recordings(folder, {recording for recording, *_ in segments.values()}, builder)
    sides = _sides(folder / "reco2file_and_channel", builder)
    for name, (recording, start, end, channel) in segments.items():
        side, custom = sides.get(recording, (None, None))
        with builder.at(index, entries[name][0], name):
            if recording not in listed:
                raise EntryError(Cause.MISSING_AUDIO, f"{name} lies in {recording}, which is not in wav.scp")
            builder.add_utterance(
                name, *texts[name], recording, start, end, side if channel is None else channel, custom
            )
