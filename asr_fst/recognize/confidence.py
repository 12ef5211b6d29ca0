"""The chance that a word is right, by logistic regression on what the search knows of it."""

import json
from pathlib import Path

import numpy as np

from asr_fst.io.store import stored_json
from asr_fst.jobs.outputs import Kind, whole_file
from asr_fst.lattice.hypothesis import Hypothesis

CONFIDENCE_JSON, VERSION = "confidence.json", 1
CUES = ("constant", "posterior", "misfit", "misfit_around", "duration")
USUAL_WEIGHTS = np.array([-0.13, 0.72, -0.21, -0.24, -0.11])  # from the dev sets of several recipes together
_CERTAIN = 1e-3  # A posterior counts as no nearer than this to 0 or 1.
_MARGIN, _AROUND = 0.12, 0.5  # seconds to each side of a word
_PULL = 2.0  # of the usual weights; it keeps a dev set with few errors from giving extreme ones
_BINS = 10


def word_cues(best: Hypothesis, misfits: np.ndarray, frame_shift: float) -> np.ndarray:
    """Words x `CUES`, for words that have their lattice posteriors. `misfits` are those of `Search`."""
    starts, ends = np.array(best.starts, int), np.array(best.ends, int)
    seconds, shares = (ends - starts) * frame_shift, np.clip(best.confidences or [], _CERTAIN, 1 - _CERTAIN)

    def total(values: np.ndarray, margin: float) -> np.ndarray:
        sums, reach = np.append(0, values.cumsum()), round(margin / frame_shift)
        return (sums.take(ends + reach, mode="clip") - sums.take(starts - reach, mode="clip")).clip(0)

    own, around = total(misfits, _MARGIN) / (seconds + 2 * _MARGIN), total(misfits.clip(0), _AROUND)
    cues = np.log(shares / (1 - shares)), own, np.log1p(around), np.log(seconds)
    return np.column_stack([np.ones(len(starts)), *cues])


def confidences(cues: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(cues @ weights / 2)


def fit_weights(cues: np.ndarray, right: np.ndarray, pull: float = _PULL) -> np.ndarray:
    """The most likely weights, given which words are `right`, by Newton's method with limited steps."""
    weights = USUAL_WEIGHTS.copy()
    for _ in range(50):
        chances = confidences(cues, weights)
        slope = cues.T @ (right - chances) - pull * (weights - USUAL_WEIGHTS)
        step = np.linalg.solve((cues.T * chances * (1 - chances)) @ cues + pull * np.eye(len(CUES)), slope)
        weights += step / max(1, 2 * np.abs(step).max())
    return weights


def calibration_error(chances: np.ndarray, right: np.ndarray) -> float:
    """The expected one, in percent: the gap between confidence and accuracy in ten bins, weighted by their words."""
    gaps = np.bincount((chances * _BINS).astype(int).clip(max=_BINS - 1), chances - right)
    return float(100 * np.abs(gaps).sum() / max(len(right), 1))


def write_weights(weights: np.ndarray, path: Path) -> None:
    with whole_file(path, Kind("a calibration", rb'\{\s*"version": 1,\s*"constant"')) as partial:
        values = {"version": VERSION} | dict(zip(CUES, weights.round(4).tolist(), strict=True))
        partial.write_text(json.dumps(values, indent=1) + "\n")


def read_weights(folder: Path | None) -> np.ndarray:
    """Those in an export folder, or else the usual ones."""
    if not folder or not (folder / CONFIDENCE_JSON).exists():
        return USUAL_WEIGHTS
    with stored_json(folder / CONFIDENCE_JSON, "calibration", VERSION, "calibrate") as values:
        return np.asarray_chkfinite([float(values[name]) for name in CUES])
