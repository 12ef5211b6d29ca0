"""Ties the alignments of training to the audio, with a Gaussian for each column.

The network hears far to both sides, so the loss alone lets it put a unit early or late, and at a high frame rate it may
find no alignment at all. A Gaussian hears one frame. Its scores join the network's in the transcript's paths, and the
same forward-backward re-estimates it, as in a classical HMM's flat start.
"""

import functools

import torch
from torch import Tensor
from torch.nn import functional

from asr_fst.features.fbank import CEPSTRA, cepstral_basis
from asr_fst.hmm.topology import Topology
from asr_fst.nn.network import frame_mask, masked_mean

_MEMORY = 0.9  # the share of the sums that a step keeps
_PRIOR_FRAMES = 3  # every Gaussian also has this many of the batch's average frame
_MIN_VARIANCE = 1.0
_LOWEST = -30.0  # below a frame's best score, so that an odd frame cannot decide an alignment


def default_weight(topology: Topology) -> float:
    """Units that fill their whole time need the Gaussians most, and those of one frame and a blank lose by them."""
    if not topology.blank:
        return 0.3
    return 0.1 if topology.min_frames > 1 else 0.0


@functools.cache
def _basis(bins: int, device: torch.device) -> Tensor:
    return torch.tensor(cepstral_basis(bins), dtype=torch.float32, device=device)


def _moments(features: Tensor, mask: Tensor, subsampling: int) -> Tensor:
    """Output frames x batch x (1, the cepstra and their slopes, and the squares of those); 0 outside the mask."""
    cepstra = ((features - masked_mean(features, mask)) * mask) @ _basis(features.shape[2], features.device)
    cepstra = functional.pad(cepstra, (0, 0, 1, -features.shape[1] % subsampling + 1))
    x = torch.cat([cepstra[:, 1:-1], cepstra[:, 2:] - cepstra[:, :-2]], 2).unflatten(1, (-1, subsampling)).mean(2)
    return (torch.cat([torch.ones_like(x[:, :, :1]), x, x * x], 2) * mask[:, ::subsampling]).transpose(0, 1)


class Anchor:
    """`sums` are each column's moments over recent steps, weighted by its posteriors."""

    def __init__(self, columns: int, subsampling: int, weight: float, device: torch.device) -> None:
        self.subsampling, self.weight = subsampling, weight
        self.sums = torch.zeros(columns, 1 + 4 * CEPSTRA, device=device)

    def guide(self, features: Tensor, lengths: Tensor, pauses: Tensor) -> Tensor:
        """Output frames x batch x columns: the weighted log-likelihoods of features without their augmentation."""
        self._frames = _moments(features, frame_mask(lengths, features.shape[1]) & ~pauses, self.subsampling)
        total = self._frames.sum((0, 1))
        sums = self.sums + total * (_PRIOR_FRAMES / total[0].clamp(min=1))
        mean, square = (sums[:, 1:] / sums[:, :1].clamp(min=1e-9)).chunk(2, 1)
        variance = (square - mean * mean).clamp(min=_MIN_VARIANCE)
        constant = (mean * mean / variance + variance.log()).sum(1, keepdim=True)
        scores = self._frames @ torch.cat([-0.5 * constant, mean / variance, -0.5 / variance], 1).T
        self._guide = (self.weight * (scores - scores.amax(2, keepdim=True)).clamp(min=_LOWEST)).requires_grad_()
        return self._guide

    def statistics(self, scale: float) -> Tensor:
        """The sums of the last batch, once the gradient of its guide is `scale` times the posteriors."""
        assert self._guide.grad is not None
        return self._guide.grad.flatten(0, 1).T @ self._frames.flatten(0, 1) / scale

    def learn(self, statistics: Tensor) -> None:
        self.sums = _MEMORY * self.sums + statistics
