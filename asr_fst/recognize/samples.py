"""Takes samples as people hold them, and brings them to a model's rate just as those of a file."""

import os
import threading
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np

from asr_fst.errors import InputError
from asr_fst.io.audio import RATES, read_audio_file, resampled
from asr_fst.io.channels import mixed

_MAX_CHANNELS = 32  # More columns than this are features, or a batch.
_LOUDEST = 16.0  # Floats may overshoot 1, but far larger ones are on the scale of integers.

_BLOCK = 1 << 16  # samples


def as_samples(audio: Any) -> np.ndarray:
    """A new float32 array with one or two axes, from floats in [-1, 1] or 16-bit integers: an array, tensor or list."""
    if isinstance(audio, bytes | bytearray | memoryview):
        raise InputError('bytes do not say what they hold; give a path, or np.frombuffer(data, "<i2") for 16-bit PCM')
    if hasattr(audio, "detach"):
        audio = (audio.detach().float() if audio.is_floating_point() else audio).cpu()
    try:
        array = np.asarray(audio)
    except ValueError:
        raise InputError("the samples must be an array of numbers, and the rate is an argument of its own") from None
    if array.dtype.kind not in "fiu" or array.ndim not in (1, 2):
        found = f"{type(audio).__name__} of {array.dtype} with the shape {array.shape}"
        raise InputError(f"the samples must be numbers on one axis, or on two for channels; found {found}")
    peak = max(-float(array.min(initial=0)), float(array.max(initial=0)))
    if array.dtype.kind == "f":
        if not np.isfinite(peak):
            raise InputError("the audio has samples that are NaN or infinite")
        if peak > _LOUDEST:
            raise InputError(f"float samples must lie in [-1, 1], and these reach {peak:g}; divide them by 32768")
        return array.astype(np.float32)
    if (array.dtype.kind, array.itemsize) != ("i", 2) and not (isinstance(audio, list | tuple) and peak <= 32768):
        raise InputError(f"the scale of {array.dtype} samples is not known; give int16, or floats in [-1, 1]")
    return array.astype(np.float32) / np.float32(32768)


def by_channel(samples: np.ndarray) -> np.ndarray:
    """Samples x channels of a whole recording, in which the channels are the shorter axis."""
    if samples.ndim == 1 or not samples.size:
        return samples.reshape(-1, 1)
    if min(samples.shape) > _MAX_CHANNELS:
        raise InputError(f"the shape {samples.shape} is not that of samples in up to {_MAX_CHANNELS} channels")
    return samples.T if len(samples) < samples.shape[1] else samples


def checked_rate(rate: Any) -> int:
    if rate is None or not RATES[0] <= rate <= RATES[1]:
        raise InputError(f"samples need their rate, from {RATES[0]:,} to {RATES[1]:,} Hz; found {rate}")
    return round(rate)


def converted(blocks: Iterable[np.ndarray], rate: int, channels: int, wanted: int) -> Iterator[np.ndarray]:
    """Blocks of samples x channels as one channel at the wanted rate."""
    return resampled(mixed(blocks, rate, channels), rate, wanted)


class Converter:
    """`converted` for blocks that are pushed. The mixer pulls blocks as it needs them, so it runs in a thread."""

    def __init__(self, rate: int, channels: int, wanted: int) -> None:
        self._inputs: SimpleQueue[np.ndarray | None] = SimpleQueue()
        self._outputs: SimpleQueue[np.ndarray | Exception | None] = SimpleQueue()
        self._ready: list[np.ndarray] = []
        self._unanswered = 0  # blocks; Ctrl-C may stop `push` before its answer
        self._error: Exception | None = None
        arguments = self._inputs, self._outputs, rate, channels, wanted
        threading.Thread(target=self._run, args=arguments, daemon=True).start()
        weakref.finalize(self, self._inputs.put, None).atexit = False

    def push(self, block: np.ndarray | None) -> list[np.ndarray]:
        """The samples that are ready after this block. None ends the audio."""
        self._inputs.put(block)
        self._unanswered += 1
        while self._unanswered and not self._error:
            if (result := self._outputs.get()) is None:
                self._unanswered -= 1
            elif isinstance(result, Exception):
                self._error = result
            else:
                self._ready.append(result)
        if self._error:
            raise self._error
        ready, self._ready = self._ready, []
        return ready

    @staticmethod
    def _run(inputs: SimpleQueue, outputs: SimpleQueue, rate: int, channels: int, wanted: int) -> None:
        def blocks() -> Iterator[np.ndarray]:
            while (block := inputs.get()) is not None:
                yield block
                outputs.put(None)  # The mixer wants more, so it has given all that it can.

        try:
            for block in converted(blocks(), rate, channels, wanted):
                outputs.put(block)
        except Exception as error:  # The caller waits for an answer, so it must get this one.
            outputs.put(error)
        outputs.put(None)


def audio_blocks(audio: Any, rate: int | None, channel: int | None, wanted: int) -> Iterator[np.ndarray]:
    """A file's sound, or samples at `rate`, as one channel at the wanted rate."""
    if isinstance(audio, str | os.PathLike):
        return read_audio_file(Path(audio), wanted, channel)
    samples = by_channel(as_samples(audio))
    if channel is not None:
        if not 0 <= channel < samples.shape[1]:
            raise InputError(f"there is no channel {channel}: the audio has {samples.shape[1]}, counted from 0")
        samples = samples[:, channel, None]
    parts = (samples[at : at + _BLOCK] for at in range(0, len(samples), _BLOCK))
    return converted(parts, checked_rate(rate), samples.shape[1], wanted)
