"""Utterances as small MP3 clips for the page."""

import base64
import io
import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

import av
import numpy as np

from asr_fst.errors import InputError
from asr_fst.io.audio import read_audio_file
from asr_fst.textio import read_lines

MAX_SECONDS = 20
_RATE, _BITS_A_SECOND = 16000, 24000


def _items(manifest: Path, ids: Collection[str]) -> dict[str, dict[str, Any]]:
    items = (json.loads(line) for _, line in read_lines(manifest)) if manifest.exists() else ()
    return {item["id"]: item for item in items if item["id"] in ids}


def _samples(recording: dict[str, Any], segment: dict[str, Any]) -> np.ndarray:
    """The report runs no command and fetches nothing, so only plain files are read."""
    channels = np.ravel(segment.get("channel", 0)).tolist()
    source = next(source for source in recording["sources"] if channels[0] in source["channels"])
    if source["type"] != "file" or any(each["name"] != "Resample" for each in recording.get("transforms") or []):
        raise InputError("it is not a plain file")
    channel = source["channels"].index(channels[0]) if len(channels) == 1 else None
    start, position = round(segment["start"] * _RATE), 0
    end, kept = start + round(min(segment["duration"], MAX_SECONDS) * _RATE), []
    for block in read_audio_file(Path(source["source"]), _RATE, channel):
        if position + len(block) > start:
            kept.append(block[max(start - position, 0) : end - position])
        if (position := position + len(block)) >= end:
            break
    if not sum(map(len, kept)):
        raise InputError("its file is too short")
    return np.concatenate(kept)


def _mp3(samples: np.ndarray) -> bytes:
    file = io.BytesIO()
    with av.open(file, "w", "mp3") as container:
        stream = container.add_stream("mp3", _RATE, layout="mono", bit_rate=_BITS_A_SECOND)
        frame = av.AudioFrame.from_ndarray(samples.clip(-1, 1)[None], "fltp", "mono")
        frame.sample_rate = _RATE
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def players(data_dir: Path, names: Collection[str]) -> dict[str, str]:
    """The HTML of a player for each utterance, or of a note where its audio cannot be read."""
    segments = _items(data_dir / "supervisions.jsonl.gz", names)
    recordings = _items(data_dir / "recordings.jsonl.gz", {segment["recording_id"] for segment in segments.values()})

    def player(name: str) -> str:
        try:
            segment = segments[name]
            clip = base64.b64encode(_mp3(_samples(recordings[segment["recording_id"]], segment))).decode()
        except (InputError, OSError, KeyError):
            return "<i>No audio: it has moved, or is not a plain file.</i>"
        note = f"<i>The first {MAX_SECONDS} seconds.</i>" * (segment["duration"] > MAX_SECONDS)
        return f'<audio controls preload="none" src="data:audio/mpeg;base64,{clip}"></audio>{note}'

    return {name: player(name) for name in names}
