"""Pads the frames of several utterances into one array."""

from collections.abc import Sequence

import numpy as np

_STEP = 12  # padded lengths are multiples of this many frames
_GROWTH = 1.12


def padded_length(frames: np.ndarray) -> np.ndarray:
    """Rounds lengths up to a coarse grid, because torch prepares its kernels anew for each shape that it meets."""
    level = np.ceil(np.log(np.maximum(frames, _STEP) / _STEP) / np.log(_GROWTH))
    return np.maximum(_STEP * np.ceil(_GROWTH**level), frames).astype(np.int64)


def stretched(frames: np.ndarray, length: int) -> np.ndarray:
    """Brings an utterance to this length by repeating or skipping frames."""
    return frames[(2 * np.arange(length) + 1) * len(frames) // (2 * max(length, 1))]


def pad_frames(utterances: Sequence[np.ndarray]) -> np.ndarray:
    """Batch x frames x bins, as float32."""
    longest = padded_length(np.array(max(map(len, utterances))))
    batch = np.zeros((len(utterances), longest, utterances[0].shape[1]), np.float32)
    for row, frames in zip(batch, utterances, strict=True):
        row[: len(frames)] = frames
    return batch
