"""Our own encoder: convolutions over filterbanks, and then residual blocks."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from asr_fst.nn.network import Encoder, Lengths, ParameterGroup, frame_mask, masked_mean
from asr_fst.nn.settings import NetworkSettings

_INPUT_SCALE = 0.3  # brings log mel energies, less their mean, to about unit variance
_SHORTEST_SPAN = 200  # feature frames
_MAX_SPANS = 7


class _Front(nn.Module):
    """Lowers the frame rate. Its filters slide over frequency too, which carries over to unseen voices."""

    def __init__(self, bins: int, settings: NetworkSettings) -> None:
        super().__init__()
        self.stride = stride = settings.subsampling
        channels = outputs = settings.front_channels
        if settings.front_layers == 2:
            self.first = nn.Conv2d(1, channels, (stride + 2 * (stride // 2), 8), (stride, 4), (stride // 2, 2))
            self.middle = None
        else:
            later = 2 if stride > 2 and stride % 2 == 0 else 1
            stride, half, outputs = stride // later, (channels + 1) // 2, 2 * channels
            self.first = nn.Conv2d(1, half, (stride + 2 * (stride // 2), 6), (stride, 2), (stride // 2, 2))
            self.middle = nn.Conv2d(half, channels, (later + 2, 4), (later, 2), 1)
        self.second = nn.Conv2d(channels, outputs, 3, (1, 2), 1)
        self.project = nn.Linear(outputs * ((bins // 4 + 1) // 2), settings.width)

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """`lengths` are in output frames."""
        padded = functional.pad(features, (0, 0, 0, self.stride - 1))
        x = self.first(padded[:, :, :, None].permute(0, 3, 1, 2)).contiguous(memory_format=torch.channels_last)
        if self.middle is not None:
            mask = frame_mask(lengths * self.middle.stride[0], x.shape[2]).to(x.dtype)
            x = self.middle(functional.relu(x) * mask[:, None])
        mask = frame_mask(lengths, x.shape[2]).to(x.dtype)
        x = functional.relu(self.second(functional.relu(x) * mask[:, None]))
        return self.project(x.permute(0, 2, 3, 1).flatten(2)), mask


class _Spans:
    """Stretches of the utterances, over each of which every channel is brought to mean 0 and variance 1.

    That takes off much of what a speaker and a room add. A span is the whole utterance, but training cuts some into
    equal parts, so that a model of long utterances works on short ones too.
    """

    def __init__(self, mask: Tensor, lengths: Tensor, shortest: float | None) -> None:
        self.members = mask  # batch x frames x spans
        if shortest:
            sizes = torch.empty_like(lengths, dtype=torch.float32).uniform_(shortest, _MAX_SPANS * shortest)
            counts = (lengths / sizes).round().clamp(1, _MAX_SPANS)
            spans = (torch.arange(mask.shape[1], device=mask.device) * (counts / lengths)[:, None]).floor()
            self.members = (spans[:, :, None] == torch.arange(_MAX_SPANS, device=mask.device)) * mask
        self.means = (self.members / self.members.sum(1, keepdim=True).clamp(min=1)).transpose(1, 2)

    def normalised(self, x: Tensor) -> Tensor:
        x = x - self.members @ (self.means @ x)
        return x * (self.members @ torch.rsqrt(self.means @ (x * x) + 1e-3))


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

    def forward(self, x: Tensor, mask: Tensor, spans: _Spans | None) -> Tensor:
        if self.attention is not None:
            x = x + self.attention(x, mask)
        # As a channels-last image one pixel wide, the input needs no copy and gets the CPU's fast depthwise code.
        y = self.convolution((x * mask).unsqueeze(2).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).squeeze(2)
        y = functional.relu(self.up(self.norm(spans.normalised(y) if spans else y)))
        if self.training and self.dropout:
            # One draw for each utterance and channel: a draw for each value would take longer than the layer.
            y = y * functional.dropout(torch.ones_like(y[:, :1]), self.dropout)
        return x + self.down(y)


class ConvolutionalEncoder(Encoder):
    """An utterance gives the same output alone as in a padded batch."""

    def __init__(self, bins: int, settings: NetworkSettings) -> None:
        super().__init__()
        self.subsampling = settings.subsampling
        self.adapts = settings.adapt == "utterance"
        self.front = _Front(bins, settings)
        self.blocks = nn.ModuleList(_Block(settings) for _ in range(settings.layers))
        self.norm = nn.LayerNorm(settings.width)

    def output_lengths(self, lengths: Lengths) -> Lengths:
        return (lengths + self.subsampling - 1) // self.subsampling

    def parameter_groups(self) -> list[ParameterGroup]:
        matrices = [module.weight for module in self.modules() if isinstance(module, nn.Linear)]
        others = [weight for weight in self.parameters() if not any(weight is matrix for matrix in matrices)]
        return [ParameterGroup(matrices, muon=True), ParameterGroup(others)]

    def forward(self, features: Tensor, lengths: Tensor, offsets: Tensor | None = None) -> Tensor:
        """Each utterance's mean is taken off. `offsets` (batch x 1 x bins) turn those means into the speakers'."""
        mask = frame_mask(lengths, features.shape[1])
        mean = masked_mean(features, mask)
        features = (features - (mean if offsets is None else mean + offsets)) * (mask * _INPUT_SCALE)
        lengths = self.output_lengths(lengths)
        x, mask = self.front(features, lengths)
        shortest = _SHORTEST_SPAN / self.subsampling if self.training else None
        spans = _Spans(mask, lengths, shortest) if self.adapts else None
        for block in self.blocks:
            x = block(x, mask, spans)
        return self.norm(x)
