"""Moves the edges of units from the frames that a model gives them to where the sound changes.

A model with a blank marks a unit with a frame or two, and leaves the rest of it blank. So neighbours share the gap
between them at a change of the spectrum, and a word beside a pause reaches as far as its sound. Each edge is the mean
of the places nearby, weighted by how well they suit.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

STEP = 0.01  # seconds between the frames of `sound_cues`
CHANGE, LOUDNESS = 0, 1  # their columns

_WINDOW = 0.016
_BLOCK = 120  # frames at a time, since page faults of larger arrays cost more than the sums
_BANDS = np.array([100, 300, 600, 1000, 1500, 2250, 3500, 5250])  # their lower edges, in Hz
_RANGE = 50.0  # dB below a band's peak, where all is silence
_SOUND, _QUIET, _SOFTNESS = 10.0, 10, 9.0  # Sound is so many dB above that percentile, give or take so many.

_LEFT_SHARE, _CHANGE_POWER = 0.4, 2.4  # Frames, here and below, are those of the cues.
_SHORTEST_PAUSE, _REACH = 4, 30


class Habits(NamedTuple):
    """How a kind of model places its units."""

    spread: float  # of the edge between two units
    lead: tuple[float, float]  # the usual frames of a word before its units, and their spread
    tail: tuple[float, float]  # the same, after them
    shortest_gap: int  # that may hold a pause


MARKING = Habits(2.5, (2.0, 4.0), (8.0, 4.0), 12)
FILLING = Habits(1.0, (0.0, 2.0), (-2.0, 2.0), 6)  # Its units have several states, and are anchored to the sound.


def sound_cues(samples: np.ndarray, rate: int) -> np.ndarray:
    """For each frame: the log of the spectrum's change at its start, and its loudness, from -1 for quiet to 1."""
    hop, size, count = STEP * rate, 2 * round(_WINDOW * rate / 2), round(len(samples) / rate / STEP)
    if not count:
        return np.empty((0, 2), np.float32)
    padded = np.pad(np.diff(samples, prepend=samples[0]), (round((size - hop) / 2), size))  # Slopes have no rumble.
    frames, shape = sliding_window_view(padded, size), np.hanning(size).astype(np.float32)
    bands, powers = (_BANDS[rate / 2 > _BANDS] * _WINDOW / 2 + 0.5).astype(int), []
    for first in range(0, count, _BLOCK):
        windows = frames[(np.arange(first, min(first + _BLOCK, count)) * hop).astype(int)] * shape
        spectra = np.fft.rfft(windows[:, : size // 2] + windows[:, size // 2 :])  # every other frequency
        powers.append(np.add.reduceat(np.abs(spectra) ** 2, bands, 1))
    levels = 10 * np.log10(np.concatenate(powers) + 1e-10)
    levels = np.maximum(levels, levels.max(0) - _RANGE)
    wide = np.pad(levels, ((2, 1), (0, 0)), "edge")
    change = np.abs(wide[3:] + wide[2:-1] - wide[1:-2] - wide[:-3]).mean(1) / 20
    rise = (levels - np.percentile(levels, _QUIET, 0)).mean(1)
    return np.column_stack([np.log(change + 0.2), np.tanh((rise - _SOUND) / _SOFTNESS)]).astype(np.float32)


def _best_places(usual: np.ndarray, spread: float, scores: np.ndarray, reach: int) -> np.ndarray:
    """`scores` has one for the start of each frame, and for the end of the last."""
    places = (usual.round().astype(int)[:, None] + np.arange(-reach, reach + 1)).clip(0, len(scores) - 1)
    weights = scores[places] - ((places - usual[:, None]) / spread) ** 2 / 2
    weights = np.exp(weights - weights.max(1, keepdims=True))
    return (weights * places).sum(1) / weights.sum(1)


def widened(times: np.ndarray, joined: np.ndarray, cues: np.ndarray, habits: Habits) -> np.ndarray:
    """The starts and ends of units of speech, in seconds. A unit that is `joined` to the next has no pause after it."""
    if not times.size:
        return times
    starts, ends = times / STEP
    gaps, heard = starts[1:] - ends[:-1], np.append(0, cues[:, LOUDNESS].cumsum(dtype=float))
    before = np.flatnonzero((gaps >= habits.shortest_gap - 0.5) & ~joined[:-1])
    tails = _best_places(ends[[*before, -1]] + habits.tail[0], habits.tail[1], heard, _REACH)
    leads = _best_places(starts[[0, *(before + 1)]] - habits.lead[0], habits.lead[1], -heard, _REACH)
    change = np.append(cues[:, CHANGE], 0) * _CHANGE_POWER
    shared = _best_places(ends[:-1] + _LEFT_SHARE * gaps, habits.spread, change, round(3 * habits.spread))
    edges = np.column_stack([np.append(leads[0], shared), np.append(shared, tails[-1])])
    paused = leads[1:] - tails[:-1] >= _SHORTEST_PAUSE
    edges[before[paused], 1], edges[before[paused] + 1, 0] = tails[:-1][paused], leads[1:][paused]
    # Each unit keeps a frame, and so its place in the order.
    least = (np.arange(edges.size) + 1) // 2
    return (np.maximum.accumulate(edges.ravel() - least) + least).reshape(-1, 2).T * STEP
