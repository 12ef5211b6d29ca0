"""How sure an error rate is. Errors come in bursts, so the unit of chance is the utterance, not the word."""

from collections.abc import Sequence

import numpy as np

from asr_fst.scoring.errors import ErrorCounts

_FEWEST_UTTERANCES = 10  # with fewer, a bootstrap's interval is far too narrow
_RESAMPLES = 2000
_SHUFFLES = 10_000


def interval(parts: Sequence[int], wholes: Sequence[int]) -> tuple[float, float] | None:
    """The 95% bootstrap interval of sum(parts) / sum(wholes), in percent; None if they are too few or all alike."""
    if len(parts) < _FEWEST_UTTERANCES:
        return None
    pairs, counts = np.unique(np.array([parts, wholes]).T, axis=0, return_counts=True)
    sums = np.random.default_rng(0).multinomial(len(parts), counts / len(parts), _RESAMPLES) @ pairs
    low, high = np.percentile(100 * sums[:, 0] / np.maximum(sums[:, 1], 1), [2.5, 97.5])
    return (float(low), float(high)) if high - low > 1e-9 else None


def error_interval(utterances: Sequence[ErrorCounts]) -> tuple[float, float] | None:
    """With no error at all a bootstrap has nothing to draw, so the upper end is a binomial one."""
    errors, words = [u.errors for u in utterances], [u.words for u in utterances]
    return (
        interval(errors, words) if any(errors) or len(errors) < _FEWEST_UTTERANCES else binomial_interval(0, sum(words))
    )


def binomial_interval(count: int, total: int) -> tuple[float, float]:
    """Wilson's 95% interval, in percent."""
    z, total = 1.96, max(total, 1)
    middle, spread = count + z * z / 2, z * (count * (1 - count / total) + z * z / 4) ** 0.5
    return max(0.0, 100 * (middle - spread) / (total + z * z)), min(100.0, 100 * (middle + spread) / (total + z * z))


def p_value(first: Sequence[ErrorCounts], second: Sequence[ErrorCounts]) -> float:
    """The chance of so large a gap between equally good systems: a two-sided, paired permutation test."""
    gaps = np.array([a.errors - b.errors for a, b in zip(first, second, strict=True)])
    sizes, counts = np.unique(np.abs(gaps), return_counts=True)
    flipped = np.random.default_rng(0).binomial(counts, 0.5, (_SHUFFLES, len(sizes)))
    extreme = np.abs((counts - 2 * flipped) @ sizes) >= abs(gaps.sum())
    return float((extreme.sum() + 1) / (_SHUFFLES + 1))
