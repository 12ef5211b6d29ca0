"""Ready batches: padded, augmented, on the device, and with their graphs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from asr_fst.devices import upload
from asr_fst.features.augment import add_noise, change_gain, mix, reverberate, spec_augment, warp_matrices
from asr_fst.features.fbank import Fbank
from asr_fst.features.padding import pad_frames
from asr_fst.features.sounds import encoded_noises
from asr_fst.graph.batch import GraphBatch
from asr_fst.hmm.hmms import Hmms
from asr_fst.nn.network import frame_mask, masked_mean
from asr_fst.nn.spans import speech_weights
from asr_fst.train.batches import plan_batches
from asr_fst.train.examples import Examples
from asr_fst.train.processes import Processes
from asr_fst.train.scenes import Scene, Surroundings, cut_from, plan_scenes
from asr_fst.train.settings import TrainSettings

_OWN_MEAN = 0.2  # with speaker normalisation, this share keeps its own mean, so that a lone file works too
_OWN_SOUNDS = 0.4  # the share of scenes that get the user's noise, and the share that get one of the user's rooms
_ENCODED_MASK = 0.24  # the longest, in seconds

_Inputs = tuple[Tensor, ...]


class Batch(NamedTuple):
    ids: list[str]
    inputs: tuple[Tensor, ...]  # the encoder's arguments; the second is the lengths
    lengths: np.ndarray  # the same, on the CPU
    graphs: GraphBatch  # of the transcripts
    clean: Tensor | None = None  # the filterbanks without augmentation
    pauses: Tensor | None = None  # batch x frames x 1: true where they are known to hold no speech


class Loader(Protocol):
    """This process's batches. They depend only on the epoch and on torch's seed, so that a run can resume exactly."""

    def steps(self, epoch: int) -> int:
        """How many there are. In training, every process has the same number."""

    def batches(self, epoch: int, first: int) -> Iterator[Batch]:
        """Those from number `first` on, each made when it is asked for."""


class StoredLoader(ABC):
    """A `Loader` of stored features. For training, it shuffles and augments them."""

    def __init__(
        self, examples: Examples, hmms: Hmms, settings: TrainSettings, processes: Processes, training: bool
    ) -> None:
        self.examples, self.hmms, self.settings, self.processes = examples, hmms, settings, processes
        self.training, self.frame_shift = training, examples.features.frontend.frame_shift
        self._plans: dict[int, list[list[Scene]]] = {}

    def steps(self, epoch: int) -> int:
        return len(self._plan(epoch))

    def batches(self, epoch: int, first: int) -> Iterator[Batch]:
        return map(self._load, self._plan(epoch)[first:])

    def _plan(self, epoch: int) -> list[list[Scene]]:
        if epoch not in self._plans:
            settings, rank, count = self.settings, self.processes.rank, self.processes.count
            rng = np.random.default_rng([settings.seed, epoch]) if self.training else None
            scenes = self.examples.scenes(rng, settings.stretch)
            scenes = plan_scenes(scenes, settings.join, settings.pauses, rng, self.frame_shift) if rng else scenes
            budget = round(settings.batch_seconds / self.frame_shift)
            batches = plan_batches(np.array([scene.length for scene in scenes]), budget, rng)
            plan = [[scenes[index] for index in batch] for batch in batches]
            places = count * math.ceil(len(plan) / count) if self.training else len(plan)
            self._plans = {epoch: [plan[place % len(plan)] for place in range(rank, places, count)]}
        return self._plans[epoch]

    def _moved(self, array: np.ndarray) -> Tensor:
        return upload(array, self.processes.device)

    def _load(self, scenes: list[Scene]) -> Batch:
        ids = [utterance.id for scene in scenes for utterance in scene.utterances]
        lengths = np.array([scene.length for scene in scenes])
        inputs, clean = self._inputs(scenes, self._moved(lengths), np.random.default_rng(torch.initial_seed()))
        pauses = np.zeros((*inputs[0].shape[:2], 1), bool)
        for row, scene in zip(pauses, scenes, strict=True):
            for pause in scene.pause_slices():
                row[pause] = True
        return Batch(ids, inputs, lengths, self.examples.expand(scenes, self.hmms), clean, self._moved(pauses))

    @abstractmethod
    def _inputs(self, scenes: list[Scene], lengths: Tensor, rng: np.random.Generator) -> tuple[_Inputs, Tensor | None]:
        """A batch's `inputs` and `clean`."""


class EncodedLoader(StoredLoader):
    """Of the output of frozen layers, which can only be stretched, masked, and joined to other output."""

    def _frames(self, scene: Scene, rng: np.random.Generator) -> np.ndarray:
        if not any(scene.pauses):
            return np.concatenate(scene.stretched())
        noises = encoded_noises(self.examples.features.frontend)
        return scene.filled(scene.stretched(), cut_from(noises, sum(scene.pauses), rng))

    def _inputs(self, scenes: list[Scene], lengths: Tensor, rng: np.random.Generator) -> tuple[_Inputs, None]:
        frames = self._moved(pad_frames([self._frames(scene, rng) for scene in scenes]))
        if self.training:
            mean = masked_mean(frames, frame_mask(lengths, frames.shape[1]))
            shares = self.settings.time_mask, self.settings.bin_mask
            frames = spec_augment(frames, mean, *shares, longest=_ENCODED_MASK / self.frame_shift)
        return (frames, lengths), None


class FeatureLoader(StoredLoader):
    """Of filterbanks. For training, it has `surroundings`."""

    def __init__(
        self,
        examples: Examples,
        hmms: Hmms,
        settings: TrainSettings,
        processes: Processes,
        surroundings: Surroundings | None,
    ) -> None:
        super().__init__(examples, hmms, settings, processes, surroundings is not None)
        self.surroundings = surroundings or Surroundings(Fbank())

    def _inputs(self, scenes: list[Scene], lengths: Tensor, rng: np.random.Generator) -> tuple[_Inputs, Tensor]:
        clean = self._moved(pad_frames([self.surroundings.frames(scene, rng) for scene in scenes]))
        inputs: tuple[Tensor, ...] = clean, lengths
        if self.settings.normalise == "speaker":
            offsets = np.stack([self.examples.features.speaker_offset(scene.utterances[0]) for scene in scenes])
            inputs += (self._moved(offsets)[:, None],)
        if self.training:
            inputs = self._augmented(self._with_own_sounds(clean, inputs[1], rng), *inputs[1:])
        return inputs, clean

    def _with_own_sounds(self, features: Tensor, lengths: Tensor, rng: np.random.Generator) -> Tensor:
        own, (count, frames, _) = self.surroundings, features.shape
        if own.rooms and len(rows := np.flatnonzero(rng.random(count) < _OWN_SOUNDS)):
            rooms = self._moved(pad_frames([own.rooms[k] for k in rng.integers(len(own.rooms), size=len(rows))]))
            features = features.index_put((self._moved(rows),), reverberate(features[rows], rooms))
        if own.noises and len(rows := np.flatnonzero(rng.random(count) < _OWN_SOUNDS)):
            noises = self._moved(np.stack([own.background(frames, rng) for _ in rows]))
            mixed = mix(features[rows], noises.exp(), frame_mask(lengths[rows], frames))
            features = features.index_put((self._moved(rows),), mixed)
        return features

    def _augmented(self, features: Tensor, lengths: Tensor, offsets: Tensor | None = None) -> tuple[Tensor, ...]:
        settings = self.settings
        mask, warps = frame_mask(lengths, features.shape[1]), warp_matrices(features, settings.warp)
        features = add_noise(features @ warps, mask, settings.noise)
        features = change_gain(features, settings.gain) if settings.gain else features
        mean = masked_mean(features, speech_weights(features, mask) if settings.pauses else mask)
        features = spec_augment(features, mean, settings.time_mask, settings.bin_mask)
        if offsets is None:
            return features, lengths
        return features, lengths, (offsets @ warps) * (torch.rand_like(offsets[:, :, :1]) > _OWN_MEAN)
