"""A network together with all that is needed to use it."""

import io
import math
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from asr_fst.devices import best_device, upload
from asr_fst.errors import InputError
from asr_fst.features.feature_dir import Features
from asr_fst.features.frozen import FrozenLayers
from asr_fst.features.padding import pad_frames
from asr_fst.features.segments import LONGEST
from asr_fst.features.utterances import Utterance
from asr_fst.fst.symbols import SymbolTable
from asr_fst.hmm.units import MODEL_FILE
from asr_fst.hub.encoders import load_base
from asr_fst.hub.source import Source
from asr_fst.jobs.atomic import atomic_file
from asr_fst.nn.adapted import AdaptedEncoder
from asr_fst.nn.convolutional import ConvolutionalEncoder
from asr_fst.nn.model_dir import WEIGHTS_FILE, ModelInfo
from asr_fst.nn.network import ColumnHead, Encoder, Network
from asr_fst.nn.streaming import Steps, StreamingEncoder


def save_tensors(values: dict[str, Any], path: Path) -> None:
    """Through a buffer, so that equal values give equal bytes and a full disk gives an ordinary `OSError`."""
    buffer = io.BytesIO()
    torch.save(values, buffer)
    with atomic_file(path) as partial:
        partial.write_bytes(buffer.getbuffer())


def load_tensors(path: Path) -> dict[str, Any]:
    with open(path, "rb") as file:
        try:
            return dict(torch.load(file, "cpu", weights_only=True))
        except (RuntimeError, pickle.UnpicklingError, EOFError, OSError, ValueError, TypeError, LookupError):
            raise InputError("the file is damaged, or holds more than tensors", path) from None


@dataclass(frozen=True)
class TrainedModel:
    info: ModelInfo
    network: Network
    folder: Path | None = None
    precision: str = "auto"  # of any pretrained layers

    @classmethod
    def untrained(cls, info: ModelInfo, device: torch.device) -> "TrainedModel":
        frontend, settings = info.frontend, info.network
        if isinstance(frontend, FrozenLayers):
            top = load_base(Source.find(frontend.encoder)).stack.above(frontend.frozen)
            encoder: Encoder = AdaptedEncoder(top, frontend.num_bins, settings)
        else:
            encoder = (StreamingEncoder if settings.streaming else ConvolutionalEncoder)(frontend.num_bins, settings)
        head = ColumnHead(settings.width if settings.layers else frontend.num_bins, info.hmms.num_columns)
        return cls(info, Network(encoder, head).to(device).eval())

    @classmethod
    def load(cls, folder: str | Path, device: torch.device | None = None, precision: str = "auto") -> "TrainedModel":
        """Reads a model dir for inference, by default onto a GPU where there is one."""
        model = cls.untrained(ModelInfo.load(folder), device or best_device())
        tensors = load_tensors(Path(folder) / WEIGHTS_FILE)
        try:
            model.network.load_learned(tensors)
        except (ValueError, AttributeError):
            raise InputError(f"{WEIGHTS_FILE} does not fit the network of {MODEL_FILE}", folder) from None
        if isinstance(model.network.encoder, AdaptedEncoder):
            model.network.encoder.for_inference(model.device, precision)
        return cls(model.info, model.network, Path(folder), precision)

    def save(self, folder: Path) -> None:
        (folder / MODEL_FILE).unlink(missing_ok=True)
        save_tensors({name: value.cpu() for name, value in self.network.learned().items()}, folder / WEIGHTS_FILE)
        self.info.save(folder)

    @property
    def tokens(self) -> SymbolTable:
        return self.info.tokens

    @property
    def sample_rate(self) -> int:
        return self.info.frontend.sample_rate

    @property
    def frame_shift(self) -> float:
        return self.info.frame_shift

    @property
    def device(self) -> torch.device:
        return next(self.network.head.parameters()).device

    def emissions(self, samples: np.ndarray) -> np.ndarray:
        """Frames x columns of log-probabilities, from samples at `sample_rate`."""
        if isinstance(frontend := self.info.frontend, FrozenLayers):
            return self._run_in_windows(frontend.compute(samples, self.sample_rate, self.precision))
        return self._run([frontend.compute(samples, self.sample_rate)], None)[0]

    def utterance_emissions(self, features: Features, utterance: Utterance) -> np.ndarray:
        """The same from stored features, which also know the utterance's speaker."""
        return self.batch_emissions(features, [utterance])[0]

    def batch_emissions(self, features: Features, utterances: Sequence[Utterance]) -> list[np.ndarray]:
        """Each differs in its last digits from what it gives alone. Only one by itself may be over `LONGEST`."""
        if features.frontend != self.info.frontend:
            raise InputError(f"the features are {features.frontend}, and the model was trained on {self.info.frontend}")
        if isinstance(features.frontend, FrozenLayers) and len(utterances) == 1:
            return [self._run_in_windows(utterances[0].frames)]
        offsets = [features.speaker_offset(u)[None] for u in utterances] if self.info.normalise == "speaker" else None
        return self._run([u.frames for u in utterances], offsets)

    @torch.inference_mode()
    def steps(self, features: np.ndarray, state: torch.Tensor | None) -> tuple[np.ndarray, torch.Tensor]:
        """For a streaming network: from steps x subsampling x bins to steps x columns, and the next state."""
        log_probs, state = Steps(self.network)(torch.from_numpy(features).to(self.device)[None], state)
        return log_probs[0].cpu().numpy(), state

    @torch.inference_mode()
    def _run(self, frames: Sequence[np.ndarray], offsets: Sequence[np.ndarray] | None) -> list[np.ndarray]:
        arrays = [pad_frames(frames), np.array([len(own) for own in frames]), *([np.stack(offsets)] if offsets else [])]
        log_probs, lengths = self.network(*(upload(array, self.device) for array in arrays))
        return [own[:length] for own, length in zip(log_probs.cpu().numpy(), lengths.tolist(), strict=True)]

    @torch.inference_mode()
    def _run_in_windows(self, frames: np.ndarray) -> np.ndarray:
        """Pretrained layers have met no more than 30 seconds at a time, and their attention grows as the square."""
        step, windows = self.info.network.subsampling, math.ceil(len(frames) * self.info.frontend.frame_shift / LONGEST)
        x = torch.tensor(frames, dtype=torch.float32, device=self.device)[None]
        parts = x.split(step * math.ceil(len(frames) / (windows * step)), 1)
        return torch.cat([self.network.head(self.network.encoder(part))[0] for part in parts]).cpu().numpy()
