"""Reads audio a block at a time, as one channel at a model's rate."""

import io
import math
import signal
import wave
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr

from asr_fst.errors import InputError

RATES = (1000, 768_000)
_FILE_BLOCK = 1 << 16  # samples, over all channels
_LIVE_BLOCK = 0.05  # seconds
_PIPE_SECONDS = 5.0  # more audio than a full pipe holds


def to_mono(samples: np.ndarray, rate: float, wanted: int) -> np.ndarray:
    """Samples, or channels x samples, as one channel at the wanted rate."""
    mono = np.atleast_2d(samples).mean(axis=0, dtype=np.float32)
    return mono if rate == wanted else soxr.resample(mono, rate, wanted)


def count_channels(path: Path) -> int:
    return int(soundfile.info(path).channels)


def _converted(
    blocks: Iterable[np.ndarray], rate: int, wanted: int, name: str | Path, channel: int | None
) -> Iterator[np.ndarray]:
    """Blocks of samples x channels, averaged and resampled."""
    if not RATES[0] <= rate <= RATES[1]:
        raise InputError(f"the sample rate is {rate} Hz; it must be from {RATES[0]:,} to {RATES[1]:,}", name)
    stream = soxr.ResampleStream(rate, wanted, 1) if rate != wanted else None
    for block in blocks:
        mono = block.mean(axis=1, dtype=np.float32) if channel is None else block[:, channel].copy()
        if not np.isfinite(mono).all():
            raise InputError("the audio has samples that are NaN or infinite", name)
        yield stream.resample_chunk(mono) if stream else mono
    if stream:
        yield stream.resample_chunk(np.empty(0, np.float32), last=True)


def read_audio_file(path: Path, rate: int, channel: int | None = None) -> Iterator[np.ndarray]:
    """Any file that libsndfile reads: WAV, FLAC, Ogg, MP3, SPHERE and more."""
    try:
        with path.open("rb") as raw, soundfile.SoundFile(raw.fileno(), closefd=False) as file:
            yield from _converted(_blocks(file), file.samplerate, rate, path, channel)
    except soundfile.LibsndfileError as error:
        cause = f"this cannot be read as audio ({error.error_string.rstrip('.')}); convert it to WAV or FLAC"
        raise InputError(cause, path) from None


def _blocks(file: soundfile.SoundFile) -> Iterator[np.ndarray]:
    while len(block := file.read(_FILE_BLOCK // file.channels, "float32", always_2d=True)):
        yield block


def read_pcm(stream: Any, rate: int, channels: int, wanted: int, channel: int | None = None) -> Iterator[np.ndarray]:
    """Signed 16-bit little-endian samples from a binary stream, as they come. A WAV header gives rate and channels."""
    name, stream = "standard input", io.BufferedReader(stream, 64)
    magic = stream.peek(4)[:4]
    if magic in (b"fLaC", b"OggS", b"NIST") or magic.startswith(b"ID3"):
        raise InputError("this is an encoded file, not 16-bit PCM; give its name instead", name)
    if magic == b"RIFF":
        try:
            header = wave.Wave_read(stream)
        except (wave.Error, EOFError, RuntimeError) as error:
            raise InputError(f"the WAV header is damaged, or not that of 16-bit PCM ({error})", name) from None
        if header.getsampwidth() != 2:
            raise InputError(f"the samples have {8 * header.getsampwidth()} bits; send 16-bit PCM", name)
        rate, channels = header.getframerate(), header.getnchannels()

    return _converted(_live_blocks(stream, rate, channels), rate, wanted, name, channel)


def _live_blocks(stream: io.BufferedReader, rate: int, channels: int) -> Iterator[np.ndarray]:
    """Ctrl-C is how a recording ends, so what waits in the pipe is still read; a second one interrupts."""
    left = math.inf  # seconds

    def stop(*_: object) -> None:
        nonlocal left
        left = _PIPE_SECONDS
        signal.signal(signal.SIGINT, usual)

    usual = signal.signal(signal.SIGINT, stop)
    try:
        size = 2 * channels * round(_LIVE_BLOCK * rate)
        while left > 0 and (frames := len(data := stream.read(size)) // (2 * channels)):
            yield np.frombuffer(data, "<i2", frames * channels).reshape(frames, channels) / np.float32(32768)
            left -= _LIVE_BLOCK
    finally:
        signal.signal(signal.SIGINT, usual)
