"""Batches of utterances of about one length."""

import numpy as np

from asr_fst.features.padding import padded_length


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
