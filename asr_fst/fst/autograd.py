"""Gradients: back through arc maps, and from sums over paths. Of the operations, only this file needs torch."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.autograd.function import once_differentiable

from asr_fst.errors import InputError
from asr_fst.fst.arc_map import ArcMap
from asr_fst.fst.core import Fst
from asr_fst.fst.distance import SETTLED, Distances, most_passes
from asr_fst.jit import hot_kernel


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


class MappedWeights(torch.autograd.Function):
    """The weights of an operation's result, as sums of its inputs' weights."""

    @staticmethod
    def forward(ctx: Any, result: Fst, maps: Sequence[ArcMap], *inputs: torch.Tensor | None) -> torch.Tensor:
        ctx.maps, ctx.sizes = maps, [None if weights is None else len(weights) for weights in inputs]
        return torch.from_numpy(result.weights)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        gradients = (
            None if size is None else torch.from_numpy(arc_map.backward(gradient.numpy(), size))
            for arc_map, size in zip(ctx.maps, ctx.sizes, strict=True)
        )
        return None, None, *gradients


@hot_kernel
def _flow(
    offsets: np.ndarray,
    arcs: np.ndarray,
    final: np.ndarray,
    order: np.ndarray,
    log: bool,
    cost: np.ndarray,
    best: np.ndarray,
    waiting: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Shares the gradient waiting at each state among its ways to the end, by their part in its cost."""
    for place in range(len(order) - 1, -1, -1):
        state = order[place]
        amount, waiting[state] = waiting[state], 0.0
        if amount == 0 or cost[state] == np.inf:
            continue
        stop = math.exp(cost[state] - final[state]) if log else np.float64(best[state] < 0)
        gradient[len(arcs) + state] += amount * stop
        for arc in range(offsets[state], offsets[state + 1]):
            target = arcs[arc].dst
            share = math.exp(cost[state] - arcs[arc].cost - cost[target]) if log else np.float64(best[state] == arc)
            gradient[arc] += amount * share
            waiting[target] += amount * share


class PathCosts(torch.autograd.Function):
    """The cost from each state to the end, as a function of the graph's weights."""

    @staticmethod
    def forward(ctx: Any, weights: torch.Tensor, solved: Distances) -> torch.Tensor:
        ctx.solved = solved
        return torch.tensor(solved.cost)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, incoming: torch.Tensor) -> tuple[torch.Tensor, None]:
        fst, log, order, acyclic, cost, best = ctx.solved
        waiting, gradient = incoming.numpy().copy(), np.zeros(fst.num_arcs + fst.num_states)
        negligible = SETTLED * np.abs(waiting).max(initial=0)
        for _ in range(1 if acyclic else most_passes(fst)):
            _flow(fst.offsets, fst.arcs, fst.final, order, log, cost, best, waiting, gradient)
            if not np.abs(waiting[order]).max(initial=0) > negligible:
                break
        return torch.from_numpy(gradient).float(), None


def tracked_posteriors(ends: Distances, starts: Distances, reversal: np.ndarray) -> torch.Tensor:
    """`arc_posteriors` as a tensor that has a gradient."""
    fst = ends.graph
    cost = fst.tracked[: fst.num_arcs]
    if not fst.num_states or ends.cost[0] == np.inf:
        return cost.double().clamp(0, 0) * 0
    src, dst, order = (torch.from_numpy(index.astype(np.int64)) for index in (fst.src, fst.dst, reversal))
    after = PathCosts.apply(fst.tracked, ends)
    before = PathCosts.apply(torch.cat([cost[order], torch.tensor(starts.graph.final)]), starts)
    return torch.exp(after[0] - before[src] - cost - after[dst])
