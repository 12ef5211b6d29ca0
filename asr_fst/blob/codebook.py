"""Replaces costs by their places in a short list."""

import numpy as np


def _cells(values: np.ndarray, counts: np.ndarray, size: int) -> np.ndarray:
    """Groups sorted values into at most `size` runs, as dense as the sixth root of the values' own density.

    The cube root would give the least squared error, but would move rare costs far. No gap takes more than one
    cell's share, so outliers waste none.
    """
    gaps = (np.diff(values) ** 5 * (counts[1:] + counts[:-1])) ** (1 / 6)
    share = np.inf
    for _ in range(200):
        share, before = np.minimum(gaps, share).sum() / (size - 1), share
        if share > 0.999 * before:
            break
    steps = np.concatenate([[0], np.minimum(gaps / share, 1).cumsum()])
    return np.unique(np.minimum(steps.astype(np.int64), size - 1), return_inverse=True)[1]


def encode_costs(costs: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """A codebook of at most `2 ** bits` costs, and the code of each cost. Code 0 is the cost 0.

    Zero and infinity stay exact, and no two other costs change places.
    """
    given = np.flatnonzero(costs)
    values, index, counts = np.unique(costs[given], return_inverse=True, return_counts=True)
    if len(values) >= 1 << bits:
        finite = np.isfinite(values)
        # The two signs share no cell, so that no cost passes zero.
        cells = 2 * _cells(values[finite].astype(np.float64), counts[finite], (1 << bits) - 3) + (values[finite] > 0)
        cells = np.unique(np.append(cells, np.full((~finite).sum(), cells[-1] + 1)), return_inverse=True)[1]
        values, index = np.bincount(cells, values * counts) / np.bincount(cells, counts), cells[index]
    codes = np.zeros(len(costs), np.int32)
    codes[given] = index + 1
    return np.append(0, values).astype(np.float32), codes
