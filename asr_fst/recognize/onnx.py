"""Runs an exported model through onnxruntime. It needs no torch."""

import importlib.util
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from asr_fst.errors import InputError
from asr_fst.features.fbank import Fbank
from asr_fst.features.frozen import with_enough_samples
from asr_fst.fst.symbols import SymbolTable
from asr_fst.nn.model_dir import ModelInfo
from asr_fst.recognize.live import LiveNetwork

ONNX_FILE = "model.onnx"
INPUTS, OUTPUTS = ("features", "lengths"), ("log_probs", "log_probs_lengths")
STEP_INPUTS, STEP_OUTPUTS = ("features", "state"), ("log_probs", "next_state")  # of a streaming network
SAMPLES = "samples"  # the one input of a model on a pretrained encoder, which has only the first output


def require_packages(*names: str) -> None:
    if missing := [name for name in names if not importlib.util.find_spec(name)]:
        raise InputError(f"this needs {' and '.join(missing)}: pip install {' '.join(missing)}")


def open_session(path: Path) -> Any:
    require_packages("onnxruntime")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the search runs between calls
    try:
        return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no narrower class
        raise InputError(f"onnxruntime cannot load it ({error}); run export-onnx again", path) from None


@dataclass(frozen=True)
class OnnxModel:
    """An `AcousticModel` from the folder that export-onnx writes."""

    session: Any
    info: ModelInfo
    tokens: SymbolTable
    sample_rate: int
    frame_shift: float
    folder: Path

    @classmethod
    def load(cls, folder: str | Path) -> "OnnxModel":
        info, session = ModelInfo.load(folder), open_session(Path(folder) / ONNX_FILE)
        ends = [(end.name, end.shape[2:]) for end in (*session.get_inputs(), *session.get_outputs())]
        widths = [[info.frontend.num_bins], [], [info.hmms.num_columns], []]
        expected = list(zip(INPUTS + OUTPUTS, widths, strict=True))
        if info.network.streaming:
            widths[0] = [info.network.subsampling, info.frontend.num_bins]
            expected = list(zip(STEP_INPUTS + STEP_OUTPUTS, widths, strict=True))
        if ends != (expected if isinstance(info.frontend, Fbank) else [(SAMPLES, []), expected[2]]):
            raise InputError(
                f"{ONNX_FILE} is not of the model that model.json describes; run export-onnx again", folder
            )
        return cls(session, info, info.tokens, info.frontend.sample_rate, info.frame_shift, Path(folder))

    def steps(self, features: np.ndarray, state: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """As `StreamingModel.steps`."""
        state = np.zeros(self.session.get_inputs()[1].shape, np.float32) if state is None else state
        log_probs, state = self.session.run(STEP_OUTPUTS, dict(zip(STEP_INPUTS, (features[None], state), strict=True)))
        return log_probs[0], state

    def emissions(self, samples: np.ndarray) -> np.ndarray:
        """Frames x columns of log-probabilities, from samples at `sample_rate`."""
        if self.info.network.streaming:
            network = LiveNetwork(self)
            return np.concatenate([network.push(samples), network.finish()])
        if not isinstance(self.info.frontend, Fbank):
            padded = with_enough_samples(samples, self.sample_rate).astype(np.float32)
            return self.session.run(OUTPUTS[:1], {SAMPLES: padded[None]})[0][0]
        frames = self.info.frontend.compute(samples, self.sample_rate)
        if not len(frames):
            return np.empty((0, self.info.hmms.num_columns), np.float32)
        inputs = frames[None], np.array([len(frames)], np.int64)
        log_probs, lengths = self.session.run(OUTPUTS, dict(zip(INPUTS, inputs, strict=True)))
        return log_probs[0, : lengths[0]]
