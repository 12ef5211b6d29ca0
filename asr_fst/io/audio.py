"""Reads audio a block at a time, as one channel at a model's rate."""

import io
import math
import re
import signal
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import soxr

from asr_fst.errors import InputError
from asr_fst.io.audio_bytes import MAX_CHANNELS, AudioBytes, WavHeader
from asr_fst.io.audio_decoding import Block, decode, resampled
from asr_fst.io.channels import mixed

_STDIN = "standard input"
_PIPE_SECONDS = 5.0  # more audio than a full pipe holds
_MAGIC = re.compile(
    rb"RIF[FX]|RF64|riff|fLaC|OggS|NIST|ID3[\x02-\x04]|FORM|\.snd|#!AM|FLV\x01"
    rb"|\x1aE\xdf\xa3|0&\xb2u|G@[\0\x11][\x10-?]|\0\0\x01\xba"  # Matroska, ASF, and MPEG's two kinds of stream
)


def to_mono(samples: np.ndarray, rate: float, wanted: int) -> np.ndarray:
    """Samples, or channels x samples, as one channel at the wanted rate."""
    rows = np.atleast_2d(samples)
    if len(rows) > MAX_CHANNELS:
        raise InputError(f"the array has the shape {rows.shape}; it must be samples, or channels x samples")
    mono = np.concatenate([np.empty(0, np.float32), *mixed([rows.T], rate, len(rows))], dtype=np.float32)
    return mono if rate == wanted else soxr.resample(mono, rate, wanted)


def runs(blocks: Iterable[Block]) -> Iterator[tuple[int, int, Iterator[np.ndarray]]]:
    """The rate, the number of channels and the samples of each stretch in which those two stay the same."""
    for (rate, channels), run in groupby(blocks, lambda block: (block.rate, block.samples.shape[1])):
        yield rate, channels, (block.samples for block in run)


def _one_channel(blocks: Iterable[Block], wanted: int, channel: int | None, name: str | Path) -> Iterator[np.ndarray]:
    for index, (rate, channels, run) in enumerate(runs(blocks)):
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
        yield from _one_channel(decode(AudioBytes(file, path)), rate, channel, path)


def count_channels(path: Path) -> int:
    with open(path, "rb") as file:
        return next((block.samples.shape[1] for block in decode(AudioBytes(file, path))), 1)


def read_pcm(stream: Any, rate: int, channels: int, wanted: int, channel: int | None = None) -> Iterator[np.ndarray]:
    """The sound of a buffered binary stream, as it comes.

    The stream is a file of any format, or else signed 16-bit little-endian samples with this rate and these channels.
    Ctrl-C is how a recording ends, so what waits in the pipe is still read; a second one interrupts.
    """
    left = math.inf  # samples

    def stop(*_: object) -> None:
        nonlocal left
        left = _PIPE_SECONDS * wanted
        signal.signal(signal.SIGINT, usual)

    source = AudioBytes(stream, _STDIN, live=True)
    source.peek(1)  # Until audio comes, there is nothing to finish.
    usual = signal.signal(signal.SIGINT, stop)
    try:
        for block in _one_channel(_live(source, rate, channels), wanted, channel, _STDIN):
            yield block
            if (left := left - len(block)) <= 0:
                break
    finally:
        signal.signal(signal.SIGINT, usual)


def _live(source: AudioBytes, rate: int, channels: int) -> Iterator[Block]:
    head = source.peek(8)
    if head[4:] == b"ftyp" or head[:4] in (b"caff", b"wvpk"):  # FFmpeg needs the end of such a file first.
        with tempfile.TemporaryFile() as file:
            file.writelines(source.pieces(math.inf))
            yield from decode(AudioBytes(file, _STDIN))
    elif _MAGIC.match(head) or (re.match(rb"\xff[\xe2-\xfd]|\x0bw", head) and _decodes(source.peek(1 << 12))):
        yield from decode(source)
    else:
        yield from decode(source, raw=WavHeader("pcm_s16le", rate, channels, 2 * channels))


def _decodes(head: bytes) -> bool:
    """MP3, AAC and AC-3 streams have no header, and raw samples may start as their frames do."""
    with suppress(InputError):
        return len(list(islice(decode(AudioBytes(io.BytesIO(head), _STDIN, strict=True)), 3))) == 3
    return False
