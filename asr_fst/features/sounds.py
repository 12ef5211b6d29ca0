"""What training puts around and over speech, as mel energies: made-up noise, and a user's noise and rooms."""

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from asr_fst.errors import InputError
from asr_fst.features.fbank import Fbank
from asr_fst.features.frozen import FrozenLayers
from asr_fst.io.audio import read_audio_file
from asr_fst.io.audio_files import audio_files

_CLIPS, _CLIP_SAMPLES = 64, 1 << 15
_MAX_FILES, _MAX_NOISE_SECONDS, _ROOM_SECONDS = 1000, 3600, 1.0


def _coloured(rng: np.random.Generator) -> np.ndarray:
    """From white to brown, often with peaks and dips."""
    octaves = np.log2(np.arange(_CLIP_SAMPLES // 2 + 1) + 64)
    bumps = np.interp(octaves, np.linspace(octaves[0], octaves[-1], 9), rng.normal(0, rng.choice([0, 3, 8]), 9))
    decibels = bumps - octaves * max(rng.uniform(-2, 7), 0)
    noise = np.fft.irfft(np.fft.rfft(rng.standard_normal(_CLIP_SAMPLES)) * 10 ** (decibels / 20))
    return noise / noise.std()


def _hum(rng: np.random.Generator, rate: int) -> np.ndarray:
    """The mains, or a motor, with harmonics."""
    pitch, count = rng.choice([50, 60, 100, 120, rng.uniform(40, 200)]), rng.choice([1, 3, 8, 30])
    harmonics = np.arange(1, count + 1)
    phases = np.outer(np.arange(_CLIP_SAMPLES) * (pitch / rate), harmonics) + rng.random(count)
    hum = np.sin(2 * np.pi * phases) @ (rng.uniform(0.1, 1, count) / harmonics ** rng.uniform(0, 2))
    return hum / hum.std() + _coloured(rng) * 10 ** rng.uniform(-4, -0.5)


def _bursts(rng: np.random.Generator, rate: int) -> np.ndarray:
    """Clicks, knocks and puffs, in silence or over a background."""
    sound = _coloured(rng) * rng.choice([0, 10 ** rng.uniform(-3, -0.3)], p=[0.25, 0.75])
    for _ in range(rng.integers(1, 6)):
        times = np.linspace(0, 1, round(rate * 10 ** rng.uniform(-2.3, -0.1)))
        shape = [np.ones_like(times), np.exp(-6 * times), np.sin(np.pi * times) ** 2][rng.integers(3)]
        start = rng.integers(_CLIP_SAMPLES - len(times))
        sound[start : start + len(times)] += _coloured(rng)[: len(times)] * shape * rng.uniform(0.3, 1)
    return sound


def _sounds(rate: int) -> list[np.ndarray]:
    """Steady noises, and then as many with bursts. They are the same on every call."""
    rng = np.random.default_rng(0)
    steady = [_hum(rng, rate) if index % 3 == 0 else _coloured(rng) for index in range(_CLIPS)]
    return [sound.astype(np.float32) for sound in steady + [_bursts(rng, rate) for _ in range(_CLIPS)]]


@functools.cache
def made_up_noises(fbank: Fbank) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Log energies of steady noises, and of bursts."""
    # Far louder than audio can be, so that no energy is lost under the filterbank's floor.
    frames = [fbank.compute(1000 * sound, fbank.sample_rate) for sound in _sounds(fbank.sample_rate)]
    return frames[:_CLIPS], frames[_CLIPS:]


@functools.cache
def encoded_noises(layers: FrozenLayers) -> list[np.ndarray]:
    """What an encoder makes of those sounds at several levels, and of digital silence."""
    rate, rng = layers.sample_rate, np.random.default_rng(0)
    sounds = [sound * (10 ** rng.uniform(-3.5, -0.3) / np.abs(sound).max()) for sound in _sounds(rate)[_CLIPS // 2 :]]
    silence = layers.compute(np.zeros(_CLIP_SAMPLES, np.float32), rate)
    return [layers.compute(sound.astype(np.float32), rate) for sound in sounds] + [silence] * (_CLIPS // 4)


def _files(folder: Path) -> list[Path]:
    if not (paths := audio_files(folder)):
        raise InputError("this is not a folder with audio files", folder)
    return paths[:: -(-len(paths) // _MAX_FILES)]


def _beginnings(paths: list[Path], seconds: float, rate: int) -> Iterator[np.ndarray]:
    """Each file's first channel from its first sound on, with its peak at 1."""
    for path in paths:
        kept, left = list[np.ndarray](), round(seconds * rate)
        for block in read_audio_file(path, rate, channel=0):
            if len(block := block if kept else np.trim_zeros(block, "f")):
                kept.append(block[:left])
            if (left := left - len(block)) <= 0:
                break
        if not kept:
            raise InputError("this holds only silence", path)
        samples = np.concatenate(kept)
        yield samples / np.abs(samples).max()


def read_noises(folder: Path, fbank: Fbank) -> list[np.ndarray]:
    """Log energies of an hour at most: as much from the start of each file."""
    paths, rate = _files(folder), fbank.sample_rate
    beginnings = _beginnings(paths, _MAX_NOISE_SECONDS / len(paths), rate)
    return [fbank.compute(np.resize(x, max(len(x), rate)), rate).astype(np.float16) for x in beginnings]


def read_rooms(folder: Path, fbank: Fbank) -> list[np.ndarray]:
    """For each impulse response, frames x bins: the share of a frame's energy that is heard so many frames later."""
    rate, rooms = fbank.sample_rate, []
    hop = round(rate * fbank.frame_shift)

    def energies(response: np.ndarray) -> np.ndarray:
        """The response begins in the middle of a frame. The two frames before that one hear it too."""
        found = np.exp(fbank.compute(100 * np.pad(response, (2 * hop + hop // 2, 2 * hop)), rate))
        return np.concatenate([found[:3].sum(0, keepdims=True), found[3:]])

    dry = energies(np.ones(1, np.float32)).sum(0)
    for response in _beginnings(_files(folder), 2 * _ROOM_SECONDS, rate):
        direct = int(np.argmax(np.abs(response) > 0.3))  # Sound that comes late would no longer fit its transcript.
        shares = energies(response[max(direct - 16, 0) :][: round(_ROOM_SECONDS * rate)]) / dry
        rooms.append(shares / shares.sum(0).mean())
    return rooms
