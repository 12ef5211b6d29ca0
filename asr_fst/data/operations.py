"""Checks, cuts and joins data dirs."""

from collections.abc import Sequence
from pathlib import Path

from lhotse import combine, validate_recordings_and_supervisions

from asr_fst.data.corpus import shuffled
from asr_fst.data.datadir import DataDir
from asr_fst.data.recordings import check_audio
from asr_fst.errors import InputError
from asr_fst.jobs.progress import progress
from asr_fst.jobs.shards import select_shard
from asr_fst.lang.reserved import some
from asr_fst.textio import read_fields


def validate(data: DataDir, source: Path, read_audio: bool) -> None:
    """Runs lhotse's checks, and perhaps decodes all the audio."""
    try:
        validate_recordings_and_supervisions(data.recordings, data.supervisions)
    except AssertionError as error:
        raise InputError(" ".join(str(error).split())[:600], source) from None
    for recording in progress(data.recordings, "reading audio", "recordings") if read_audio else ():
        check_audio(recording)


def listed(data: DataDir, path: Path, speakers: bool) -> DataDir:
    """The utterances, or the speakers, whose ids start the lines of a file."""
    wanted = {fields[0] for _, fields in read_fields(path)}
    keys = data.speakers if speakers else {s.id: s.id for s in data.supervisions}
    if absent := sorted(wanted - set(keys.values())):
        raise InputError(f"the data has no {'speaker' if speakers else 'utterance'} {some(absent)}", path)
    return data.filter(lambda s: keys[s.id] in wanted)


def pick(data: DataDir, count: int, how: str) -> DataDir:
    """`count` utterances: spread evenly, or the first, last, shortest or a random few."""
    if count > len(data):
        raise InputError(f"cannot take {count:,} utterances of {len(data):,}")
    if how in ("first", "last"):
        return DataDir.of(data.recordings, data.supervisions.subset(**{how: count}))
    if how == "spread":
        return data.spread(count)
    by_length = [s.id for s in sorted(data.supervisions, key=lambda s: s.duration)]
    kept = set((by_length if how == "shortest" else shuffled(set(by_length)))[:count])
    return data.filter(lambda s: s.id in kept)


def split(data: DataDir, count: int, by_speaker: bool) -> list[DataDir]:
    """`count` parts of nearly as many utterances, or speakers, each."""
    speakers = data.speakers
    available = sorted(set(speakers.values())) if by_speaker else speakers
    if count > len(available):
        raise InputError(f"cannot make {count} parts of {len(available)} {'speakers' if by_speaker else 'utterances'}")
    if not by_speaker:
        return [DataDir.of(data.recordings, part) for part in data.supervisions.split(count)]
    groups = [set(select_shard(available, f"{index + 1}/{count}")) for index in range(count)]
    return [DataDir.of(data.recordings, (s for s in data.supervisions if speakers[s.id] in group)) for group in groups]


def join(parts: Sequence[DataDir]) -> DataDir:
    """All utterances of the parts. An id may be in several only if it means the same in each."""
    joined = []
    for items in (combine([p.recordings for p in parts]), combine([p.supervisions for p in parts])):
        by_id: dict = {}
        for item in items:
            if by_id.setdefault(item.id, item) != item:
                raise InputError(f"{item.id} is in two of the data dirs, with different content")
        joined.append(by_id.values())
    return DataDir.of(*joined)
