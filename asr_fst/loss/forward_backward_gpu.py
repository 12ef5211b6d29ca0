"""The forward-backward on a GPU, where emissions and their gradient stay. Nothing here waits for the GPU."""

import functools
from typing import NamedTuple

import numpy as np
import torch
import triton
from torch import Tensor

from asr_fst.devices import upload
from asr_fst.fst.core import Fst, offsets_of
from asr_fst.graph.batch import GraphBatch
from asr_fst.hmm.hmms import Hmms
from asr_fst.jit import kernel
from asr_fst.loss.gpu_kernels import FANS, chain_recursion, column_posteriors, graph_recursion

MAX_CHAIN = 4096  # states, which one program holds in its registers
_TILE, _WARPS = 2048, 16  # the arcs that a program reads at a time
_POSTERIOR_BLOCK = 256
_GROUPS = 4 * len(FANS)


class _Table(NamedTuple):
    """A graph as the kernel reads it.

    A *line* is a state, where its arcs begin in `neighbours` and `costs`, and how many they are. Lines are grouped by
    direction, then by whether their arcs are epsilon, then by fan; within a group they follow the states.
    """

    keys: np.ndarray  # of each line: its group times the number of states, plus its state
    lines: Tensor
    neighbours: Tensor
    costs: Tensor
    finals: Tensor
    columns: Tensor  # that each state reads, or -1


@kernel
def _placed(keys: np.ndarray, begins: np.ndarray) -> np.ndarray:
    """The stable order of `keys`, given where each key's run begins."""
    order, places = np.empty(len(keys), np.int64), begins.copy()
    for index in range(len(keys)):
        order[places[keys[index]]] = index
        places[keys[index]] += 1
    return order


@functools.lru_cache(2)  # the denominator, beside each step's transcripts
def _table(fst: Fst, hmms: Hmms, dtype: torch.dtype, device: torch.device) -> _Table:
    size, rows, silent = fst.num_states, hmms.transitions[fst.ilabel], fst.ilabel == 0
    keys = np.concatenate([silent * size + fst.dst, (2 + silent) * size + fst.src])
    degrees = np.bincount(keys, minlength=4 * size)
    begins, used = offsets_of(degrees), degrees.nonzero()[0]
    fans = np.searchsorted([FANS[0], 4 * FANS[1]], degrees[used])
    groups = (used // size * len(FANS) + fans).astype(np.uint8)
    used, groups = used[by_group := groups.argsort(kind="stable")], groups[by_group]
    columns, order = np.full(size, -1), _placed(keys, begins)
    columns[fst.dst[~silent]] = rows["column"][~silent]
    lines = np.stack([used % size, begins[used], degrees[used]], 1)
    whole = upload(np.concatenate([lines.ravel(), np.append(fst.src, fst.dst)[order], columns], dtype=np.int32), device)
    costs = np.tile(fst.cost.astype(np.float64) + rows["cost"], 2)[order]
    costs, finals = upload(np.append(costs, fst.final), device).to(dtype).split([len(keys), size])
    on_device, neighbours, columns = whole.split([lines.size, len(keys), size])
    return _Table(groups.astype(np.int64) * size + lines[:, 0], on_device, neighbours, costs, finals, columns)


def _posteriors(values: Tensor, totals: Tensor, emissions: Tensor, jobs: Tensor, job: int, columns: Tensor) -> Tensor:
    (frames, batch, num_columns), posteriors = emissions.shape, torch.empty_like(emissions)
    arrays = posteriors, values, totals, emissions, jobs, columns
    column_posteriors[(frames * batch,)](*arrays, frames, num_columns, values.shape[3], job, _POSTERIOR_BLOCK)
    return posteriors


def _count(graphs: GraphBatch, values: Tensor, totals: Tensor) -> np.ndarray:
    """The expected uses of each transition id. At each frame, a path takes one of the arcs that read."""
    fst, bounds = graphs.fst, graphs.fst.offsets[graphs.spans]
    ranks = np.arange(np.diff(bounds).max())
    arcs = np.minimum(bounds[:, :1] + ranks, fst.num_arcs - 1)
    labels = fst.ilabel[arcs] * (ranks < np.diff(bounds))
    ends = np.stack([fst.src[arcs], fst.dst[arcs]]) - graphs.spans[:, :1]
    src, dst = upload(ends * (labels > 0), values.device)[:, :, None].expand(-1, -1, values.shape[2] - 1, -1)
    costs = np.where(labels > 0, fst.cost[arcs] + graphs.hmms.transitions["cost"][labels], np.inf)
    weights = values[0, :, :-1].gather(2, src) + values[1, :, 1:].gather(2, dst)
    uses = (weights - upload(costs, values.device).to(values)[:, None]).softmax(2).nan_to_num(0).sum(1)
    uses *= totals.isfinite()[:, None]
    return np.bincount(labels.ravel(), uses.cpu().numpy().ravel(), len(graphs.hmms.transitions))


def forward_backward_gpu(
    graphs: GraphBatch, emissions: Tensor, lengths: np.ndarray, count: bool = False
) -> tuple[Tensor, Tensor, np.ndarray]:
    """As `forward_backward`, for contiguous emissions; the totals and posteriors are tensors on their device.

    Counts are the exception that waits.
    """
    graphs.check(emissions.shape, lengths)
    (frames, batch, columns), width, fst = emissions.shape, int(graphs.sizes.max()), graphs.fst
    table = _table(fst, graphs.hmms, emissions.dtype, emissions.device)
    bounds = table.keys.searchsorted(np.arange(_GROUPS)[:, None] * fst.num_states + graphs.spans[:, None])
    rows = np.column_stack([lengths, graphs.spans[:, 0], graphs.sizes, bounds.reshape(batch, -1)])
    jobs, job = upload(rows.astype(np.int32), emissions.device), rows.shape[1]
    values, totals = emissions.new_full((2, batch, frames + 1, width), -torch.inf), emissions.new_empty(batch)
    arguments = values, totals, emissions, jobs, *table[1:], frames, columns, width, job, not fst.ilabel.all(), _TILE
    with torch.cuda.device_of(emissions):
        # One stage: a load moved ahead of a barrier would read the last frame's values too soon.
        graph_recursion[batch, 2](*arguments, num_stages=1, num_warps=_WARPS)
        posteriors = _posteriors(values, totals, emissions, jobs, job, table.columns)
    return totals, posteriors, _count(graphs, values, totals) if count else np.zeros(0)


def ctc_gpu(tokens: np.ndarray, sizes: np.ndarray, emissions: Tensor, lengths: np.ndarray) -> tuple[Tensor, Tensor]:
    """The totals and posteriors of plain CTC. Building its graphs would take longer than the GPU takes to sum them."""
    (frames, batch, columns), states = emissions.shape, 2 * sizes + 1
    packed = np.zeros(3 * batch + 2 * len(tokens) + 1, np.int32)  # Neighbours share the blank between them.
    jobs = packed[: 3 * batch].reshape(batch, 3)
    jobs[:, 0], jobs[:, 1], jobs[:, 2] = lengths, 2 * (sizes.cumsum() - sizes) + 3 * batch, states
    packed[3 * batch + 1 :: 2] = tokens
    table, width = upload(packed, emissions.device), int(states.max())
    values, totals = emissions.new_empty(2, batch, frames + 1, width), emissions.new_empty(batch)
    block = max(triton.next_power_of_2(width), 64)
    arguments = values, totals, emissions, table, table, frames, columns, width, block
    with torch.cuda.device_of(emissions):
        chain_recursion[batch, 2](*arguments, num_stages=1, num_warps=min(block // 32, 16))
        return totals, _posteriors(values, totals, emissions, table, 3, table)
