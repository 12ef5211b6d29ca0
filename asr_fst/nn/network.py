"""A network is an encoder, which turns input frames into vectors, and a head, which scores those."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

Lengths = TypeVar("Lengths", Tensor, np.ndarray)


def frame_mask(lengths: Tensor, frames: int) -> Tensor:
    """Batch x frames x 1: true where a frame is not padding."""
    return (torch.arange(frames, device=lengths.device) < lengths[:, None])[:, :, None]


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Batch x 1 x channels: the mean over each utterance's own frames. `mask` may hold weights."""
    weights = mask.to(values.dtype)
    return (values * weights).sum(1, keepdim=True) / weights.sum(1, keepdim=True).clamp(min=1e-9)


class ParameterGroup(NamedTuple):
    parameters: Sequence[Tensor]
    rate: float = 1.0  # times the run's learning rate
    muon: bool = False  # for hidden matrices; AdamW trains all else


def matrices_and_others(network: nn.Module) -> list[ParameterGroup]:
    matrices = [module.weight for module in network.modules() if isinstance(module, nn.Linear)]
    others = [weight for weight in network.parameters() if not any(weight is matrix for matrix in matrices)]
    return [ParameterGroup(matrices, muon=True), ParameterGroup(others)]


class Part(nn.Module):
    """An encoder or a head. Those of its parameters that do not require a gradient are frozen."""

    def parameter_groups(self) -> list[ParameterGroup]:
        return [ParameterGroup(list(self.parameters()))]


class Encoder(Part, ABC):
    """`forward` takes padded inputs, their true lengths and perhaps more, and gives batch x frames x width."""

    @abstractmethod
    def output_lengths(self, lengths: Lengths) -> Lengths:
        """The frames that come out, for inputs of these lengths."""


class ColumnHead(Part):
    """Gives each frame's log-probabilities of the columns."""

    def __init__(self, width: int, columns: int) -> None:
        super().__init__()
        self.output = nn.Linear(width, columns)

    def forward(self, encoded: Tensor) -> Tensor:
        return self.output(encoded).float().log_softmax(2)


class Network(nn.Module):
    def __init__(self, encoder: Encoder, head: Part) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head

    def forward(self, features: Tensor, lengths: Tensor, *more: Tensor) -> tuple[Tensor, Tensor]:
        """The head's outputs, and their lengths."""
        return self.head(self.encoder(features, lengths, *more)), self.encoder.output_lengths(lengths)

    def learned(self) -> dict[str, Tensor]:
        """The tensors that training changes, and that files hold: buffers, and the parameters that are not frozen.

        Each has its name within the encoder or the head, unless the two share a name.
        """
        frozen = {name for name, weight in self.named_parameters() if not weight.requires_grad}
        tensors = {name: tensor for name, tensor in self.state_dict().items() if name not in frozen}
        short = {name.partition(".")[2]: tensor for name, tensor in tensors.items()}
        return short if len(short) == len(tensors) else tensors

    def load_learned(self, tensors: Mapping[str, Tensor]) -> None:
        own = self.learned()
        if {name: tensor.shape for name, tensor in own.items()} != {name: t.shape for name, t in tensors.items()}:
            raise ValueError("the tensors are another network's")
        for name, tensor in own.items():
            tensor.copy_(tensors[name])
