"""The optimiser: Muon for the hidden matrices, AdamW for all else."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from asr_fst.nn.network import Network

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
    """Momentum, orthogonalised, and scaled to take AdamW's learning rates. Matrices of one shape go together."""

    def __init__(self, matrices: Iterable[Tensor], weight_decay: float, dtype: torch.dtype) -> None:
        shapes = defaultdict(list)
        for matrix in matrices:
            shapes[_wide(matrix).shape].append(matrix)
        super().__init__([{"params": group} for group in shapes.values()], {"lr": 0.0, "weight_decay": weight_decay})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            matrices, rate = group["params"], group["lr"]
            gradients = torch.stack([_wide(matrix.grad) for matrix in matrices])
            momentum = self.state[matrices[0]].setdefault("momentum", gradients.clone())
            momentum.lerp_(gradients, 1 - _MOMENTUM)
            updates = _orthogonalised(gradients.lerp_(momentum, _MOMENTUM), self.dtype).float()
            for matrix, update in zip(matrices, updates, strict=True):
                matrix.mul_(1 - rate * group["weight_decay"])
                _wide(matrix).add_(update, alpha=-0.2 * rate * math.sqrt(max(matrix.shape)))


def make_optimizers(network: Network, weight_decay: float, dtype: torch.dtype) -> list[torch.optim.Optimizer]:
    """Optimisers that between them hold every weight. The caller sets their learning rates."""
    hidden = [m.weight for m in network.modules() if isinstance(m, nn.Linear) and m is not network.output]
    others = [p for p in network.parameters() if not any(p is matrix for matrix in hidden)]
    groups = [
        {"params": [p for p in others if p.ndim > 1], "weight_decay": weight_decay},
        {"params": [p for p in others if p.ndim == 1], "weight_decay": 0.0},
    ]
    return [Muon(hidden, weight_decay, dtype), torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)]
