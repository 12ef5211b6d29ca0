"""Losses over graphs, for torch."""

import functools
import importlib.util
import logging
import os
import shutil
import sysconfig
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from asr_fst.graph.batch import GraphBatch
from asr_fst.graph.training import unit_loop
from asr_fst.hmm.hmms import Hmms
from asr_fst.hmm.topology import TOPOLOGIES
from asr_fst.loss.forward_backward import forward_backward

# From log-probabilities, lengths, graphs and transition counts to add to, the log of each graph's total.
LogTotals = Callable[[Tensor, np.ndarray, GraphBatch, np.ndarray | None], Tensor]


@functools.cache
def _has_triton() -> bool:
    """Triton builds its launcher in C when it is first used."""
    if importlib.util.find_spec("triton") is None:
        missing = "Triton"
    elif not (os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")):
        missing = "a C compiler"
    elif not Path(sysconfig.get_paths()["include"], "Python.h").exists():
        missing = "Python's C headers (python3-dev)"
    else:
        return True
    logging.getLogger(__name__).warning("the loss runs on the CPU, which is slower; a GPU needs %s for it", missing)
    return False


def stays_on_gpu(log_probs: Tensor) -> bool:
    return log_probs.is_cuda and len(log_probs) > 0 and _has_triton()


def summable(log_probs: Tensor) -> Tensor:
    """As the kernels read them."""
    return (log_probs if log_probs.dtype == torch.float64 else log_probs.float()).contiguous()


class WithGradient(torch.autograd.Function):
    """`apply(log_probs, totals, posteriors)` gives the totals, with the posteriors as their gradient."""

    @staticmethod
    def forward(ctx: Any, log_probs: Tensor, totals: Tensor, posteriors: Tensor) -> Tensor:
        ctx.save_for_backward(posteriors)
        return totals

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.saved_tensors[0] * gradient[:, None], None, None


def native_log_totals(log_probs: Tensor, lengths: np.ndarray, graphs: GraphBatch, counts: np.ndarray | None) -> Tensor:
    if stays_on_gpu(log_probs):
        from asr_fst.loss.forward_backward_gpu import forward_backward_gpu

        totals, posteriors, found = forward_backward_gpu(graphs, log_probs.detach(), lengths, counts is not None)
    else:
        emissions = log_probs.detach().cpu().numpy()
        *arrays, found = forward_backward(graphs, emissions, lengths, counts is not None, torch.get_num_threads())
        totals, posteriors = (torch.from_numpy(array).to(log_probs) for array in arrays)
    if counts is not None:
        counts += found
    return WithGradient.apply(log_probs, totals, posteriors)


def graph_loss(
    log_probs: Tensor,
    lengths: np.ndarray | Tensor | Sequence[int],
    graphs: GraphBatch,
    denominator: GraphBatch | None = None,
    counts: np.ndarray | None = None,
    guide: Tensor | None = None,
    log_totals: LogTotals = native_log_totals,
) -> Tensor:
    """Minus the log probability of each utterance's graph, given frames x batch x columns.

    With `denominator` (one graph for all), it is the share of that graph's total. An utterance that has no path gets
    an infinite loss and a zero gradient. The expected uses of each transition id are added to `counts`. `guide`
    is added to `log_probs` on the paths of `graphs`, and not on the denominator's.
    """
    lengths = np.asarray(lengths.cpu() if isinstance(lengths, Tensor) else lengths, np.int64)
    log_probs = summable(log_probs)
    loss = -log_totals(log_probs if guide is None else log_probs + guide, lengths, graphs, counts)
    if denominator is None:
        return loss
    everything = log_totals(log_probs, lengths, denominator.repeated(len(lengths)), None)
    return torch.where(loss == torch.inf, loss, loss + everything)


def topology_denominator(hmms: Hmms) -> GraphBatch | None:
    """The topology over any units, or None for plain CTC, whose paths sum to one by themselves."""
    if hmms.topology.same_shape(TOPOLOGIES["ctc"]) and not hmms.costs.any():
        return None
    return GraphBatch.expand([unit_loop(hmms.num_units)], hmms)
