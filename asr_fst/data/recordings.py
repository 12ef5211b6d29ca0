"""Describes and reads the audio of lhotse's recordings. lhotse joins sources and applies transforms; we decode."""

import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import soxr
from lhotse import AudioSource, Recording, SupervisionSegment
from lhotse.audio.utils import AudioLoadingError, DurationMismatchError, get_audio_duration_mismatch_tolerance
from lhotse.augmentation import Resample
from lhotse.serialization import open_best
from lhotse.utils import compute_num_samples, fastcopy

from asr_fst.errors import InputError
from asr_fst.io.ark_audio import ArkEntry
from asr_fst.io.audio import resampled, runs
from asr_fst.io.audio_decoding import decode_file
from asr_fst.io.channels import mixed


@contextmanager
def _opened(kind: str, source: str) -> Iterator[Any]:
    """What a command prints, or a URL or an archive holds, is kept in a temporary file."""
    entry = ArkEntry.of_command(source) if kind != "file" else None
    try:
        with open(source, "rb") if kind == "file" else tempfile.TemporaryFile() as file:
            if entry:
                entry.copy_to(file)
            elif kind == "command":
                done = subprocess.run(source, shell=True, stdin=subprocess.DEVNULL, stdout=file, stderr=subprocess.PIPE)
                if done.returncode:
                    message = done.stderr.decode(errors="replace").strip()[-200:]
                    raise InputError(f"this command failed: {message}", source)
            elif kind != "file":
                with open_best(source, "rb") as remote:
                    shutil.copyfileobj(remote, file)
            yield file
    except OSError as error:
        raise InputError(error.strerror or str(error), entry.path if entry else source) from None


def _measured(file: Any, source: str) -> tuple[int, int, int]:
    """The rate, the channels and the samples. If the first two change on the way, the highest count."""
    parts = [(rate, count, sum(map(len, run))) for rate, count, run in runs(decode_file(file, source, True), source)]
    rates, counts, _ = zip((1, 1, 0), *parts, strict=True)
    top = max(rates)
    file.seek(0)
    if (head := file.read(44))[28:36] == b"OpusHead":  # lhotse reads Opus at the rate it was made from, not 48 kHz.
        top = next((r for r in (8000, 12000, 16000, 24000) if 0 < int.from_bytes(head[40:], "little") <= r), top)
    return top, max(counts), sum(round(length * top / rate) for rate, _, length in parts)


def describe(name: str, kind: str, source: str) -> Recording:
    """The recording in a file, or that a command prints. It is decoded, since a header's length may be wrong."""
    with _opened(kind, source) as file:
        rate, channels, samples = _measured(file, source)
    if not samples:
        raise InputError(f"{source} has no samples")
    return Recording(name, [AudioSource(kind, list(range(channels)), source)], rate, samples, samples / rate)


def check_audio(recording: Recording) -> None:
    """Decodes all of a recording, and compares it with its manifest."""
    for source in recording.sources:
        with _opened(source.type, source.source) as file:
            rate, channels, samples = _measured(file, source.source)
        found, stated = samples / rate, recording.duration
        for transform in reversed(recording.transforms or []):
            _, stated = transform.reverse_timestamps(0, stated, recording.sampling_rate)
        if abs(found - stated) > get_audio_duration_mismatch_tolerance() or channels != len(source.channels):
            cause = f"{channels} channel(s) of {found:.2f} s, not {len(source.channels)} of {stated:.2f} s"
            raise InputError(f"this differs from the manifest of {recording.id}: it has {cause}", source.source)


@dataclass
class _OpenSource(AudioSource):
    """Reads stretches of a file at `rate`, holding only the last. To go back is to decode it again."""

    file: Any = None
    rate: int = 0
    start: int = sys.maxsize  # the first sample that is held

    def _blocks(self) -> Iterator[np.ndarray]:
        for rate, channels, run in runs(decode_file(self.file, self.source, True), self.source):
            if channels != len(self.channels):
                run = (np.tile(block[:, None], len(self.channels)) for block in mixed(run, rate, channels))
            yield from resampled(run, rate, self.rate)

    def load_audio(self, offset: float = 0.0, duration: float | None = None, **_: Any) -> np.ndarray:
        start = compute_num_samples(offset, self.rate)
        count = None if duration is None else compute_num_samples(duration, self.rate)
        if start < self.start:
            self.start, self.blocks, self.held = 0, self._blocks(), np.empty((0, len(self.channels)), np.float32)
        kept, end = [self.held[start - self.start :]], self.start + len(self.held)
        while (count is None or end < start + count) and (block := next(self.blocks, None)) is not None:
            if end + len(block) > start:
                kept.append(block[max(start - end, 0) :])
            end += len(block)
        self.start, self.held = min(start, end), np.concatenate(kept)
        return self.held[:count].T


class _Soxr(Resample):
    """lhotse's own resampler needs torchaudio or SciPy."""

    def __call__(self, samples: np.ndarray, *_: Any) -> np.ndarray:
        return np.transpose(soxr.resample(samples.T, self.source_sampling_rate, self.target_sampling_rate))


@contextmanager
def _open_recording(recording: Recording, channels: set[int]) -> Iterator[Recording]:
    """The same recording, with those sources open that hold any of `channels`."""
    with ExitStack() as stack:
        sources = []
        for source in (source for source in recording.sources if channels.intersection(source.channels)):
            file = stack.enter_context(_opened(source.type, source.source))
            # A transform may change the rate.
            rate = _measured(file, source.source)[0] if recording.transforms else recording.sampling_rate
            sources.append(_OpenSource(**vars(source), file=file, rate=rate))
        transforms = [_Soxr(**vars(t)) if isinstance(t, Resample) else t for t in recording.transforms or []]
        yield fastcopy(recording, sources=sources, transforms=transforms)


def _load(recording: Recording, segment: SupervisionSegment) -> np.ndarray:
    try:
        return recording.load_audio(segment.channel, segment.start, segment.duration)
    except (AudioLoadingError, DurationMismatchError):
        raise InputError("its length is not that of its manifest; make the data dir again") from None
    except (AssertionError, ValueError, RuntimeError, OSError, ImportError) as error:
        raise InputError(str(error).strip().partition("\n")[0]) from None  # lhotse adds lines of its own.


def read_segments(
    recordings: Iterable[Recording], segments: Iterable[SupervisionSegment]
) -> Iterator[tuple[SupervisionSegment, np.ndarray, int]]:
    """Each segment with its samples (channels x samples) and their rate.

    The segments of a recording come together and in order of time, so that it is decoded once.
    """
    by_id, groups = {recording.id: recording for recording in recordings}, defaultdict(list)
    for segment in segments:
        groups[segment.recording_id].append(segment)
    for name, group in groups.items():
        *others, last = sorted(group, key=lambda s: s.start)
        segment, rate = group[0], by_id[name].sampling_rate
        try:
            with _open_recording(by_id[name], {int(c) for s in group for c in np.ravel(s.channel)}) as recording:
                for segment in others:
                    yield segment, _load(recording, segment), rate
                samples = _load(recording, segment := last)
        except InputError as error:
            raise InputError(f"the audio of {segment.id} cannot be read: {error}") from None
        del recording  # It holds a second copy of what may be hours of audio.
        yield last, samples, rate
