"""Reads audio a block at a time, as one channel at a model's rate."""

import signal
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import soxr

from asr_fst.errors import InputError
from asr_fst.io.audio_decoding import Block, decode_file, decode_stream
from asr_fst.io.channels import mixed

RATES = (1000, 768_000)
MAX_CHANNELS = 256
_STDIN = "standard input"
_PIPE_SECONDS = 5.0  # more audio than a full pipe holds


def to_mono(samples: np.ndarray, rate: float, wanted: int) -> np.ndarray:
    """Samples, or channels x samples, as one channel at the wanted rate."""
    rows = np.atleast_2d(samples)
    if len(rows) > MAX_CHANNELS:
        raise InputError(f"the array has the shape {rows.shape}; it must be samples, or channels x samples")
    mono = np.concatenate([np.empty(0, np.float32), *mixed([rows.T], rate, len(rows))], dtype=np.float32)
    return mono if rate == wanted else soxr.resample(mono, rate, wanted)


def resampled(blocks: Iterable[np.ndarray], rate: int, wanted: int) -> Iterator[np.ndarray]:
    """Blocks of samples, or of samples x channels, at another rate."""
    stream = None
    for block in blocks:
        if rate != wanted:
            stream = stream or soxr.ResampleStream(rate, wanted, 1 if block.ndim == 1 else block.shape[1])
            block = stream.resample_chunk(np.ascontiguousarray(block))
        yield block
    if stream:
        yield stream.resample_chunk(block[:0], last=True)


def runs(blocks: Iterable[Block], name: str | Path) -> Iterator[tuple[int, int, Iterator[np.ndarray]]]:
    """The rate, the number of channels and the samples of each stretch in which those two stay the same."""

    def finite(samples: np.ndarray) -> np.ndarray:
        if not np.isfinite(samples).all():
            raise InputError("the audio has samples that are NaN or infinite", name)
        return samples

    for (rate, channels), run in groupby(blocks, lambda block: (block[0], block[1].shape[1])):
        if not RATES[0] <= rate <= RATES[1]:
            raise InputError(f"the sample rate is {rate} Hz; it must be from {RATES[0]:,} to {RATES[1]:,}", name)
        if channels > MAX_CHANNELS:
            raise InputError(f"there are {channels:,} channels; at most {MAX_CHANNELS} can be read", name)
        yield rate, channels, (finite(samples) for _, samples in run)


def _one_channel(blocks: Iterable[Block], wanted: int, channel: int | None, name: str | Path) -> Iterator[np.ndarray]:
    for index, (rate, channels, run) in enumerate(runs(blocks, name)):
        if channel is not None and 0 <= channel < channels:
            mono: Iterator[np.ndarray] = (np.ascontiguousarray(block[:, channel]) for block in run)
        elif channel is None or index:
            mono = mixed(run, rate, channels)
        else:
            raise InputError(f"there is no channel {channel}: the audio has {channels}, counted from 0", name)
        yield from filter(len, resampled(mono, rate, wanted))


def read_audio_file(path: Path, rate: int, channel: int | None = None) -> Iterator[np.ndarray]:
    """The sound of an audio or video file at `rate`: one channel, counted from 0, or the mix of all."""
    with open(path, "rb") as file:
        yield from _one_channel(decode_file(file, path), rate, channel, path)


def count_channels(path: Path) -> int:
    with open(path, "rb") as file:
        return next((samples.shape[1] for _, samples in decode_file(file, path)), 1)


def read_pcm(stream: Any, rate: int, channels: int, wanted: int, channel: int | None = None) -> Iterator[np.ndarray]:
    """The sound of a buffered binary stream, as it comes.

    The stream starts with a header, or else is signed 16-bit little-endian samples with this rate and these channels.
    Ctrl-C is how a recording ends, so what waits in the pipe is still read; a second one interrupts.
    """
    blocks = decode_stream(stream, _STDIN, (rate, channels))  # Until audio comes, there is nothing to finish.
    presses, left = 0, _PIPE_SECONDS * wanted

    def stop(_: int, frame: Any) -> None:
        nonlocal presses
        if (presses := presses + 1) > 1:
            # PyAV would lose a KeyboardInterrupt in its call of `read`.
            raise InterruptedError if frame and frame.f_code.co_name == "read" else KeyboardInterrupt

    usual = signal.signal(signal.SIGINT, stop)
    try:
        for block in _one_channel(blocks, wanted, channel, _STDIN):
            yield block
            if presses and (left := left - len(block)) <= 0:
                break
    finally:
        signal.signal(signal.SIGINT, usual)
        if presses > 1:
            raise KeyboardInterrupt
