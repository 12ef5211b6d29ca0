"""The plan of an epoch, in arrays: which utterances and pauses make each scene."""

from typing import NamedTuple

import numpy as np

from asr_fst.features.utterances import Utterances
from asr_fst.fst.core import offsets_of
from asr_fst.jit import hot_kernel
from asr_fst.train.scenes import Scene

_MOST_JOINED, _LONGEST_JOINED = 5, 20.0  # utterances, and seconds
_MEAN_PAUSE, _LONGEST_PAUSE = 0.6, 3.0  # seconds
_WORDLESS = 0.2  # scenes of noise alone for each scene of speech, times the chance of a pause


class Sketch(NamedTuple):
    """A `Scene` whose utterances are still rows of a table."""

    rows: list[int]
    lengths: list[int]
    pauses: list[int]

    def scene(self, table: Utterances) -> Scene:
        return Scene([table[row] for row in self.rows], self.lengths, self.pauses)


class Scenes(NamedTuple):
    """Scene `s` has the `rows` and `lengths` from `bounds[s]` up to `bounds[s + 1]`, and one pause more than that."""

    rows: np.ndarray
    lengths: np.ndarray
    bounds: np.ndarray
    pauses: np.ndarray

    def frames(self) -> np.ndarray:
        """The length of each scene."""
        first_pauses = self.bounds + np.arange(len(self.bounds))
        return np.diff(offsets_of(self.lengths)[self.bounds] + offsets_of(self.pauses)[first_pauses])

    def sketch(self, scene: int) -> Sketch:
        first, end = self.bounds[scene : scene + 2]
        pauses = self.pauses[first + scene : end + scene + 1]
        return Sketch(self.rows[first:end].tolist(), self.lengths[first:end].tolist(), pauses.tolist())


@hot_kernel
def _join(lengths: np.ndarray, rooms: np.ndarray, longest: int, begins: np.ndarray) -> None:
    """Marks the utterances that begin a scene. One that does takes up to its `rooms` of those that follow."""
    room = total = 0
    for index in range(len(lengths)):
        begins[index] = room == 0 or total + lengths[index] > longest
        room, total = (rooms[index], lengths[index]) if begins[index] else (room - 1, total + lengths[index])


def single_scenes(rows: np.ndarray, lengths: np.ndarray) -> Scenes:
    return Scenes(rows, lengths, np.arange(len(rows) + 1), np.zeros(2 * len(rows), np.int32))


def joined(single: Scenes, speakers: np.ndarray, share: float, rng: np.random.Generator, frame_shift: float) -> Scenes:
    """Joins that share of the utterances: half to others of their speaker, and half to anyone's."""
    order, count = rng.permutation(len(single.rows)), round(share * len(single.rows))
    order[: count // 2] = order[speakers[order[: count // 2]].argsort(kind="stable")]
    lengths, begins = single.lengths[order], np.ones(len(order) + 1, bool)
    _join(lengths[:count], rng.integers(1, _MOST_JOINED, count), round(_LONGEST_JOINED / frame_shift), begins)
    bounds = np.flatnonzero(begins)
    return Scenes(single.rows[order], lengths, bounds, np.zeros(len(order) + len(bounds) - 1, np.int32))


def with_pauses(scenes: Scenes, chance: float, rng: np.random.Generator, frame_shift: float) -> Scenes:
    """With a pause, by that chance, at each end of each utterance; and with more scenes that have no words."""
    longest, mean, most = (round(seconds / frame_shift) for seconds in (_LONGEST_JOINED, _MEAN_PAUSE, _LONGEST_PAUSE))
    pauses = rng.exponential(mean, len(scenes.pauses)).clip(max=most) * (rng.random(len(scenes.pauses)) < chance)
    wordless = rng.choice(scenes.frames(), rng.binomial(len(scenes.bounds) - 1, _WORDLESS * chance)).clip(max=longest)
    bounds = np.pad(scenes.bounds, (0, len(wordless)), "edge")
    return scenes._replace(bounds=bounds, pauses=np.concatenate([pauses, wordless]).astype(np.int32))
