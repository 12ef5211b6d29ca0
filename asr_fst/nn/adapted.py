"""What trains above a pretrained encoder's frozen layers: its top layers, if any, and then residual blocks of ours."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from asr_fst.hub.encoders import Stack
from asr_fst.hub.fast import speed_up
from asr_fst.nn.convolutional import Block
from asr_fst.nn.network import Encoder, Lengths, ParameterGroup, frame_mask, matrices_and_others
from asr_fst.nn.settings import NetworkSettings

_OF_POSITIONS = ("relative_k_proj", "linear_pos", "rel_attn_embed")  # These parts of a layer stay as they are.


class LowRank(nn.Module):
    """A frozen linear layer plus a trained product of two thin matrices, which starts at zero (Hu et al., 2021)."""

    def __init__(self, frozen: nn.Linear, rank: int) -> None:
        super().__init__()
        self.frozen = frozen
        self.down = nn.Parameter(torch.randn(rank, frozen.in_features) * frozen.in_features**-0.5)
        self.up = nn.Parameter(torch.zeros(frozen.out_features, rank))

    @property
    def weight(self) -> Tensor:
        return self.frozen.weight + self.up @ self.down

    @property
    def bias(self) -> Tensor:
        return self.frozen.bias

    def forward(self, x: Tensor) -> Tensor:
        return self.frozen(x) + functional.linear(functional.linear(x, self.down), self.up)


def _unfreeze(layers: nn.Module, rank: int) -> None:
    """All weights train or, with a rank, the layer norms and an adapter for each linear layer."""
    for name, module in layers.named_modules():
        trains = isinstance(module, nn.LayerNorm) if rank else not name.endswith(_OF_POSITIONS)
        for weight in module.parameters(recurse=False):
            weight.requires_grad_(trains)
    for parent in list(layers.modules()) if rank else ():
        for name, layer in parent.named_children():
            if isinstance(layer, nn.Linear) and name not in _OF_POSITIONS:
                setattr(parent, name, LowRank(layer, rank))


class _Blocks(nn.Module):
    """Stacks frames for the blocks, and then makes several outputs of each."""

    def __init__(self, inputs: int, settings: NetworkSettings) -> None:
        super().__init__()
        self.subsampling, self.upsampling, self.dropout = settings.subsampling, settings.upsampling, settings.dropout
        self.standardise: Any = nn.BatchNorm1d(inputs, affine=False, momentum=0.02)
        self.project = nn.Linear(inputs * settings.subsampling, settings.width)
        self.blocks = nn.ModuleList(Block(settings) for _ in range(settings.layers))
        self.spread = (
            nn.Linear(settings.width, settings.width * self.upsampling) if self.upsampling > 1 else nn.Identity()
        )
        self.norm = nn.LayerNorm(settings.width)

    def _track(self, frames: Tensor, real: Tensor) -> None:
        """Updates the running statistics from every other real frame. To select those would wait for a GPU."""
        norm, weights = self.standardise, (real * (real.cumsum(0) % 2)).float()
        count = weights.sum()
        mean = weights @ frames / count
        variance = weights @ (frames - mean).square() / (count - 1)
        for running, new in ((norm.running_mean, mean), (norm.running_var, variance)):
            running.lerp_(new.where(new.isfinite(), running), norm.momentum)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        norm, step = self.standardise, self.subsampling
        if self.training:
            with torch.autocast(x.device.type, enabled=False):
                self._track(x.detach().float().flatten(0, 1), mask.flatten())
        scale = torch.rsqrt(norm.running_var + norm.eps)
        scale = functional.dropout(scale.expand(len(x), 1, -1), self.dropout, self.training)
        x = functional.pad((x - norm.running_mean) * scale * mask, (0, 0, 0, step))
        mask = mask[:, ::step].to(x.dtype)
        x = self.project(x[:, : mask.shape[1] * step].reshape(len(x), mask.shape[1], -1))
        for block in self.blocks:
            x = block(x, mask, None)
        return self.norm(self.spread(x).reshape(len(x), -1, x.shape[2]))


class AdaptedEncoder(Encoder):
    """With no blocks, the output is the pretrained encoder's own. That one's dropout and batch statistics stay off."""

    def __init__(self, top: Stack, inputs: int, settings: NetworkSettings) -> None:
        super().__init__()
        _unfreeze(top.layers, settings.rank)
        self.top, self.settings = top, settings
        self.own = _Blocks(inputs, settings) if settings.layers else None
        self._fast_top: Callable[..., Tensor] | None = None

    def train(self, mode: bool = True) -> "AdaptedEncoder":
        super().train(mode)
        self.top.eval()
        return self

    def output_lengths(self, lengths: Lengths) -> Lengths:
        return self.settings.output_frames(lengths)

    def parameter_groups(self) -> list[ParameterGroup]:
        own = matrices_and_others(self.own) if self.own else []
        return [*own, ParameterGroup(list(self.top.parameters()), self.settings.top_rate)]

    def for_inference(self, device: torch.device, precision: str) -> None:
        """Merges the adapters into their layers, and runs those as `speed_up` does."""
        for parent in list(self.top.modules()):
            for name, layer in parent.named_children():
                if isinstance(layer, LowRank):
                    layer.frozen.weight = nn.Parameter(layer.weight.detach(), requires_grad=False)
                    setattr(parent, name, layer.frozen)
        if precision != "float32" and self.top.layers:
            self._fast_top = speed_up(self.top, device, precision)

    def forward(self, frames: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Without `lengths`, no frame is padding."""
        mask = None if lengths is None else frame_mask(lengths, frames.shape[1])
        x = (self._fast_top or self.top)(frames, None if mask is None else mask[:, :, 0]).float()
        if self.own is None:
            return x
        return self.own(x, torch.ones_like(x[:, :, :1], dtype=torch.bool) if mask is None else mask)
