"""The sums over paths that the loss needs, computed by k2."""

import numpy as np
import torch
from torch import Tensor

from asr_fst.fst.core import Fst
from asr_fst.fst.epsilon import remove_epsilon
from asr_fst.fst.k2_bridge import dense_vector, import_k2, k2_device, to_k2
from asr_fst.fst.order import select
from asr_fst.graph.batch import GraphBatch

_OUTPUT_BEAM = 1e4  # wide enough to lose nothing


def _over_columns(graphs: GraphBatch, index: int) -> Fst:
    """An utterance's graph from columns + 1 to transition ids, with their costs and without epsilons."""
    fst = select(graphs.fst, np.arange(*graphs.spans[index]))[0]
    arcs, rows = fst.arcs.copy(), graphs.hmms.transitions[fst.ilabel]
    arcs["ilabel"], arcs["olabel"] = np.where(fst.ilabel, rows["column"] + 1, 0), fst.ilabel
    arcs["cost"] += rows["cost"]
    return remove_epsilon(Fst(fst.offsets, arcs, fst.final), "log")


def log_totals(log_probs: Tensor, lengths: np.ndarray, graphs: GraphBatch, counts: np.ndarray | None) -> Tensor:
    """Each utterance's log probability, from frames x batch x columns. Adds the uses of each transition to `counts`."""
    graphs.check(log_probs.shape, lengths)
    k2, order = import_k2(), np.argsort(-lengths, kind="stable")
    device = log_probs.device if log_probs.is_cuda and k2_device() == "cuda" else k2_device()
    fsas = k2.arc_sort(to_k2([_over_columns(graphs, index) for index in order], label_offset=1)).to(device)
    emissions = log_probs.transpose(0, 1)[torch.from_numpy(order)].float().to(device)
    lattices = k2.intersect_dense(fsas, dense_vector(emissions, lengths[order]), _OUTPUT_BEAM)
    if counts is not None:
        uses = lattices.get_arc_post(use_double_scores=True, log_semiring=True).detach().exp().cpu().numpy()
        transitions = lattices.aux_labels.cpu().numpy()
        counts += np.bincount(transitions[transitions > 0], uses[transitions > 0], len(counts))
    totals = lattices.get_tot_scores(use_double_scores=True, log_semiring=True)
    return totals[torch.from_numpy(order.argsort())].to(log_probs)
