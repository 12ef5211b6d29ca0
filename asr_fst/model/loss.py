"""Losses over graphs, for torch."""

import functools
import importlib.util
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from asr_fst.errors import InputError
from asr_fst.fst.core import ARC, Fst
from asr_fst.graph.batch import GraphBatch
from asr_fst.graph.hmms import Hmms
from asr_fst.graph.topology import TOPOLOGIES, Topology, get_topology
from asr_fst.graph.training import unit_loop
from asr_fst.model.forward_backward import forward_backward

Lengths = Tensor | Sequence[int] | int


@functools.cache
def _has_triton() -> bool:
    return importlib.util.find_spec("triton") is not None


class _LogTotal(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, log_probs: Tensor, lengths: np.ndarray, graphs: GraphBatch, counts: Any) -> Tensor:
        if log_probs.is_cuda and _has_triton():
            from asr_fst.model.forward_backward_gpu import forward_backward_gpu

            totals, posteriors, found = forward_backward_gpu(graphs, log_probs.detach(), lengths, counts is not None)
        else:
            emissions = log_probs.detach().cpu().numpy()
            *arrays, found = forward_backward(graphs, emissions, lengths, counts is not None, torch.get_num_threads())
            totals, posteriors = (torch.from_numpy(array).to(log_probs) for array in arrays)
        if counts is not None:
            counts += found
        ctx.save_for_backward(posteriors)
        return totals

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        return ctx.saved_tensors[0] * gradient[:, None], None, None, None


def _log_totals(engine: str) -> Callable[..., Tensor]:
    if engine == "k2":
        from asr_fst.model.k2_loss import log_totals

        return log_totals
    if engine != "native":
        raise InputError(f"the engine is native or k2, not {engine!r}")
    return _LogTotal.apply


def graph_loss(
    log_probs: Tensor,
    lengths: np.ndarray,
    graphs: GraphBatch,
    denominator: GraphBatch | None = None,
    counts: np.ndarray | None = None,
    engine: str = "native",
    guide: Tensor | None = None,
) -> Tensor:
    """Minus the log probability of each utterance's graph, given frames x batch x columns.

    With `denominator` (one graph for all), it is the share of that graph's total. An utterance that has no path gets
    an infinite loss and a zero gradient. The expected uses of each transition id are added to `counts`. `guide`
    is added to `log_probs` on the paths of `graphs`, and not on the denominator's.
    """
    log_probs = (log_probs if log_probs.dtype == torch.float64 else log_probs.float()).contiguous()
    loss = -_log_totals(engine)(log_probs if guide is None else log_probs + guide, lengths, graphs, counts)
    if denominator is None:
        return loss
    everything = _log_totals(engine)(log_probs, lengths, denominator.repeated(len(lengths)), None)
    return torch.where(loss == torch.inf, loss, loss + everything)


def topology_denominator(hmms: Hmms) -> GraphBatch | None:
    """The topology over any units, or None for plain CTC, whose paths sum to one by themselves."""
    if hmms.topology.same_shape(TOPOLOGIES["ctc"]) and not hmms.costs.any():
        return None
    return GraphBatch.expand([unit_loop(hmms.num_units)], hmms)


@functools.lru_cache(16)
def _hmms_for_columns(topology: Topology, columns: int) -> tuple[Hmms, GraphBatch | None]:
    units, spare = divmod(columns - 1, topology.columns_per_unit)
    if spare or units < 0:
        need = f"1 + {topology.columns_per_unit} for each token"
        raise InputError(f"log_probs has {columns} columns, and topology {topology.name} needs {need}")
    hmms = Hmms.for_tokens(topology, units + 1)
    return hmms, topology_denominator(hmms)


def _integers(values: Lengths, name: str) -> np.ndarray:
    array = values.cpu().numpy() if isinstance(values, Tensor) else np.asarray(values)
    if array.dtype.kind not in "iu":
        raise InputError(f"{name} must be integers")
    return array.astype(np.int64).reshape(-1)


def _joined_targets(targets: Tensor, sizes: np.ndarray) -> np.ndarray:
    """The targets end to end, from either of the forms that torch takes."""
    tokens = targets.cpu().long().numpy()
    if sizes.min() >= 0 and tokens.ndim == 1 and len(tokens) == sizes.sum():
        return tokens
    if sizes.min() >= 0 and tokens.ndim == 2 and len(tokens) == len(sizes) and sizes.max() <= tokens.shape[1]:
        return tokens[np.arange(tokens.shape[1]) < sizes[:, None]]
    raise InputError(f"targets of shape {tokens.shape} do not fit target_lengths {sizes.tolist()}")


def _linear_graphs(tokens: np.ndarray, sizes: np.ndarray, hmms: Hmms) -> GraphBatch:
    ends = (sizes + 1).cumsum() - 1
    final = np.full(ends[-1] + 1, np.inf, np.float32)
    final[ends] = 0
    offsets = np.zeros(len(final) + 1, np.int32)
    np.cumsum(final > 0, out=offsets[1:])
    arcs = np.zeros(len(tokens), ARC)
    arcs["ilabel"], arcs["dst"] = 4 * tokens, final.nonzero()[0] + 1
    return GraphBatch.from_joined(Fst(offsets, arcs, final), ends - sizes, hmms)


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
    *,
    topology: str | Path | Topology = "ctc",
    engine: str = "native",
) -> Tensor:
    """Takes the place of `torch.nn.functional.ctc_loss`, with the same arguments and values.

    An utterance with too few frames for its targets has an infinite loss, which `zero_infinity` turns into 0; its
    gradient is 0 either way. The gradient is the true one for any `log_probs`, and so equals torch's at the input of
    `log_softmax`.

    Under another `topology`, with k columns to a unit, column 0 is the blank and token t (from 1) has the k columns
    from `1 + k * (t - 1)`. The loss is then normalised over all token sequences. With `engine="k2"`, k2 sums
    over the paths.
    """
    if reduction not in ("none", "mean", "sum"):
        raise InputError(f"reduction is none, mean or sum, not {reduction!r}")
    if log_probs.ndim == 2:
        batch = log_probs[:, None], targets.reshape(1, -1), input_lengths, target_lengths
        return ctc_loss(*batch, blank, reduction, zero_infinity, topology=topology, engine=engine).reshape(())
    if log_probs.ndim != 3 or not log_probs.shape[1]:
        raise InputError(f"log_probs must be frames x batch x columns, not {tuple(log_probs.shape)}")
    lengths, sizes = _integers(input_lengths, "input_lengths"), _integers(target_lengths, "target_lengths")
    hmms, denominator = _hmms_for_columns(get_topology(topology), log_probs.shape[2])
    if not 0 <= blank < hmms.num_units or (blank and hmms.topology.columns_per_unit > 1):
        raise InputError(f"the blank cannot be column {blank} of {log_probs.shape[2]} under {hmms.topology.name}")
    tokens = _joined_targets(targets, sizes)
    if (wrong := (tokens < 0) | (tokens >= hmms.num_units) | (tokens == blank)).any():
        raise InputError(f"targets must lie in 0..{hmms.num_units - 1} and not be the blank; found {tokens[wrong][0]}")
    if blank:
        log_probs, tokens = log_probs.roll(-blank, 2), (tokens - blank) % hmms.num_units
    losses = graph_loss(log_probs, lengths, _linear_graphs(tokens, sizes, hmms), denominator, engine=engine)
    if zero_infinity:
        losses = losses.masked_fill(losses == torch.inf, 0)
    if reduction == "mean":
        return (losses / torch.from_numpy(len(sizes) * np.maximum(sizes, 1)).to(losses)).sum()
    return losses.sum() if reduction == "sum" else losses
