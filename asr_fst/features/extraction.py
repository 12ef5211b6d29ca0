"""Computes the features of a data dir."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from lhotse import SupervisionSegment

from asr_fst.data.recordings import read_segments
from asr_fst.data.shard import load_shard
from asr_fst.errors import InputError
from asr_fst.features.fbank import Fbank
from asr_fst.features.feature_dir import write_features
from asr_fst.features.frozen import Frontend
from asr_fst.features.utterances import Utterance
from asr_fst.jobs.progress import progress
from asr_fst.textio import split_fields


def read_utterances(data_dir: Path, shard: str | None = None) -> Iterator[tuple[SupervisionSegment, np.ndarray, int]]:
    """Each utterance of a data dir, with its samples (channels x samples) and their rate, recording by recording."""
    data = load_shard(data_dir, shard)
    segments = list(data.supervisions)
    for _, utterance in zip(progress(segments, "reading audio"), read_segments(data.recordings, segments), strict=True):
        yield utterance


def compute_fbank(
    data_dir: Path, out: Path, speeds: Sequence[float] = (), shard: str | None = None, frontend: Frontend | None = None
) -> None:
    """Writes a feature folder with each utterance at its own speed, and at each of `speeds`."""
    if not all(0.5 <= speed <= 2 for speed in speeds):
        raise InputError("a speed must be from 0.5 to 2")
    frontend = frontend or Fbank()

    def utterances() -> Iterator[Utterance]:
        for segment, samples, rate in read_utterances(data_dir, shard):
            words = tuple(split_fields(segment.text or ""))
            for speed in sorted({1.0, *speeds}):
                frames = frontend.compute(samples, rate * speed).astype(np.float16)
                yield Utterance(segment.id, segment.speaker or segment.id, words, speed, frames)

    write_features(out, frontend, utterances(), data_dir)
