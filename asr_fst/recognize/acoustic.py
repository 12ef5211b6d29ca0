"""What recognition needs from an acoustic model, whatever runs it. Importing this needs no torch."""

from pathlib import Path
from typing import Protocol

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.symbols import SymbolTable
from asr_fst.hmm.units import MODEL_FILE, is_model_dir
from asr_fst.hub.names import PRECISIONS


class AcousticModel(Protocol):
    @property
    def tokens(self) -> SymbolTable:
        """The model's tokens; 0 is the blank."""

    @property
    def sample_rate(self) -> int:
        """Of the samples that `emissions` takes."""

    @property
    def frame_shift(self) -> float:
        """Seconds from one frame of emissions to the next."""

    @property
    def folder(self) -> Path | None:
        """The folder with the model's model.json; None for another tool's CTC model."""

    def emissions(self, samples: np.ndarray) -> np.ndarray:
        """Frames x columns of log-probabilities, from one channel of float32 samples in [-1, 1]."""


def is_export(folder: Path) -> bool:
    return is_model_dir(folder) and any(folder.glob("*.onnx")) and not (folder / "weights.pt").exists()


def load_acoustic_model(name: str | Path, precision: str = "auto") -> AcousticModel:
    """A model dir, an export folder (run by onnxruntime), or a Hugging Face CTC model by name or folder.

    `precision` is that of a pretrained network's arithmetic.
    """
    if precision not in PRECISIONS:
        raise InputError(f"the precision is {precision}; it must be one of {', '.join(PRECISIONS)}")
    folder = Path(name)
    if is_export(folder):
        from asr_fst.recognize.onnx import OnnxModel

        return OnnxModel.load(folder)
    if is_model_dir(folder):
        from asr_fst.nn.trained import TrainedModel

        return TrainedModel.load(folder, precision=precision)
    if folder.exists() and not (folder / "config.json").exists():
        cause = f"this is not a model's folder (it has no {MODEL_FILE} or config.json); train (stage 5) makes one"
        raise InputError(cause, name)
    from asr_fst.recognize.pretrained import PretrainedModel

    return PretrainedModel(name, precision)
