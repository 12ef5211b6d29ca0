"""Checks, cuts and joins data dirs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from asr_fst.data.builder import MAX_OVERSHOOT
from asr_fst.data.corpus import shuffled
from asr_fst.data.datadir import DataDir
from asr_fst.errors import InputError
from asr_fst.jobs.progress import progress
from asr_fst.jobs.shards import select_shard
from asr_fst.lang.reserved import some
from asr_fst.textio import read_fields


def validate(data: DataDir, source: Path, read_audio: bool) -> None:
    """Checks what reading has not: each recording's own numbers, and perhaps all its audio."""
    for r in data.audio.values():
        if abs(r.num_samples - r.duration * r.sampling_rate) > MAX_OVERSHOOT * r.sampling_rate or r.sampling_rate <= 0:
            cause = f"{r.id} has {r.num_samples} samples at {r.sampling_rate} Hz, but a duration of {r.duration} s"
            raise InputError(cause, source)
    if read_audio:
        from asr_fst.data.recordings import check_audio

        for recording in progress(data.recordings, "reading audio", "recordings"):
            check_audio(recording)


def listed(data: DataDir, path: Path, speakers: bool) -> DataDir:
    """The utterances, or the speakers, whose ids start the lines of a file."""
    wanted = {fields[0] for _, fields in read_fields(path)}
    keys = data.speakers if speakers else {s.id: s.id for s in data.segments}
    if absent := sorted(wanted - set(keys.values())):
        raise InputError(f"the data has no {'speaker' if speakers else 'utterance'} {some(absent)}", path)
    return data.filter(lambda s: keys[s.id] in wanted)


def pick(data: DataDir, count: int, how: str) -> DataDir:
    """`count` utterances: spread evenly, or the first, last, shortest or a random few."""
    if count > len(data):
        raise InputError(f"cannot take {count:,} utterances of {len(data):,}")
    if how in ("first", "last"):
        return DataDir.of(data.audio.values(), data.segments[:count] if how == "first" else data.segments[-count:])
    if how == "spread":
        return data.spread(count)
    by_length = [s.id for s in sorted(data.segments, key=lambda s: s.duration)]
    kept = set((by_length if how == "shortest" else shuffled(set(by_length)))[:count])
    return data.filter(lambda s: s.id in kept)


def split(data: DataDir, count: int, by_speaker: bool) -> list[DataDir]:
    """`count` parts of nearly as many utterances, or speakers, each."""
    speakers = data.speakers
    available = sorted(set(speakers.values())) if by_speaker else speakers
    if count > len(available):
        raise InputError(f"cannot make {count} parts of {len(available)} {'speakers' if by_speaker else 'utterances'}")
    if not by_speaker:
        return [
            DataDir.of(data.audio.values(), data.segments[part[0] : part[-1] + 1])
            for part in np.array_split(range(len(data)), count)
        ]
    groups = [set(select_shard(available, f"{index + 1}/{count}")) for index in range(count)]
    return [DataDir.of(data.audio.values(), (s for s in data.segments if speakers[s.id] in group)) for group in groups]


def join(parts: Sequence[DataDir]) -> DataDir:
    """All utterances of the parts. An id may be in several only if it means the same in each."""
    joined = []
    for items in ([r for p in parts for r in p.audio.values()], [s for p in parts for s in p.segments]):
        by_id: dict = {}
        for item in items:
            if by_id.setdefault(item.id, item) != item:
                raise InputError(f"{item.id} is in two of the data dirs, with different content")
        joined.append(by_id.values())
    return DataDir.of(*joined)
