"""Random changes to a batch of log mel energies, on whichever device holds it."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from asr_fst.features.fbank import DECIBEL, FLOOR

_MASK_FRAMES = 12  # the longest time mask
_NOISE_SNR_DB = (5.0, 30.0)
_COLOURS = 6  # cosines that make up a random spectral shape


def _uniform(low: float, high: float, like: Tensor, *shape: int) -> Tensor:
    return torch.empty(len(like), *shape, device=like.device).uniform_(low, high)


def _cosines(bins: int, like: Tensor) -> Tensor:
    orders = torch.arange(1, _COLOURS + 1, device=like.device)[:, None]
    return torch.cos(orders * torch.linspace(0, math.pi, bins, device=like.device)) / orders


def warp_matrices(features: Tensor, amount: float) -> Tensor:
    """Batch x bins x bins. Multiplying by it moves formants smoothly by up to about `amount` bins, as voices differ."""
    bins = features.shape[2]
    places = torch.arange(bins, device=features.device)
    orders = torch.arange(1, 4, device=features.device)[:, None]
    shifts = _uniform(-amount, amount, features, 3) @ (torch.sin(orders * places * (math.pi / (bins - 1))) / orders)
    sources = (places + shifts).clamp(0, bins - 1)
    return (1 - (sources[:, None, :] - places[:, None]).abs()).clamp(min=0)


def add_noise(features: Tensor, mask: Tensor, share: float) -> Tensor:
    """Adds steady noise of a random colour and level to that share of the utterances."""
    count = round(share * len(features) + float(torch.rand(())) - 0.5)  # rows come in random order
    if count <= 0:
        return features
    energies, weights = features[:count].exp(), mask[:count]
    level = (energies.mean(2, keepdim=True) * weights).sum(1, keepdim=True) / weights.sum(1, keepdim=True)
    colour = (_uniform(-3, 3, energies, 1, _COLOURS) @ _cosines(features.shape[2], features)).softmax(2)
    noise = level * colour * features.shape[2] * 10 ** (-0.1 * _uniform(*_NOISE_SNR_DB, energies, 1, 1))
    flutter = torch.rand(features.shape[1:], device=features.device) * torch.rand_like(features[0]) * 4
    return torch.cat([torch.addcmul(energies, noise, flutter).log(), features[count:]])


def mix(features: Tensor, noise: Tensor, mask: Tensor) -> Tensor:
    """Adds these energies to each utterance, at a random level."""
    energies = features.exp()
    speech, other = ((values * mask).sum((1, 2), keepdim=True) for values in (energies, noise))
    return torch.addcmul(energies, noise, speech / other * 10 ** (-0.1 * _uniform(*_NOISE_SNR_DB, speech, 1, 1))).log()


def reverberate(features: Tensor, rooms: Tensor) -> Tensor:
    """Spreads each frame's energy over the later ones, by the shares in `rooms` (batch x delays x bins)."""
    energies, filters = (values.transpose(1, 2).flatten(0, 1) for values in (features.exp(), rooms.flip(1)))
    heard = functional.conv1d(functional.pad(energies, (rooms.shape[1] - 1, 0)), filters[:, None], groups=len(filters))
    return heard.unflatten(0, (len(features), -1)).transpose(1, 2).clamp(min=math.exp(FLOOR)).log()


def change_gain(features: Tensor, decibels: float) -> Tensor:
    """The network takes off any gain, but for this: the faint parts of quiet audio sink to the filterbank's floor."""
    return (features + _uniform(-decibels, decibels, features, 1, 1) * DECIBEL).clamp(min=FLOOR)


def _spans(size: int, starts: Tensor, widths: Tensor) -> Tensor:
    """Batch x size: 0 inside any of the spans, and 1 elsewhere."""
    places = torch.arange(size, device=starts.device) - starts[:, :, None]
    return (~((places >= 0) & (places < widths[:, :, None])).any(1)).float()


def spec_augment(
    features: Tensor, mean: Tensor, time_share: float, bin_share: float, longest: float = _MASK_FRAMES
) -> Tensor:
    """Sets about those shares of the frames and of the bins to `mean`, in random spans."""
    frames, bins = features.shape[1:]
    count = math.ceil(2 * time_share * frames / longest)
    widths = _uniform(0, 2 * time_share * frames / max(count, 1), features, count)
    times = _spans(frames, _uniform(0, 1, features, count) * (frames - widths), widths)
    widths = _uniform(0, bin_share * bins, features, 2)
    bands = _spans(bins, _uniform(0, 1, features, 2) * (bins - widths), widths)
    return torch.lerp(mean, features, times[:, :, None] * bands[:, None, :])
