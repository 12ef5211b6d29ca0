"""A Hugging Face CTC model in use."""

from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from asr_fst.devices import best_device
from asr_fst.features.frozen import with_enough_samples
from asr_fst.hub.ctc import CtcVocabulary
from asr_fst.hub.fast import speed_up
from asr_fst.hub.source import Source

_PROBES = (0.32, 0.96)  # seconds; their difference is a multiple of every usual frame shift


class PretrainedModel:
    """An `AcousticModel`. Its columns are the model's outputs with the blank moved to the front."""

    folder = None

    def __init__(self, name: str | Path, precision: str = "auto") -> None:
        source = Source.find(name)
        vocabulary = CtcVocabulary(source)
        self.tokens, self._columns = vocabulary.tokens, vocabulary.columns
        self._extractor, self._device = source.load("AutoFeatureExtractor"), best_device()
        self._network = speed_up(source.network("AutoModelForCTC"), self._device, precision)
        self.sample_rate = int(self._extractor.sampling_rate)

    @cached_property
    def frame_shift(self) -> float:
        """Measured, since each architecture states it in its own way."""
        short, long = (len(self.emissions(np.zeros(round(s * self.sample_rate), np.float32))) for s in _PROBES)
        return round((_PROBES[1] - _PROBES[0]) / (long - short), 6)

    def emissions(self, samples: np.ndarray) -> np.ndarray:
        padded = with_enough_samples(samples, self.sample_rate)
        inputs = self._extractor(padded, sampling_rate=self.sample_rate, return_tensors="pt")
        logits: torch.Tensor = self._network(**inputs.to(self._device)).logits
        return logits[0, :, self._columns].float().log_softmax(1).cpu().numpy()
