"""The forward-backward as a Triton kernel, so that emissions and their gradient stay on the GPU.

One program runs one direction of one utterance, with logarithms. Both directions are the same recursion, over the
arcs into a state or out of it.
"""

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from asr_fst.graph.batch import GraphBatch

_MAX_BLOCK = 512  # states at a time
_FAN = 4  # arcs of each state at a time


@triton.jit
def _add_arcs(
    row: tl.tensor,
    source: tl.tensor,
    frame: tl.tensor,
    offsets: tl.tensor,
    neighbours: tl.tensor,
    columns: tl.tensor,
    costs: tl.tensor,
    first: tl.tensor,
    size: tl.tensor,
    READS: tl.constexpr,
    BLOCK: tl.constexpr,
    FAN: tl.constexpr,
) -> None:
    """Adds to each state of `row` what its arcs bring from `source`; with READS, they read `frame`."""
    for start in range(0, size, BLOCK):
        state = start + tl.arange(0, BLOCK)
        begin = tl.load(offsets + first + state, mask=state < size, other=0)
        degree = tl.load(offsets + first + state + 1, mask=state < size, other=0) - begin
        best = tl.load(row + state, mask=degree > 0, other=float("-inf"))
        total = tl.exp(best - tl.where(best == float("-inf"), 0.0, best))
        for done in range(0, tl.max(degree, 0), FAN):
            rank = done + tl.arange(0, FAN)[None, :]
            arc, real = begin[:, None] + rank, rank < degree[:, None]
            neighbour = tl.load(neighbours + arc, mask=real, other=0) - first
            term = tl.load(source + neighbour, mask=real, other=float("-inf")) - tl.load(
                costs + arc, mask=real, other=0
            )
            if READS:
                term += tl.load(frame + tl.load(columns + arc, mask=real, other=0), mask=real, other=0)
            higher = tl.maximum(best, tl.max(term, 1))
            shift = tl.where(higher == float("-inf"), 0.0, higher)
            total = total * tl.exp(best - shift) + tl.sum(tl.exp(term - shift[:, None]), 1)
            best = higher
        tl.store(row + state, best + tl.log(total), mask=degree > 0)
    tl.debug_barrier()


@triton.jit
def _recursion(
    values: tl.tensor,
    emissions: tl.tensor,
    jobs: tl.tensor,
    offsets: tl.tensor,
    neighbours: tl.tensor,
    columns: tl.tensor,
    costs: tl.tensor,
    num_states: tl.tensor,
    num_frames: tl.tensor,
    num_columns: tl.tensor,
    width: tl.tensor,
    EPSILONS: tl.constexpr,
    BLOCK: tl.constexpr,
    FAN: tl.constexpr,
) -> None:
    """Fills `values[direction, utterance]`, (frames + 1) x width, whose row at that direction's end is given."""
    job, backward, count = tl.program_id(0).to(tl.int64), tl.program_id(1).to(tl.int64), tl.num_programs(0)
    frames, first, size = tl.load(jobs + 3 * job), tl.load(jobs + 3 * job + 1), tl.load(jobs + 3 * job + 2)
    rows = values + (backward * count + job) * (num_frames + 1) * width
    reading = offsets + 2 * backward * num_states
    silent = reading + num_states
    if EPSILONS:
        end = rows + backward * frames * width
        _add_arcs(end, end, emissions, silent, neighbours, columns, costs, first, size, False, BLOCK, FAN)
    for step in range(0, frames):
        t = step + backward * (frames - 1 - 2 * step)
        row, source = rows + (t + 1 - backward) * width, rows + (t + backward) * width
        frame = emissions + (t * count + job) * num_columns
        _add_arcs(row, source, frame, reading, neighbours, columns, costs, first, size, True, BLOCK, FAN)
        if EPSILONS:
            _add_arcs(row, row, frame, silent, neighbours, columns, costs, first, size, False, BLOCK, FAN)


def _padded_ranges(first: Tensor, sizes: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """A row of indices for each range, and which of them are real; the others repeat the range's start."""
    steps = torch.arange(width, device=first.device)
    real = steps < sizes[:, None]
    return first[:, None] + steps * real, real


class _Arcs:
    """A batch's arcs, on the device of its emissions."""

    def __init__(self, graphs: GraphBatch, like: Tensor) -> None:
        fst, rows = graphs.fst, graphs.hmms.transitions[graphs.fst.ilabel]
        table = torch.from_numpy(np.stack([fst.src, fst.dst, fst.ilabel, rows["column"]])).to(like.device)
        self.src, self.dst, self.label, self.column = table.long()
        self.cost = torch.from_numpy(fst.cost.astype(np.float64) + rows["cost"]).to(like)
        self.num_states = fst.num_states

    def grouped(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Offsets, neighbours, columns and costs, by direction, then reading or epsilon, then state."""
        group = (self.label == 0) * self.num_states
        keys, order = torch.cat([group + self.dst, group + self.src + 2 * self.num_states]).sort(stable=True)
        offsets = torch.searchsorted(keys, torch.arange(4 * self.num_states + 1, device=keys.device), out_int32=True)
        neighbours = torch.cat([self.src, self.dst])[order].int()
        return offsets, neighbours, self.column.repeat(2)[order].int(), self.cost.repeat(2)[order]

    def state_columns(self, none: int) -> Tensor:
        """The column that each state reads, or `none`."""
        columns = torch.full((self.num_states,), none, device=self.dst.device)
        return columns.scatter_(0, self.dst, self.column.masked_fill(self.label == 0, none))


def _count(graphs: GraphBatch, arcs: _Arcs, emissions: Tensor, alpha: Tensor, beta: Tensor) -> np.ndarray:
    """The expected uses of each transition id. `beta` has had the totals taken off."""
    bounds = graphs.fst.offsets[graphs.spans]
    first_state, first_arc, last_arc = torch.from_numpy(np.column_stack([graphs.spans[:, 0], bounds]).T).to(arcs.src)
    arc, real = _padded_ranges(first_arc, last_arc - first_arc, int(np.diff(bounds).max()))

    def taken(values: Tensor, index: Tensor) -> Tensor:
        return values.gather(2, index[:, None].expand(-1, len(emissions), -1))

    before = taken(alpha[:, :-1], arcs.src[arc] - first_state[:, None])
    after = taken(beta[:, 1:], arcs.dst[arc] - first_state[:, None])
    here = taken(emissions.transpose(0, 1), arcs.column[arc]) - arcs.cost[arc][:, None]
    uses = (before + here + after).exp().nan_to_num(0).sum(1) * (real & (arcs.label[arc] > 0))
    counts = uses.new_zeros(len(graphs.hmms.transitions)).index_add_(0, arcs.label[arc].flatten(), uses.flatten())
    return counts.cpu().numpy()


def forward_backward_gpu(
    graphs: GraphBatch, emissions: Tensor, lengths: np.ndarray, count: bool = False
) -> tuple[Tensor, Tensor, np.ndarray]:
    """As `forward_backward`, for contiguous emissions; the totals and posteriors are tensors on their device."""
    graphs.check(emissions.shape, lengths)
    (frames, batch, columns), width, device = emissions.shape, int(graphs.sizes.max()), emissions.device
    arcs = _Arcs(graphs, emissions)
    jobs = torch.from_numpy(np.column_stack([lengths, graphs.spans[:, 0], graphs.sizes])).to(device)
    states, real = _padded_ranges(jobs[:, 1], jobs[:, 2], width)
    ends = -torch.tensor(graphs.fst.final).to(emissions)[states].masked_fill(~real, torch.inf)
    alpha, beta = values = emissions.new_full((2, batch, frames + 1, width), -torch.inf)
    alpha[:, 0, 0] = 0
    beta[torch.arange(batch, device=device), jobs[:, 0]] = ends
    sizes = graphs.fst.num_states, frames, columns, width
    options = not graphs.fst.ilabel.all(), min(max(triton.next_power_of_2(width), 32), _MAX_BLOCK), _FAN
    with torch.cuda.device_of(emissions):
        # One stage: a load moved ahead of the barrier would read the last frame's values too soon.
        _recursion[batch, 2](values, emissions, jobs.int(), *arcs.grouped(), *sizes, *options, num_stages=1)
    totals = beta[:, 0, 0].clone()
    beta -= totals.masked_fill(~totals.isfinite(), torch.inf)[:, None, None]
    occupied = (alpha[:, 1:] + beta[:, 1:]).exp().nan_to_num(0).transpose(0, 1)
    index = arcs.state_columns(columns)[states].expand(frames, -1, -1)
    posteriors = emissions.new_zeros(frames, batch, columns + 1).scatter_add_(2, index, occupied)[:, :, :columns]
    return totals, posteriors, _count(graphs, arcs, emissions, alpha, beta) if count else np.zeros(0)
