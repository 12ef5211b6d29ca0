"""Pads the frames of several utterances into one array."""

from collections.abc import Sequence

import numpy as np

_STEP = 12  # padded lengths are multiples of this many frames
_GROWTH = 1.12


def padded_length(frames: np.ndarray) -> np.ndarray:
    """Rounds lengths up to a coarse grid, because torch prepares its kernels anew for each shape that it meets."""
    level = np.ceil(np.log(np.maximum(frames, _STEP) / _STEP) / np.log(_GROWTH))
    return np.maximum(_STEP * np.ceil(_GROWTH**level), frames).astype(np.int64)


def pad_frames(utterances: Sequence[np.ndarray], lengths: np.ndarray) -> np.ndarray:
    """Batch x frames x bins. An utterance is stretched to its entry of `lengths` by repeating or skipping frames."""
    first = utterances[0]
    batch = np.zeros((len(utterances), padded_length(lengths.max()), first.shape[1]), first.dtype)
    for row, frames, length in zip(batch, utterances, lengths, strict=True):
        row[:length] = frames[(2 * np.arange(length) + 1) * len(frames) // (2 * max(length, 1))]
    return batch
