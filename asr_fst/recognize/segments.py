"""Cuts endless audio into utterances where it is quiet."""

from collections.abc import Iterable, Iterator

import numpy as np

LONGEST = 30.0  # seconds
_HOP = 0.1  # seconds; loudness is measured, and cuts are made, in these steps
_SPEECH_RISE, _STEADY_RISE, _DEEPEST = 10.0, 4.0, 50.0  # decibels
_QUIET_SHARE = 0.35  # of the way from the quietest step to the loudest
_LEAD_IN = 2.0  # seconds of steady sound that are kept before speech


def _hops(blocks: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    rest = np.empty(0, np.float32)
    for block in blocks:
        rest = np.concatenate([rest, block])
        while len(rest) >= size:
            yield rest[:size]
            rest = rest[size:]
    if len(rest):
        yield rest


def _ends_in_pause(levels: list[float], hops: int) -> bool:
    loudest = max(levels)
    floor = max(min(levels), loudest - _DEEPEST)
    return loudest - floor > _SPEECH_RISE and max(levels[-hops:]) < floor + _QUIET_SHARE * (loudest - floor)


def _is_steady(levels: list[float]) -> bool:
    return max(levels) - min(levels) < _STEADY_RISE


def _quietest(levels: list[float]) -> int:
    """The best place for a cut in the later two thirds."""
    power = np.convolve(10 ** (np.array(levels) / 10), [1, 3, 3, 1], "valid")
    first = len(power) // 3
    return len(power) + 1 - int(np.argmin(power[first:][::-1]))


def split_at_pauses(
    blocks: Iterable[np.ndarray], rate: int, longest: float = LONGEST, pause: float = 0.0
) -> Iterator[tuple[float, np.ndarray]]:
    """Pieces of at most `longest` seconds, each with its start time. The cuts do not depend on the blocks' sizes.

    With `pause`, a piece also ends as soon as it has been quiet for that long, and steady noise is skipped.
    """
    size, quiet = round(_HOP * rate), max(1, round(pause / _HOP))
    hops: list[np.ndarray] = []
    levels: list[float] = []
    done = 0
    for hop in _hops(blocks, size):
        hops.append(hop)
        levels.append(
            10 * np.log10(hop.var(dtype=np.float64) + 1e-12) if len(hop) == size or not levels else levels[-1]
        )
        if pause and len(hops) > _LEAD_IN / _HOP and _is_steady(levels):
            cut = 1
        else:
            paused = pause and _ends_in_pause(levels, quiet)
            cut = len(hops) - quiet // 2 if paused else _quietest(levels) if len(hops) > longest / _HOP else 0
            if cut:
                yield done * size / rate, np.concatenate(hops[:cut])
        del hops[:cut], levels[:cut]
        done += cut
    if hops and not (pause and _is_steady(levels)):
        yield done * size / rate, np.concatenate(hops)
