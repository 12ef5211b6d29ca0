"""Runs a streaming network on samples as they come."""

from typing import Any, Protocol, TypeGuard

import numpy as np

from asr_fst.features.fbank import FLOOR, Fbank
from asr_fst.nn.model_dir import ModelInfo

_MOST_STEPS = 200  # at a time; a piece's running means cost the square of its length


class StreamingModel(Protocol):
    @property
    def info(self) -> ModelInfo: ...

    def steps(self, features: np.ndarray, state: Any) -> tuple[np.ndarray, Any]:
        """From steps x subsampling x bins to steps x columns, and the next state. The first state is None."""


def streams(model: object) -> TypeGuard[StreamingModel]:
    return isinstance(info := getattr(model, "info", None), ModelInfo) and info.network.streaming


class LiveNetwork:
    """Together, its outputs are the model's emissions for the whole audio."""

    def __init__(self, model: StreamingModel) -> None:
        fbank = model.info.frontend
        assert isinstance(fbank, Fbank)
        self._model, self._fbank, self._settings = model, fbank, model.info.network
        self._extractor, self._state = fbank.stream(), None
        self._frames, self._early = 0, self._settings.delay  # The first outputs are of the time before the audio.

    def push(self, samples: np.ndarray) -> np.ndarray:
        """The frames x columns of log-probabilities that these samples complete."""
        self._fbank.feed(self._extractor, samples)
        ready = self._extractor.num_frames_ready
        return self._run(self._features(ready - ready % self._settings.subsampling))

    def finish(self) -> np.ndarray:
        """The last frames, which digital silence brings out."""
        self._extractor.input_finished()
        features, stride = self._features(self._extractor.num_frames_ready), self._settings.subsampling
        more = -len(features) % stride + self._settings.delay * stride
        return self._run(np.pad(features, ((0, more), (0, 0)), constant_values=FLOOR))

    def _features(self, end: int) -> np.ndarray:
        features = self._fbank.frames(self._extractor, self._frames, end)
        self._extractor.pop(len(features))
        self._frames = end
        return features

    def _run(self, features: np.ndarray) -> np.ndarray:
        groups = features.reshape(-1, self._settings.subsampling, features.shape[1])
        outputs = [np.empty((0, self._model.info.hmms.num_columns), np.float32)]
        for start in range(0, len(groups), _MOST_STEPS):
            log_probs, self._state = self._model.steps(groups[start : start + _MOST_STEPS], self._state)
            outputs.append(log_probs)
        early, self._early = self._early, max(self._early - len(groups), 0)
        return np.concatenate(outputs)[early:]
