"""A scene is what a microphone might hear: some utterances or none, with pauses before, between and after them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from asr_fst.features.fbank import DECIBEL, FLOOR, Fbank
from asr_fst.features.padding import stretched
from asr_fst.features.sounds import made_up_noises
from asr_fst.features.utterances import Utterance


class Scene(NamedTuple):
    utterances: Sequence[Utterance]
    lengths: Sequence[int]  # the frames that each is stretched to
    pauses: Sequence[int]  # the frames before each, and after the last

    @property
    def length(self) -> int:
        return sum(self.lengths) + sum(self.pauses)

    @property
    def words(self) -> tuple[str, ...]:
        return tuple(word for utterance in self.utterances for word in utterance.words)

    def stretched(self) -> list[np.ndarray]:
        return [stretched(u.frames, length) for u, length in zip(self.utterances, self.lengths, strict=True)]

    def filled(self, parts: list[np.ndarray], filling: np.ndarray) -> np.ndarray:
        """The utterances' frames, with those of `filling` in the pauses."""
        pauses = np.split(filling, np.cumsum(self.pauses)[:-1])
        return np.concatenate([*(piece for pair in zip(pauses, parts, strict=False) for piece in pair), pauses[-1]])

    def pause_slices(self) -> Iterator[slice]:
        start = 0
        for pause, length in zip(self.pauses, [*self.lengths, 0], strict=False):
            if pause:
                yield slice(start, start + pause)
            start += pause + length


def _loudest(frames: np.ndarray) -> float:
    return float(np.log(np.exp(frames, dtype=np.float32).sum(1).max()))


def cut_from(clips: Sequence[np.ndarray], length: int, rng: np.random.Generator) -> np.ndarray:
    """So many frames from a random place in a random clip, which starts again where it ends."""
    clip = clips[int(rng.integers(len(clips)))]
    return clip.take(rng.integers(len(clip)) + np.arange(length), 0, mode="wrap").astype(np.float32)


class Surroundings(NamedTuple):
    """Turns scenes into log mel energies. `noises` and `rooms` are the user's, from `features.sounds`."""

    fbank: Fbank
    noises: Sequence[np.ndarray] = ()
    rooms: Sequence[np.ndarray] = ()

    def frames(self, scene: Scene, rng: np.random.Generator) -> np.ndarray:
        parts = scene.stretched()
        if len(parts) == 1 and not any(scene.pauses):
            return parts[0]
        parts = [part + np.float32(rng.uniform(-4, 4) * DECIBEL) for part in parts]
        level = max(map(_loudest, parts), default=rng.uniform(0, 10))
        return scene.filled(parts, self._filling(sum(scene.pauses), level, rng)).clip(FLOOR)

    def _filling(self, length: int, level: float, rng: np.random.Generator) -> np.ndarray:
        """Digital silence, steady noise or bursts, below the `level` of the speech."""
        kind = rng.random()
        if kind < 0.25 or not length:
            return np.full((length, self.fbank.num_bins), FLOOR, np.float32)
        steady, bursts = made_up_noises(self.fbank)
        clips, below = (bursts, rng.uniform(0, 30)) if kind < 0.5 else (steady, rng.uniform(10, 60))
        noise = cut_from(self.noises if self.noises and rng.random() < 0.5 else clips, length, rng)
        return np.where(noise > FLOOR, noise + (level - _loudest(noise) - below * DECIBEL), FLOOR).astype(np.float32)

    def background(self, length: int, rng: np.random.Generator) -> np.ndarray:
        """A stretch of the user's noise."""
        return cut_from(self.noises, length, rng)
