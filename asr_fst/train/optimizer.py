"""The optimiser: Muon for the hidden matrices, AdamW for all else."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from asr_fst.nn.network import ParameterGroup

_WARM_UP = 0.05  # of the whole run
_MOMENTUM = 0.9


def learning_rate_factor(progress: float) -> float:
    """Rises in a line to 1, and falls in a line to nearly 0, as `progress` goes from 0 to 1."""
    return max(min(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP)), 0.01)


def _orthogonalised(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Brings the singular values of each wide matrix near 1, by Keller Jordan's Newton-Schulz iteration."""
    x = (matrices / (torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True) + 1e-12)).to(dtype)
    for _ in range(4):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


def _wide(matrix: Tensor) -> Tensor:
    return matrix.T if matrix.shape[0] > matrix.shape[1] else matrix


class Muon(torch.optim.Optimizer):
    """Momentum, orthogonalised, and scaled to take AdamW's learning rates. A group's matrices have one shape."""

    def __init__(self, groups: list[dict[str, Any]], dtype: torch.dtype) -> None:
        super().__init__(groups, {"lr": 0.0})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            matrices, rate = group["params"], group["lr"]
            gradients = torch.stack([_wide(torch.zeros_like(m) if m.grad is None else m.grad) for m in matrices])
            momentum = self.state[matrices[0]].setdefault("momentum", gradients.clone())
            momentum.lerp_(gradients, 1 - _MOMENTUM)
            updates = _orthogonalised(gradients.lerp_(momentum, _MOMENTUM), self.dtype).float()
            for matrix, update in zip(matrices, updates, strict=True):
                matrix.mul_(1 - rate * group["weight_decay"])
                _wide(matrix).add_(update, alpha=-0.2 * rate * math.sqrt(max(matrix.shape)))


class Optimizer:
    """Trains the parameters of some groups, each at its own rate, and leaves the frozen ones alone."""

    def __init__(self, groups: Iterable[ParameterGroup], weight_decay: float, dtype: torch.dtype) -> None:
        by_shape, by_decay = defaultdict(list), defaultdict(list)
        for group in groups:
            for weight in (weight for weight in group.parameters if weight.requires_grad):
                if group.muon:
                    by_shape[group.rate, _wide(weight).shape].append(weight)
                else:
                    by_decay[group.rate, weight.ndim > 1].append(weight)
        muon = [{"params": weights, "weight_decay": weight_decay} for weights in by_shape.values()]
        adam = [{"params": weights, "weight_decay": weight_decay * decays} for (_, decays), weights in by_decay.items()]
        self._rates = [rate for rate, _ in (*by_shape, *by_decay)]
        self._parts: list[torch.optim.Optimizer] = [Muon(muon, dtype)] if muon else []
        self._parts += [torch.optim.AdamW(adam, betas=(0.9, 0.98), fused=True)] if adam else []

    def step(self, learning_rate: float) -> None:
        groups = (group for part in self._parts for group in part.param_groups)
        for group, rate in zip(groups, self._rates, strict=True):
            group["lr"] = learning_rate * rate
        for part in self._parts:
            part.step()

    def state(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self._parts]

    def load(self, state: list[dict[str, Any]]) -> None:
        for part, saved in zip(self._parts, state, strict=True):
            part.load_state_dict(saved)
