"""A network together with all that is needed to use it."""

import io
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from asr_fst.errors import InputError
from asr_fst.features.feature_dir import Features, Utterance
from asr_fst.features.padding import pad_frames
from asr_fst.fst.symbols import SymbolTable
from asr_fst.hmm.units import MODEL_FILE
from asr_fst.jobs.atomic import atomic_file
from asr_fst.nn.convolutional import ConvolutionalEncoder
from asr_fst.nn.model_dir import ModelInfo
from asr_fst.nn.network import ColumnHead, Network

WEIGHTS_FILE = "weights.pt"


def best_device() -> torch.device:
    """The current GPU, if there is one."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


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

    @classmethod
    def untrained(cls, info: ModelInfo, device: torch.device) -> "TrainedModel":
        encoder = ConvolutionalEncoder(info.fbank.num_bins, info.network)
        return cls(info, Network(encoder, ColumnHead(info.network.width, info.hmms.num_columns)).to(device).eval())

    @classmethod
    def load(cls, folder: str | Path, device: torch.device | None = None) -> "TrainedModel":
        """Reads a model dir, by default onto a GPU where there is one."""
        model = cls.untrained(ModelInfo.load(folder), device or best_device())
        tensors = load_tensors(Path(folder) / WEIGHTS_FILE)
        try:
            model.network.load_learned(tensors)
        except (ValueError, AttributeError):
            raise InputError(f"{WEIGHTS_FILE} does not fit the network of {MODEL_FILE}", folder) from None
        return cls(model.info, model.network, Path(folder))

    def save(self, folder: Path) -> None:
        (folder / MODEL_FILE).unlink(missing_ok=True)
        save_tensors({name: value.cpu() for name, value in self.network.learned().items()}, folder / WEIGHTS_FILE)
        self.info.save(folder)

    @property
    def tokens(self) -> SymbolTable:
        return self.info.tokens

    @property
    def sample_rate(self) -> int:
        return self.info.fbank.sample_rate

    @property
    def frame_shift(self) -> float:
        return self.info.frame_shift

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def emissions(self, samples: np.ndarray) -> np.ndarray:
        """Frames x columns of log-probabilities, from samples at `sample_rate`."""
        return self._run(self.info.fbank.compute(samples, self.sample_rate), None)

    def utterance_emissions(self, features: Features, utterance: Utterance) -> np.ndarray:
        """The same from stored features, which also know the utterance's speaker."""
        if features.fbank != self.info.fbank:
            raise InputError(f"the features are {features.fbank}, and the model was trained on {self.info.fbank}")
        by_speaker = self.info.normalise == "speaker"
        return self._run(utterance.frames, features.speaker_offset(utterance) if by_speaker else None)

    @torch.inference_mode()
    def _run(self, frames: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
        """One utterance at a time, so that a result does not depend on how the work was sharded."""
        lengths = np.array([len(frames)])
        arrays = [pad_frames([frames]), lengths, *([] if offset is None else [offset])]
        log_probs, length = self.network(*(torch.from_numpy(array).to(self.device) for array in arrays))
        return log_probs[0, : int(length)].cpu().numpy()
