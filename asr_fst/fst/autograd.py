"""Ties a graph's weights to torch. An operation computes its own gradient in NumPy, and hands it over here."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.autograd.function import once_differentiable

from asr_fst.errors import InputError
from asr_fst.fst.core import Fst

Backward = Callable[[np.ndarray], Sequence[np.ndarray | None]]


def with_weights(fst: Fst, cost: Any = None, final: Any = None) -> Fst:
    """The graph with new costs for its arcs, its final states or both. Gradients flow back to those that are tensors.

    Values are copied to the CPU now, as float32, so call this again after each step of an optimiser.
    """
    old = torch.from_numpy(fst.weights) if fst.tracked is None else fst.tracked
    parts = []
    for name, given, kept in (("cost", cost, old[: fst.num_arcs]), ("final", final, old[fst.num_arcs :])):
        parts.append(kept if given is None else torch.as_tensor(given).to("cpu", torch.float32))
        if parts[-1].shape != kept.shape:
            raise InputError(
                f"`{name}` needs {len(kept)} values for this graph, and has shape {tuple(parts[-1].shape)}"
            )
    tracked = torch.cat(parts)
    values, arcs = tracked.detach().numpy(), fst.arcs.copy()
    arcs["cost"] = values[: fst.num_arcs]
    tracking = tracked if tracked.requires_grad else None
    return replace(fst, arcs=arcs, final=values[fst.num_arcs :].copy(), tracked=tracking).validated()


class Tracked(torch.autograd.Function):
    """`apply(values, backward, *inputs)` is `values` as a tensor; `backward` turns its gradient into the inputs'."""

    @staticmethod
    def forward(ctx: Any, values: np.ndarray, backward: Backward, *inputs: torch.Tensor | None) -> torch.Tensor:
        ctx.to_inputs = backward
        return torch.from_numpy(values)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        gradients = ctx.to_inputs(gradient.numpy())
        return None, None, *(None if own is None else torch.from_numpy(own).float() for own in gradients)
