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


def plan_batches(lengths: np.ndarray, budget: int, rng: np.random.Generator | None) -> tuple[np.ndarray, np.ndarray]:
    """Groups inputs of about one length into batches of at most `budget` padded frames, shuffled if `rng` is given.

    Returns an order of them, and each batch's start and end in it. One over the budget is a batch by itself.
    """
    padded = padded_length(lengths)
    order = rng.permutation(len(lengths)) if rng else np.arange(len(lengths))
    order = order[np.argsort(-padded[order], kind="stable")]
    edges = [0]
    while edges[-1] < len(order):
        edges.append(edges[-1] + max(budget // int(padded[order[edges[-1]]]), 1))
    spans = np.column_stack([edges[:-1], edges[1:]]).astype(np.int64)
    return order, rng.permutation(spans) if rng else spans
