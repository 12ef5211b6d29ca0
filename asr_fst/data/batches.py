"""Batches of utterances of about one length."""

from collections.abc import Sequence

import numpy as np

_STEP = 12  # padded lengths are multiples of this many frames
_GROWTH = 1.12


def padded_length(frames: np.ndarray) -> np.ndarray:
    """Rounds lengths up to a coarse grid, because torch prepares its kernels anew for each shape that it meets."""
    level = np.ceil(np.log(np.maximum(frames, _STEP) / _STEP) / np.log(_GROWTH))
    return np.maximum(_STEP * np.ceil(_GROWTH**level), frames).astype(np.int64)


def plan_batches(lengths: np.ndarray, budget: int, rng: np.random.Generator | None = None) -> list[np.ndarray]:
    """Groups the indices of `lengths` into batches of at most `budget` padded frames, shuffled if `rng` is given.

    An utterance that is longer than the budget is a batch of its own.
    """
    padded = padded_length(lengths)
    order = rng.permutation(len(lengths)) if rng else np.arange(len(lengths))
    order = order[np.argsort(-padded[order], kind="stable")]
    batches, start = [], 0
    while start < len(order):
        batches.append(order[start : start + max(budget // padded[order[start]], 1)])
        start += len(batches[-1])
    return [batches[index] for index in rng.permutation(len(batches))] if rng else batches


def pad_frames(utterances: Sequence[np.ndarray], lengths: np.ndarray) -> np.ndarray:
    """Batch x frames x bins. An utterance is stretched to its entry of `lengths` by repeating or skipping frames."""
    first = utterances[0]
    batch = np.zeros((len(utterances), padded_length(lengths.max()), first.shape[1]), first.dtype)
    for row, frames, length in zip(batch, utterances, lengths, strict=True):
        row[:length] = frames[(2 * np.arange(length) + 1) * len(frames) // (2 * max(length, 1))]
    return batch
