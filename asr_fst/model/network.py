"""The acoustic model: filterbanks in, log-probabilities of columns out."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from asr_fst.model.settings import NetworkSettings

_INPUT_SCALE = 0.3  # brings log mel energies, less their mean, to about unit variance


def frame_mask(lengths: Tensor, frames: int) -> Tensor:
    """Batch x frames x 1: true where a frame is not padding."""
    return (torch.arange(frames, device=lengths.device) < lengths[:, None])[:, :, None]


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Batch x 1 x channels: the mean over each utterance's own frames."""
    weights = mask.to(values.dtype)
    return (values * weights).sum(1, keepdim=True) / weights.sum(1, keepdim=True).clamp(min=1)


class _Front(nn.Module):
    """Lowers the frame rate. Its filters slide over frequency too, which carries over to unseen voices."""

    def __init__(self, bins: int, settings: NetworkSettings) -> None:
        super().__init__()
        stride, channels = settings.subsampling, settings.front_channels
        self.margins = (stride // 2, stride + stride // 2)
        self.first = nn.Conv2d(1, channels, (stride + 2 * (stride // 2), 8), (stride, 4), (0, 2))
        self.second = nn.Conv2d(channels, channels, 3, (1, 2), 1)
        self.project = nn.Linear(channels * ((bins // 4 + 1) // 2), settings.width)

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        padded = functional.pad(features, (0, 0, self.margins[0], self.margins[1] - 1))
        x = self.first(padded[:, :, :, None].permute(0, 3, 1, 2)).contiguous(memory_format=torch.channels_last)
        mask = frame_mask(lengths, x.shape[2]).to(x.dtype)
        x = functional.relu(self.second(functional.relu(x) * mask[:, None]))
        return self.project(x.permute(0, 2, 3, 1).flatten(2)), mask


class _Attention(nn.Module):
    """Self-attention over the utterance; the convolutions around it supply positions."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.inputs = nn.Linear(width, 3 * width)
        self.output = nn.Linear(width, width)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        parts = self.inputs(self.norm(x)).chunk(3, dim=2)
        query, key, value = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts)
        bias = ((mask - 1) * 1e4).transpose(1, 2)[:, None]
        mixed = functional.scaled_dot_product_attention(query, key, value, attn_mask=bias)
        return self.output(mixed.transpose(1, 2).flatten(2))


class _Block(nn.Module):
    """Attention if asked for, then a depthwise convolution over time and a feed-forward layer."""

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        width, kernel = settings.width, settings.kernel
        self.dropout = settings.dropout
        self.attention = _Attention(width, settings.heads) if settings.heads else None
        self.convolution = nn.Conv2d(width, width, (kernel, 1), padding=(kernel // 2, 0), groups=width)
        self.norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, settings.expansion * width)
        self.down = nn.Linear(settings.expansion * width, width)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        if self.attention is not None:
            x = x + self.attention(x, mask)
        # As a channels-last image one pixel wide, the input needs no copy and gets the CPU's fast depthwise code.
        y = self.convolution((x * mask).unsqueeze(2).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).squeeze(2)
        y = functional.relu(self.up(self.norm(y)))
        if self.training and self.dropout:
            # One draw for each utterance and channel: a draw for each value would take longer than the layer.
            y = y * functional.dropout(torch.ones_like(y[:, :1]), self.dropout)
        return x + self.down(y)


class Network(nn.Module):
    """An utterance gives the same output alone as in a padded batch."""

    def __init__(self, bins: int, columns: int, settings: NetworkSettings) -> None:
        super().__init__()
        self.subsampling = settings.subsampling
        self.front = _Front(bins, settings)
        self.blocks = nn.ModuleList(_Block(settings) for _ in range(settings.layers))
        self.norm = nn.LayerNorm(settings.width)
        self.output = nn.Linear(settings.width, columns)

    def forward(self, features: Tensor, lengths: Tensor, offsets: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Maps batch x frames x bins, and the true lengths, to log-probabilities and their lengths.

        Each utterance's mean is taken off. `offsets` (batch x 1 x bins) are added to those means, to make them the
        speakers'.
        """
        mask = frame_mask(lengths, features.shape[1])
        mean = masked_mean(features, mask)
        features = (features - (mean if offsets is None else mean + offsets)) * (mask * _INPUT_SCALE)
        lengths = (lengths + self.subsampling - 1) // self.subsampling
        x, mask = self.front(features, lengths)
        for block in self.blocks:
            x = block(x, mask)
        return self.output(self.norm(x)).float().log_softmax(2), lengths
