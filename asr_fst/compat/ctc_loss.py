"""torch's `ctc_loss`, over any topology and with either engine."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from asr_fst.devices import upload
from asr_fst.errors import InputError
from asr_fst.fst.core import ARC, Fst
from asr_fst.graph.batch import GraphBatch, check_lengths
from asr_fst.hmm.hmms import Hmms
from asr_fst.hmm.topology import Topology, get_topology
from asr_fst.loss.chains import ctc_graphs
from asr_fst.loss.forward_backward import forward_backward
from asr_fst.loss.graph_loss import (
    LogTotals,
    WithGradient,
    graph_loss,
    native_log_totals,
    stays_on_gpu,
    summable,
    topology_denominator,
)

Lengths = Tensor | Sequence[int] | int


def loss_engine(name: str) -> LogTotals:
    """What sums over the paths of a graph."""
    if name == "k2":
        from asr_fst.compat.k2_loss import log_totals

        return log_totals
    if name != "native":
        raise InputError(f"the engine is native or k2, not {name!r}")
    return native_log_totals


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
    if min(counts := sizes.tolist(), default=-1) >= 0:
        if tokens.ndim == 1 and len(tokens) == sum(counts):
            return np.ascontiguousarray(tokens)
        if tokens.ndim == 2 and len(tokens) == len(sizes) and max(counts) <= tokens.shape[1]:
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


def _plain_on_gpu(log_probs: Tensor, lengths: np.ndarray, tokens: np.ndarray, sizes: np.ndarray) -> Tensor | None:
    """The losses of plain CTC, unless the transcripts are too long for its own kernel."""
    from asr_fst.loss.forward_backward_gpu import MAX_CHAIN, ctc_gpu

    if 2 * sizes.max() >= MAX_CHAIN:
        return None
    check_lengths(log_probs.shape, lengths, 2 * sizes + 1)
    log_probs = summable(log_probs)
    return -WithGradient.apply(log_probs, *ctc_gpu(tokens, sizes, log_probs.detach(), lengths))


class _Reduced(torch.autograd.Function):
    """The weighted sum of a batch's losses, as one node for autograd; a node costs as much as a short loss."""

    @staticmethod
    def forward(
        ctx: Any, log_probs: Tensor, graphs: GraphBatch, lengths: np.ndarray, weights: np.ndarray, zero_infinity: bool
    ) -> Tensor:
        emissions = log_probs.numpy()
        totals, ctx.posteriors, _ = forward_backward(graphs, emissions, lengths, threads=torch.get_num_threads())
        if zero_infinity:
            totals[totals == -np.inf] = 0
        ctx.weights = -weights
        return torch.from_numpy(np.array(totals @ ctx.weights, emissions.dtype))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None, None]:
        scales = (gradient.item() * ctx.weights).astype(ctx.posteriors.dtype)
        return torch.from_numpy(ctx.posteriors * scales[:, None]), None, None, None, None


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
    if len(wrong := tokens[(tokens.view(np.uint64) >= hmms.num_units) | (tokens == blank)]):
        raise InputError(f"targets must lie in 0..{hmms.num_units - 1} and not be the blank; found {wrong[0]}")
    if blank:
        log_probs, tokens = log_probs.roll(-blank, 2), (tokens - blank) % hmms.num_units
    plain = denominator is None and engine == "native"
    if plain and log_probs.is_cpu and reduction != "none":
        weights = np.ones(len(sizes)) if reduction == "sum" else 1 / (len(sizes) * np.maximum(sizes, 1))
        return _Reduced.apply(summable(log_probs), ctc_graphs(tokens, sizes, hmms), lengths, weights, zero_infinity)
    if not (plain and stays_on_gpu(log_probs)) or (losses := _plain_on_gpu(log_probs, lengths, tokens, sizes)) is None:
        graphs = _linear_graphs(tokens, sizes, hmms)
        losses = graph_loss(log_probs, lengths, graphs, denominator, log_totals=loss_engine(engine))
    if zero_infinity:
        losses = losses.masked_fill(losses == torch.inf, 0)
    if reduction == "mean":
        return (losses / upload(len(sizes) * np.maximum(sizes, 1), losses.device)).sum()
    return losses.sum() if reduction == "sum" else losses
