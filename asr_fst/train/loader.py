"""Ready batches: padded, augmented, on the device, and with their graphs."""

import math
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from asr_fst.features.augment import add_noise, spec_augment, warp_matrices
from asr_fst.features.padding import pad_frames
from asr_fst.graph.batch import GraphBatch
from asr_fst.hmm.hmms import Hmms
from asr_fst.nn.network import frame_mask, masked_mean
from asr_fst.train.examples import Examples, Planned
from asr_fst.train.processes import Processes
from asr_fst.train.settings import TrainSettings

_OWN_MEAN = 0.2  # with speaker normalisation, this share keeps its own mean, so that a lone file works too


class Batch(NamedTuple):
    ids: list[str]
    inputs: tuple[Tensor, ...]  # the encoder's arguments; the second is the lengths
    lengths: np.ndarray  # the same, on the CPU
    graphs: GraphBatch  # of the transcripts
    clean: Tensor | None = None  # the filterbanks without augmentation


class Loader(Protocol):
    """This process's batches. They depend only on the epoch and on torch's seed, so that a run can resume exactly."""

    def steps(self, epoch: int) -> int:
        """How many there are. In training, every process has the same number."""

    def batches(self, epoch: int, first: int) -> Iterator[Batch]:
        """Those from number `first` on, each made when it is asked for."""


class FeatureLoader:
    """A `Loader` of stored filterbanks. For training, it shuffles and augments them."""

    def __init__(
        self, examples: Examples, hmms: Hmms, settings: TrainSettings, processes: Processes, training: bool
    ) -> None:
        self.examples, self.hmms, self.settings = examples, hmms, settings
        self.processes, self.training = processes, training
        self._plans: dict[int, list[Planned]] = {}

    def steps(self, epoch: int) -> int:
        return len(self._plan(epoch))

    def batches(self, epoch: int, first: int) -> Iterator[Batch]:
        return map(self._load, self._plan(epoch)[first:])

    def _plan(self, epoch: int) -> list[Planned]:
        if epoch not in self._plans:
            settings, rank, count = self.settings, self.processes.rank, self.processes.count
            rng = np.random.default_rng([settings.seed, epoch]) if self.training else None
            plan = self.examples.plan(settings.batch_seconds, rng, settings.stretch)
            places = count * math.ceil(len(plan) / count) if self.training else len(plan)
            self._plans = {epoch: [plan[place % len(plan)] for place in range(rank, places, count)]}
        return self._plans[epoch]

    def _load(self, planned: Planned) -> Batch:
        (utterances, lengths), device = planned, self.processes.device
        clean = torch.from_numpy(pad_frames([u.frames for u in utterances], lengths)).to(device).float()
        inputs: tuple[Tensor, ...] = clean, torch.from_numpy(lengths).to(device)
        if self.settings.normalise == "speaker":
            offsets = np.stack([self.examples.features.speaker_offset(utterance) for utterance in utterances])
            inputs += (torch.from_numpy(offsets).to(device)[:, None],)
        inputs = self._augmented(*inputs) if self.training else inputs
        return Batch([u.id for u in utterances], inputs, lengths, self.examples.expand(utterances, self.hmms), clean)

    def _augmented(self, features: Tensor, lengths: Tensor, offsets: Tensor | None = None) -> tuple[Tensor, ...]:
        settings = self.settings
        mask, warps = frame_mask(lengths, features.shape[1]), warp_matrices(features, settings.warp)
        features = add_noise(features @ warps, mask, settings.noise)
        features = spec_augment(features, masked_mean(features, mask), settings.time_mask, settings.bin_mask)
        if offsets is None:
            return features, lengths
        return features, lengths, (offsets @ warps) * (torch.rand_like(offsets[:, :, :1]) > _OWN_MEAN)
