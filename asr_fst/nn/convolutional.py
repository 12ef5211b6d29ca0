"""Our own encoder: convolutions over filterbanks, and then residual blocks."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from asr_fst.nn.network import Encoder, Lengths, ParameterGroup, frame_mask, masked_mean, matrices_and_others
from asr_fst.nn.settings import NetworkSettings
from asr_fst.nn.spans import Spans, phrase_means, speech_weights

INPUT_SCALE = 0.3  # brings log mel energies, less their mean, to about unit variance
_LOWEST = -8.0  # 35 dB below the mean of speech, all is silence: digital zeros too, whatever the gain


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


class Block(nn.Module):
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

    def forward(self, x: Tensor, mask: Tensor, spans: Spans | None) -> Tensor:
        if self.attention is not None:
            x = x + self.attention(x, mask)
        # As a channels-last image one pixel wide, the input needs no copy and gets the CPU's fast depthwise code.
        y = self.convolution((x * mask).unsqueeze(2).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).squeeze(2)
        return x + self.feed_forward(spans.normalised(y) if spans else y)

    def feed_forward(self, y: Tensor) -> Tensor:
        y = functional.relu(self.up(self.norm(y)))
        if self.training and self.dropout:
            # One draw for each utterance and channel: a draw for each value would take longer than the layer.
            y = y * functional.dropout(torch.ones_like(y[:, :1]), self.dropout)
        return self.down(y)


class ConvolutionalEncoder(Encoder):
    """An utterance gives the same output alone as in a padded batch."""

    def __init__(self, bins: int, settings: NetworkSettings) -> None:
        super().__init__()
        self.subsampling = settings.subsampling
        self.adapts, self.by_speech = settings.adapt == "utterance", settings.mean_of == "speech"
        self.front = _Front(bins, settings)
        self.blocks = nn.ModuleList(Block(settings) for _ in range(settings.layers))
        self.norm = nn.LayerNorm(settings.width)

    def output_lengths(self, lengths: Lengths) -> Lengths:
        return (lengths + self.subsampling - 1) // self.subsampling

    def parameter_groups(self) -> list[ParameterGroup]:
        return matrices_and_others(self)

    def forward(self, features: Tensor, lengths: Tensor, offsets: Tensor | None = None) -> Tensor:
        """The mean frame is taken off. `offsets` (batch x 1 x bins) turn an utterance's mean into its speaker's."""
        mask, step = frame_mask(lengths, features.shape[1]), self.subsampling
        if self.by_speech:
            with torch.autocast(features.device.type, enabled=False):
                weights = speech_weights(features, mask)
                spans = Spans.of_speech(weights, self.training)
                features = spans.centred(features)
                if not self.adapts:  # Otherwise the blocks take off more than this could, and need longer spans.
                    features = features - phrase_means(features, weights)
                features = features.clamp(min=_LOWEST)
        else:
            mean = masked_mean(features, mask)
            features = features - (mean if offsets is None else mean + offsets)
        lengths = self.output_lengths(lengths)
        x, mask = self.front(features * (mask * INPUT_SCALE), lengths)
        if self.adapts and self.by_speech:
            spans = Spans.weighted(spans.members[:, ::step], weights[:, ::step])
        elif self.adapts:
            spans = Spans.of_all_frames(mask, lengths, step, self.training)
        for block in self.blocks:
            x = block(x, mask, spans if self.adapts else None)
        return self.norm(x)
