"""Our encoder for live audio: the same layers, but each hears only the past and a few frames ahead.

A *step* reads `subsampling` feature frames, and gives the output of the frame `delay` steps before. The *state* is all
that later steps need of earlier ones, and starts as zeros. blob/runtime/asr_fst_network.c repeats this arithmetic.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from asr_fst.features.fbank import DECIBEL, FLOOR
from asr_fst.nn.convolutional import INPUT_SCALE, Block, ConvolutionalEncoder
from asr_fst.nn.network import ColumnHead, Network, frame_mask, masked_mean
from asr_fst.nn.settings import NetworkSettings
from asr_fst.nn.spans import speech_weights, voice_levels

QUIET_FRAMES = 60  # Speech rises above the quietest of the last so many feature frames,
RISE = 5 * DECIBEL  # by this much to count at all, and by twice this much to count in full.
LOUDNESS = 0.3  # A frame also counts by its energy to this power, so that speech soon outweighs what came before.
MEMORY = 300.0  # frames of speech, after which a frame counts 1/e as much
GAIN_PRIOR, VOICE_PRIOR = 8.0, 50.0  # frames of speech, after which half of a mean is taken off
LOWEST = -9.0  # So far below the mean, all is silence.
CEILING = 40.0  # above any level; the state holds levels as depths below it
_FRONT_DELAY = 2  # steps from the middle of what the front hears to its end
_LONGEST_PIECE = 768  # steps; a piece's running means cost the square of its length


class _State:
    """Hands out the parts of a flat state in turn, and gathers their new values. With no state, they are zeros."""

    def __init__(self, flat: Tensor | None) -> None:
        self._flat, self._read, self.parts = flat, 0, list[Tensor]()

    def take(self, like: Tensor, steps: int) -> Tensor:
        shape = (like.shape[0], steps, *like.shape[2:])
        start, self._read = self._read, self._read + math.prod(shape[1:])
        return (
            like.new_zeros(shape) if self._flat is None else self._flat[:, start : self._read].reshape(shape).to(like)
        )

    def keep(self, values: Tensor, steps: int = 1) -> Tensor:
        self.parts.append(values[:, values.shape[1] - steps :])
        return values

    def with_past(self, x: Tensor, steps: int) -> Tensor:
        return self.keep(torch.cat([self.take(x, steps), x], 1), steps) if steps else x


class _RunningMeans(NamedTuple):
    """Means over the speech so far. Pauses neither count in them, nor make them forget."""

    shares: Tensor  # batch x steps x steps: of each step of this piece, in each mean
    carried: Tensor  # batch x steps x 1: the share of the mean before this piece
    heard: Tensor  # batch x steps x 1: the frames of speech that are remembered

    @classmethod
    def of(cls, levels: Tensor, usual: Tensor, stride: int, state: _State) -> "_RunningMeans":
        window = QUIET_FRAMES // stride
        depths = state.with_past(CEILING - levels, window - 1).transpose(1, 2)
        quietest = CEILING - functional.max_pool1d(depths, window, 1).transpose(1, 2)
        speech = ((levels - quietest) / RISE - 1).clamp(0, 1) * stride
        ages = speech.cumsum(1) / MEMORY
        kept, before = (ages.transpose(1, 2) - ages).clamp(max=0).exp().tril(), (-ages).exp()
        heard = state.keep(kept @ speech + before * state.take(speech, 1))
        weights = speech * (LOUDNESS * (levels - usual)).exp()
        earlier = before * state.take(weights, 1)
        totals = state.keep(kept @ weights + earlier).clamp(min=1e-12)
        return cls(kept * weights.transpose(1, 2) / totals, earlier / totals, heard)

    def mean(self, x: Tensor, state: _State) -> Tensor:
        return state.keep(torch.addcmul(self.shares @ x, self.carried.to(x), state.take(x, 1)))

    def trust(self, prior: float) -> Tensor:
        return self.heard / (self.heard + prior)


def _convolved(layer: nn.Conv2d, x: Tensor) -> Tensor:
    """For batch x steps x bins x channels, with no padding in time."""
    padding = 0, int(layer.padding[1])
    image = functional.conv2d(x.permute(0, 3, 1, 2), layer.weight, layer.bias, layer.stride, padding, 1, layer.groups)
    return image.permute(0, 2, 3, 1)


class StreamingEncoder(ConvolutionalEncoder):
    usual: Tensor  # the mean frame of the training speech, which stands in until a speaker's is known

    def __init__(self, bins: int, settings: NetworkSettings) -> None:
        super().__init__(bins, settings)
        self.delay, self.kernel = settings.delay, settings.kernel
        self.register_buffer("usual", torch.zeros(bins))
        ends = [round(n * max(self.delay - _FRONT_DELAY, 0) / settings.layers) for n in range(settings.layers + 1)]
        self.aheads = [min(b - a, self.kernel // 2) for a, b in zip(ends, ends[1:], strict=False)]  # of each block

    def front_convolutions(self) -> Iterator[nn.Conv2d]:
        return (layer for layer in (self.front.first, self.front.middle, self.front.second) if layer is not None)

    def forward(self, features: Tensor, lengths: Tensor, offsets: Tensor | None = None) -> Tensor:
        """Whole utterances. Digital silence follows each, to bring out its last frames."""
        mask, stride = frame_mask(lengths, features.shape[1]), self.subsampling
        if self.training:
            mean = masked_mean(features.detach(), speech_weights(features, mask))
            middle = mean.sort(0).values[(len(mean) - 1) // 2, 0]
            self.usual.lerp_(middle.where(middle.isfinite(), self.usual), 1 - 0.98 * self.usual.any())
        more = -features.shape[1] % stride + self.delay * stride
        features, outputs, state = functional.pad(features.where(mask, FLOOR), (0, 0, 0, more), value=FLOOR), [], None
        for piece in features.unflatten(1, (-1, stride)).split(_LONGEST_PIECE, 1):
            encoded, state = self.steps(piece, state)
            outputs.append(encoded)
        return torch.cat(outputs, 1)[:, self.delay :]

    def steps(self, features: Tensor, flat_state: Tensor | None) -> tuple[Tensor, Tensor]:
        """The outputs for batch x steps x subsampling x bins, and the state after them."""
        state = _State(flat_state)
        with torch.autocast(features.device.type, enabled=False):
            x, means = self._normalised(features, state)
        x = x[:, :, :, None]
        for layer in self.front_convolutions():
            x = functional.relu(_convolved(layer, state.with_past(x, layer.kernel_size[0] - layer.stride[0])))
        x = self.front.project(x.flatten(2))
        means, trust = means._replace(shares=means.shares.to(x)), means.trust(VOICE_PRIOR).to(x)
        for block, ahead in zip(self.blocks, self.aheads, strict=True):
            assert isinstance(block, Block)
            window = state.with_past(x, self.kernel - 1)
            y = _convolved(block.convolution, window[:, :, None])[:, :, 0]
            y = torch.addcmul(y, trust, means.mean(y, state), value=-1) if self.adapts else y
            x = window.narrow(1, self.kernel - 1 - ahead, x.shape[1]) + block.feed_forward(y)
        return self.norm(x), torch.cat([part.flatten(1).float() for part in state.parts], 1)

    def _normalised(self, groups: Tensor, state: _State) -> tuple[Tensor, _RunningMeans]:
        """Takes off the running mean: its gain almost at once, and its shape as more speech is heard."""
        frames, usual = groups.mean(2), self.usual[None, None]
        means = _RunningMeans.of(voice_levels(frames)[:, :, None], voice_levels(usual), self.subsampling, state)
        mean = means.mean(frames - usual, state)
        gain = mean.mean(2, keepdim=True)
        mean = usual + gain * means.trust(GAIN_PRIOR) + (mean - gain) * means.trust(VOICE_PRIOR)
        return (groups - mean[:, :, None]).flatten(1, 2).clamp(min=LOWEST) * INPUT_SCALE, means


class Steps(nn.Module):
    """A streaming network with its head, for batch x steps x subsampling x bins."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        assert isinstance(network.encoder, StreamingEncoder) and isinstance(network.head, ColumnHead)
        self.encoder, self.head = network.encoder, network.head

    def forward(self, features: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor]:
        encoded, state = self.encoder.steps(features, state)
        return self.head(encoded), state
