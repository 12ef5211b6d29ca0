"""Turns scenes into a batch: padded, augmented, and with their graphs."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from asr_fst.features.augment import add_noise, change_gain, mix, reverberate, spec_augment, warp_matrices
from asr_fst.features.fbank import Fbank
from asr_fst.features.padding import pad_frames
from asr_fst.features.sounds import encoded_noises
from asr_fst.graph.batch import GraphBatch
from asr_fst.hmm.hmms import Hmms
from asr_fst.nn.network import frame_mask, masked_mean
from asr_fst.nn.spans import speech_weights
from asr_fst.train.examples import Examples
from asr_fst.train.scenes import Scene, Surroundings, cut_from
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
    clean: Tensor | None = None  # the filterbanks without augmentation, for anchoring
    pauses: Tensor | None = None  # batch x frames x 1: true where they are known to hold no speech

    def to(self, device: torch.device) -> "Batch":
        """This does not wait for a GPU, if the tensors are pinned."""
        clean, pauses = (x if x is None else x.to(device, non_blocking=True) for x in (self.clean, self.pauses))
        inputs = tuple(x.to(device, non_blocking=True) for x in self.inputs)
        return self._replace(inputs=inputs, clean=clean, pauses=pauses)


class BatchMaker(ABC):
    """`make` runs on the CPU, and `augmented` on any device."""

    def __init__(self, examples: Examples, hmms: Hmms, settings: TrainSettings) -> None:
        self.examples, self.hmms, self.settings = examples, hmms, settings
        self.frame_shift = examples.features.frontend.frame_shift

    def make(self, scenes: list[Scene], rng: np.random.Generator) -> Batch:
        ids = [utterance.id for scene in scenes for utterance in scene.utterances]
        lengths = np.array([scene.length for scene in scenes])
        inputs, clean = self._inputs(scenes, torch.tensor(lengths), rng)
        pauses = np.zeros((*inputs[0].shape[:2], 1), bool)
        for row, scene in zip(pauses, scenes, strict=True):
            for pause in scene.pause_slices():
                row[pause] = True
        graphs = self.examples.expand((scene.words for scene in scenes), self.hmms)
        return Batch(ids, inputs, lengths, graphs, clean, torch.from_numpy(pauses))

    def augmented(self, batch: Batch) -> Batch:
        return batch._replace(inputs=self._augmented(*batch.inputs))

    @abstractmethod
    def _inputs(self, scenes: list[Scene], lengths: Tensor, rng: np.random.Generator) -> tuple[_Inputs, Tensor | None]:
        """A batch's `inputs` and `clean`."""

    @abstractmethod
    def _augmented(self, features: Tensor, lengths: Tensor, offsets: Tensor | None = None) -> _Inputs: ...


class EncodedBatches(BatchMaker):
    """Of the output of frozen layers, which can only be stretched, masked, and joined to other output."""

    def _frames(self, scene: Scene, rng: np.random.Generator) -> np.ndarray:
        if not any(scene.pauses):
            return np.concatenate(scene.stretched())
        noises = encoded_noises(self.examples.features.frontend)
        return scene.filled(scene.stretched(), cut_from(noises, sum(scene.pauses), rng))

    def _inputs(self, scenes: list[Scene], lengths: Tensor, rng: np.random.Generator) -> tuple[_Inputs, None]:
        return (torch.from_numpy(pad_frames([self._frames(scene, rng) for scene in scenes])), lengths), None

    def _augmented(self, features: Tensor, lengths: Tensor, offsets: Tensor | None = None) -> _Inputs:
        mean = masked_mean(features, frame_mask(lengths, features.shape[1]))
        shares = self.settings.time_mask, self.settings.bin_mask
        return spec_augment(features, mean, *shares, longest=_ENCODED_MASK / self.frame_shift), lengths


class FbankBatches(BatchMaker):
    """Of filterbanks. For training, it has `surroundings`."""

    def __init__(
        self, examples: Examples, hmms: Hmms, settings: TrainSettings, surroundings: Surroundings | None
    ) -> None:
        super().__init__(examples, hmms, settings)
        self.surroundings = surroundings or Surroundings(Fbank())

    def _inputs(self, scenes: list[Scene], lengths: Tensor, rng: np.random.Generator) -> tuple[_Inputs, Tensor | None]:
        clean = torch.from_numpy(pad_frames([self.surroundings.frames(scene, rng) for scene in scenes]))
        inputs: _Inputs = self._with_own_sounds(clean, lengths, rng), lengths
        if self.settings.normalise == "speaker":
            offsets = np.stack([self.examples.features.speaker_offset(scene.utterances[0]) for scene in scenes])
            inputs += (torch.from_numpy(offsets)[:, None],)
        return inputs, clean if self.settings.anchor else None

    def _with_own_sounds(self, features: Tensor, lengths: Tensor, rng: np.random.Generator) -> Tensor:
        own, (count, frames, _) = self.surroundings, features.shape
        if own.rooms and len(rows := np.flatnonzero(rng.random(count) < _OWN_SOUNDS)):
            rooms = torch.from_numpy(pad_frames([own.rooms[k] for k in rng.integers(len(own.rooms), size=len(rows))]))
            features = features.index_put((torch.from_numpy(rows),), reverberate(features[rows], rooms))
        if own.noises and len(rows := np.flatnonzero(rng.random(count) < _OWN_SOUNDS)):
            noises = torch.from_numpy(np.stack([own.background(frames, rng) for _ in rows]))
            mixed = mix(features[rows], noises.exp(), frame_mask(lengths[rows], frames))
            features = features.index_put((torch.from_numpy(rows),), mixed)
        return features

    def _augmented(self, features: Tensor, lengths: Tensor, offsets: Tensor | None = None) -> _Inputs:
        settings = self.settings
        mask, warps = frame_mask(lengths, features.shape[1]), warp_matrices(features, settings.warp)
        features = add_noise(features @ warps, mask, settings.noise)
        features = change_gain(features, settings.gain) if settings.gain else features
        mean = masked_mean(features, speech_weights(features, mask) if settings.pauses else mask)
        features = spec_augment(features, mean, settings.time_mask, settings.bin_mask)
        if offsets is None:
            return features, lengths
        return features, lengths, (offsets @ warps) * (torch.rand_like(offsets[:, :, :1]) > _OWN_MEAN)
