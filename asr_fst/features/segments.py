"""Cuts endless audio into utterances where it is quiet."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

LONGEST = 30.0  # seconds
_HOP = 0.1  # seconds; loudness is measured, and cuts are made, in these steps
_SPEECH_RISE, _STEADY_RISE, _DEEPEST = 10.0, 4.0, 50.0  # decibels
_BANDS, _STEADY_BAND = 8, 4.5  # up to 4 kHz; and the decibels by which noise wavers in one
_QUIET_SHARE = 0.35  # of the way from the quietest step to the loudest
_LEAD_IN = 2.0  # seconds of steady sound that are kept before speech
_NEAR_CUT = 10  # frames


class Piece(NamedTuple):
    start: float  # seconds
    values: np.ndarray  # samples, or frames of features


def sample_power(samples: np.ndarray) -> float:
    return float(samples.var(dtype=np.float64))


def fbank_power(frames: np.ndarray) -> float:
    return float(np.exp(frames, dtype=np.float64).mean())


def is_steady_noise(samples: np.ndarray, rate: float) -> bool:
    """Whether this is digital silence, or a second or more in which no band of speech's spectrum rises or falls.

    Zeros at the ends do not count.
    """
    size, samples = round(_HOP * rate), np.trim_zeros(samples)
    if (hops := (len(samples) - 1) // size) < 1 / _HOP:
        return not np.diff(samples).any()
    windows = np.diff(samples)[: hops * size].reshape(hops, size) * np.hanning(size)  # The difference flattens rumble.
    spectra = np.abs(np.fft.rfft(windows)[:, round(100 * _HOP) : round(4000 * _HOP)]) ** 2
    levels = 10 * np.log10(np.stack([band.sum(1) for band in np.array_split(spectra, _BANDS, 1)]) + 1e-12)
    return bool(np.diff(np.percentile(levels, [20, 50, 100], 1), axis=0).max() < _STEADY_BAND)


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


class Splitter:
    """Gives pieces of at most `longest` seconds. The cuts do not depend on the sizes of the blocks that go in.

    With `pause`, a piece also ends as soon as it has been quiet for that long, and steady noise is skipped.
    Blocks hold `rate` samples or frames a second, and `power` measures some of those.
    """

    def __init__(
        self,
        rate: float,
        longest: float = LONGEST,
        pause: float = 0.0,
        power: Callable[[np.ndarray], float] = sample_power,
    ) -> None:
        self._rate, self._longest, self._pause, self._power = rate, longest, pause, power
        self._size = round(_HOP * rate)
        self._hops: list[np.ndarray] = []  # of the open piece
        self._levels: list[float] = []  # of each hop, in decibels
        self._rest = np.empty(0, np.float32)  # less than a hop
        self._done = 0  # hops before the open piece

    def push(self, block: np.ndarray) -> list[Piece]:
        """The pieces that end in this block. It is not copied, so it must not change afterwards."""
        values = np.concatenate([self._rest, block]) if len(self._rest) else block
        whole = len(values) - len(values) % self._size
        self._rest = values[whole:]
        return [piece for at in range(0, whole, self._size) for piece in self._add(values[at : at + self._size])]

    def pieces(self, blocks: Iterable[np.ndarray]) -> Iterator[Piece]:
        """Those of a whole recording."""
        for block in blocks:
            yield from self.push(block)
        yield from self.finish()

    def finish(self) -> list[Piece]:
        """The last pieces."""
        pieces = list(self._add(self._rest)) if len(self._rest) else []
        self._rest = self._rest[:0]
        return pieces + self.open_piece()

    def open_piece(self) -> list[Piece]:
        """The piece that has not ended yet, if there is one."""
        if not self._hops or (self._pause and _is_steady(self._levels)):
            return []
        return [self._piece([*self._hops, self._rest])]

    def _piece(self, hops: list[np.ndarray]) -> Piece:
        return Piece(self._done * self._size / self._rate, np.concatenate(hops))

    def _add(self, hop: np.ndarray) -> Iterator[Piece]:
        hops, levels, quiet = self._hops, self._levels, max(1, round(self._pause / _HOP))
        hops.append(hop)
        levels.append(10 * np.log10(self._power(hop) + 1e-12) if len(hop) == self._size or not levels else levels[-1])
        if self._pause and len(hops) > _LEAD_IN / _HOP and _is_steady(levels):
            cut = 1
        else:
            paused = self._pause and _ends_in_pause(levels, quiet)
            cut = len(hops) - quiet // 2 if paused else _quietest(levels) if len(hops) > self._longest / _HOP else 0
            if cut:
                yield self._piece(hops[:cut])
        del hops[:cut], levels[:cut]
        self._done += cut


def fitted(log_probs: np.ndarray, frames: int) -> np.ndarray:
    """A piece's output with this many frames. It repeats its last, or loses one that repeats its neighbour."""
    while len(log_probs) > max(frames, 1):
        changes = np.abs(np.diff(np.exp(log_probs[-_NEAR_CUT:].clip(max=0)), axis=0)).sum(1)
        log_probs = np.delete(log_probs, -1 - int(changes[::-1].argmin()), axis=0)
    return np.pad(log_probs, ((0, max(frames - len(log_probs), 0)), (0, 0)), "edge")[:frames]


def in_pieces(
    values: np.ndarray, splitter: Splitter, run: Callable[[np.ndarray], np.ndarray], frame_shift: float
) -> np.ndarray:
    """Runs a model on each piece. A piece starts at the frame nearest its time, so that times do not drift."""
    pieces = list(splitter.pieces([values]))
    if len(pieces) < 2:
        return run(values)
    lengths = np.diff([round(piece.start / frame_shift) for piece in pieces])
    parts = [fitted(run(piece.values), frames) for piece, frames in zip(pieces, lengths, strict=False)]
    return np.concatenate([*parts, run(pieces[-1].values)])
