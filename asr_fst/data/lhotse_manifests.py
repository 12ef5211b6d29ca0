"""Reads lhotse's manifests: supervisions with their recordings, and cuts."""

import os
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from asr_fst.data.audio_paths import find_audio
from asr_fst.data.builder import Builder, as_id
from asr_fst.data.kaldi_dir import read_table
from asr_fst.data.manifests import (
    Recording,
    Supervision,
    parse_line,
    parse_recording,
    parse_supervision,
    read_manifest,
)
from asr_fst.data.skipped import Cause, EntryError
from asr_fst.io.ark_audio import ArkEntry
from asr_fst.textio import read_lines

_ROUNDING = 1e-3  # seconds; lhotse rounds the times of cuts to samples


def _add_recording(recording: Recording, path: Path, line: int, builder: Builder) -> None:
    if any(s.type in ("command", "url") and not ArkEntry.of_command(s.source) for s in recording.sources):
        builder.allow_command(recording.id, path, line)
    with builder.at_recording(path, line, recording.id):
        for source in recording.sources:
            if source.type == "file":
                source.source = os.path.realpath(find_audio(source.source, [Path(), *path.resolve().parents]))
            elif source.type not in ("command", "url"):
                message = f"the audio of {recording.id} is of the type {source.type!r}; save it as files"
                raise EntryError(Cause.UNREADABLE_AUDIO, message)
            elif entry := ArkEntry.of_command(source.source):
                find_audio(entry.path, [Path()])
        builder.add_recording(recording)


def read_supervisions(path: Path, builder: Builder) -> None:
    """Reads supervisions and the recordings beside them. In a data dir, `text` has the last word."""
    recordings = path.with_name(path.name.replace("supervisions", "recordings"))
    for line, recording in read_manifest(recordings, parse_recording):
        _add_recording(recording, recordings, line, builder)
    edited = path.with_name("text")
    texts = read_table(edited) if path.name.startswith("supervisions.") and edited.exists() else None
    supervisions = read_manifest(path, parse_supervision)
    for line, s in supervisions:
        with builder.at(path, line, s.id):
            text = s.text if texts is None else texts.get(s.id, (0, None))[1]
            builder.add_supervision(replace(s, id=as_id(s.id), text=text))
    known = {s.id for _, s in supervisions}
    for name, (line, _) in (texts or {}).items():
        with builder.at(edited, line, name):
            if name not in known:
                raise EntryError(Cause.MISSING_AUDIO, f"{name} is not in {path.name}")


def is_cut(values: dict[str, Any]) -> bool:
    return str(values.get("type")).endswith("Cut")


class _Cut(NamedTuple):
    """A stretch of one recording. The times of its supervisions count from the start of the recording."""

    id: str
    recording: Recording
    supervisions: list[Supervision]


def _parse_cut(values: dict[str, Any]) -> list[_Cut]:
    """A cut that was padded, or joined from others, is taken apart."""
    name = str(values["id"])
    if "tracks" in values:
        tracks = [track for track in values["tracks"] if track["type"] != "PaddingCut"]
        spans = sorted((track.get("offset", 0), track["cut"].get("duration", 0)) for track in tracks)
        if any(start + length > following + _ROUNDING for (start, length), (following, _) in pairwise(spans)):
            raise EntryError(Cause.UNREADABLE_AUDIO, f"{name} mixes recordings; store the mix, with save_audios")
        return [cut for track in tracks for cut in _parse_cut(track["cut"])]
    if not values.get("recording"):
        raise EntryError(Cause.MISSING_AUDIO, f"{name} has no recording, and features cannot stand in for it")
    recording = parse_recording(values["recording"])
    supervisions = []
    for given in values.get("supervisions", []):
        s = parse_supervision(given | {"recording_id": recording.id})
        s = replace(s, start=round(s.start + values["start"], 8))
        is_in_cut = set(np.ravel(s.channel)) <= set(np.ravel(values["channel"]))
        supervisions.append(s if is_in_cut else replace(s, channel=values["channel"]))
    return [_Cut(name, recording, supervisions)]


def read_cuts(path: Path, builder: Builder) -> None:
    """Each supervision is an utterance. One that reaches into several cuts counts once, and whole."""
    for line, text in read_lines(path):
        cuts = []
        with builder.at(path, line):
            cuts = parse_line(text, _parse_cut)
        for cut in cuts:
            if not cut.supervisions:
                builder.leave_out(cut.id, Cause.NO_TRANSCRIPT, f"{path}, line {line}: {cut.id} has no supervision")
                continue
            _add_recording(cut.recording, path, line, builder)
            for s in cut.supervisions:
                start, earlier = 0.0 if -_ROUNDING < s.start < 0 else s.start, builder.supervisions.get(as_id(s.id))
                if earlier and abs(earlier.start - start) < _ROUNDING:
                    start = earlier.start
                with builder.at(path, line, s.id):
                    builder.add_supervision(replace(s, id=as_id(s.id), start=start))
