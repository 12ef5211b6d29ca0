"""Mixes channels into one: their mean, but with a channel turned over where the mean would cancel.

A miswired microphone or cable gives one channel the opposite sign. The signs are chosen for each window of 50 ms
from the channels' covariance over the last second. They change only if the next half second agrees, and only then
does the output wait for it. Windows are counted from the first sample, so the sizes of the blocks do not matter.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

_WINDOW = 0.05  # seconds
_BEHIND, _AHEAD = 20, 10  # windows
# The power of the channels' sum, over the sum of their powers. It is 1 for unrelated channels and 0 for opposite ones.
_CANCELLING, _AGREEING = 0.2, 1.2
_SILENCE = 1e-8  # a power, about that of the last two bits of 16


def _windows(blocks: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    rest = None
    for block in blocks:
        block = block if rest is None else np.concatenate([rest, block])
        whole = len(block) - len(block) % size
        yield from (np.ascontiguousarray(block[at : at + size], np.float32) for at in range(0, whole, size))
        rest = block[whole:]
    if rest is not None and len(rest):
        yield np.ascontiguousarray(rest, np.float32)


def _covariance(window: np.ndarray) -> np.ndarray:
    centred = window.T.astype(np.float64, order="C")
    centred -= centred.mean(axis=1, keepdims=True)
    return centred @ centred.T / len(window)


def _better_signs(signs: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    if not (power := covariance.trace()) > _SILENCE * _BEHIND:
        return signs
    if covariance.sum() > _AGREEING * power:
        return np.ones_like(signs)
    if signs @ covariance @ signs < _CANCELLING * power:
        signs = np.where(covariance[covariance.diagonal().argmax()] < 0, -1, 1).astype(np.float32)
    return signs * signs[0]


def mixed(blocks: Iterable[np.ndarray], rate: float, channels: int) -> Iterator[np.ndarray]:
    """Blocks of samples x channels as blocks of samples."""
    if channels == 1:
        yield from (block[:, 0] for block in blocks)
        return
    coming = ((window, _covariance(window)) for window in _windows(blocks, max(round(_WINDOW * rate), 1)))
    ahead: deque[tuple[np.ndarray, np.ndarray]] = deque()
    behind, signs = np.zeros((_BEHIND, channels, channels)), np.ones(channels, np.float32)
    for count, (window, covariance) in enumerate(iter(lambda: ahead.popleft() if ahead else next(coming, None), None)):
        behind[count % _BEHIND] = covariance
        if (_better_signs(signs, recent := behind.sum(axis=0)) != signs).any():
            ahead.extend(islice(coming, _AHEAD - len(ahead)))
            signs = _better_signs(signs, recent + sum(later for _, later in ahead))
        yield (window * signs).mean(axis=1)
