"""Means and variances over stretches of an utterance, which take off much of what a speaker and a room add.

If they were of all frames, a second of silence more would shift every input. So each frame counts by how much it
is like speech, and a stretch is so many seconds of speech, whatever pauses lie within it.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

_MAX_SPANS = 7
_TRAINING_FRAMES = 200  # the shortest span of all frames
_SPEECH_FRAMES, _TRAINING_SPEECH_FRAMES = 400, (150, 1000)
_DECIBEL = 0.2303  # in log energy
_FAR = 1e4
_PAUSE_REACH = 20  # frames to either side, so a pause lasts 0.4 s
_PRIOR_FRAMES = 10


def _nearby_highest(levels: Tensor, mask: Tensor, reach: int) -> Tensor:
    return functional.max_pool1d(levels.masked_fill(~mask, -_FAR)[:, None], 2 * reach + 1, 1, reach)[:, 0]


def _ramp(levels: Tensor, low_db: float, high_db: float) -> Tensor:
    return ((levels / _DECIBEL - low_db) / (high_db - low_db)).clamp(0, 1)


def voice_bins(bins: int) -> slice:
    """Where voices are loudest."""
    return slice(bins // 16, 5 * bins // 8)


def voice_levels(features: Tensor) -> Tensor:
    return features[:, :, voice_bins(features.shape[2])].mean(2)


def speech_weights(features: Tensor, mask: Tensor) -> Tensor:
    """Batch x frames x 1, from nearly 0 to 1, whatever the gain.

    Speech rises above the quietest frame within 0.4 s, which no steady sound does, and is not far below the loudest
    within 1.5 s, as a breath or a change of noise is. Where there is none, all frames count alike.
    """
    inside = mask[:, :, 0]
    levels = voice_levels(features) * inside
    sums, counts = (functional.avg_pool1d(x[:, None], 7, 1, 3)[:, 0] for x in (levels, inside.float()))
    levels = sums / counts.clamp(min=0.1)  # Smoothed so, steady noise wavers by less than 3 dB.
    rises = _ramp(levels + _nearby_highest(-levels, inside, 40), 3, 6)
    is_loud = _ramp(levels - _nearby_highest(levels, inside, 150), -30, -20)
    return (rises * is_loud + 1e-4)[:, :, None] * mask


def phrase_means(values: Tensor, weights: Tensor) -> Tensor:
    """For each frame, the weighted mean between the pauses around it. It is drawn to 0 where a phrase is short."""
    paused = (functional.max_pool1d(weights.transpose(1, 2), 2 * _PAUSE_REACH + 1, 1, _PAUSE_REACH) < 0.1).long()
    numbers = functional.pad((paused[:, :, 1:] - paused[:, :, :-1]).clamp(min=0), (1, 0)).cumsum(2).transpose(1, 2)
    parts = torch.cat([weights, weights * values], 2)
    numbers = numbers.expand_as(parts)
    sums = torch.zeros_like(parts).scatter_add(1, numbers, parts).gather(1, numbers)
    return sums[:, :, 1:] / (sums[:, :, :1] + _PRIOR_FRAMES)


def _sizes(low: float, high: float, like: Tensor) -> Tensor:
    return torch.empty_like(like, dtype=torch.float32).uniform_(low, high)


class Spans(NamedTuple):
    """Training varies their length, so that a model of long utterances works on short ones too."""

    members: Tensor  # batch x frames x spans: each frame's shares, which add up to 1
    means: Tensor  # batch x spans x frames: times some values, it gives their mean in each span

    @classmethod
    def weighted(cls, members: Tensor, weights: Tensor) -> "Spans":
        shares = members * weights
        return cls(members, (shares / shares.sum(1, keepdim=True).clamp(min=1e-9)).transpose(1, 2))

    @classmethod
    def of_speech(cls, weights: Tensor, training: bool) -> "Spans":
        """Equal amounts of speech, each fading into the next."""
        totals = weights.sum(1, keepdim=True).clamp(min=1e-9)
        sizes = _sizes(*_TRAINING_SPEECH_FRAMES, totals) if training else _SPEECH_FRAMES
        counts = (totals / sizes).round().clamp(1, _MAX_SPANS)
        places = torch.minimum((weights.cumsum(1) * (counts / totals) - 0.5).clamp(min=0), counts - 1)
        members = (1 - (places - torch.arange(_MAX_SPANS, device=weights.device)).abs()).clamp(min=0)
        return cls.weighted(members * (weights > 0), weights)

    @classmethod
    def of_all_frames(cls, mask: Tensor, lengths: Tensor, subsampling: int, training: bool) -> "Spans":
        """The whole utterance or, in training, equal parts of it."""
        if not training:
            return cls.weighted(mask, mask)
        shortest = _TRAINING_FRAMES / subsampling
        counts = (lengths / _sizes(shortest, _MAX_SPANS * shortest, lengths)).round().clamp(1, _MAX_SPANS)
        spans = (torch.arange(mask.shape[1], device=mask.device) * (counts / lengths)[:, None]).floor()
        return cls.weighted((spans[:, :, None] == torch.arange(_MAX_SPANS, device=mask.device)) * mask, mask)

    def centred(self, x: Tensor) -> Tensor:
        return x - self.members @ (self.means @ x)

    def normalised(self, x: Tensor) -> Tensor:
        """Every channel with mean 0 and variance 1."""
        x = self.centred(x)
        return x * (self.members @ torch.rsqrt(self.means @ (x * x) + 1e-3))
