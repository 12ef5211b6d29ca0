"""Reads the audio of lhotse's recordings. lhotse joins sources and applies transforms; we decode."""

import sys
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
from lhotse.utils import compute_num_samples, fastcopy

from asr_fst.data.audio_sources import measure, open_source
from asr_fst.errors import InputError
from asr_fst.io.audio import resampled, runs
from asr_fst.io.audio_decoding import decode_file
from asr_fst.io.channels import mixed


def check_audio(recording: Recording) -> None:
    """Decodes all of a recording, and compares it with its manifest."""
    for source in recording.sources:
        with open_source(source.type, source.source) as file:
            rate, channels, samples = measure(file, source.source)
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
            file = stack.enter_context(open_source(source.type, source.source))
            # A transform may change the rate.
            rate = measure(file, source.source)[0] if recording.transforms else recording.sampling_rate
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
