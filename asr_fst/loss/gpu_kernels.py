"""The forward-backward in Triton. One program runs one direction of one utterance, with logarithms.

Both directions are the same recursion: a state's value at a frame is the score of its column, plus the sum over its
arcs of the neighbours' values at the frame before, or after. `values` is directions x batch x (frames + 1) x states,
and row `t` has read frame `t - 1`. Every few frames a row's highest value is taken off, or float32 would round away
the differences between paths in a long utterance. A frame's posteriors add up to 1, so they need no such shift back.
"""

import triton
import triton.language as tl

NEVER = tl.constexpr(float("-inf"))
SHIFT_EVERY = tl.constexpr(8)  # frames
# A state's arcs are summed this many at a time: the fewest for most states, and the most for a hub.
FANS = 4, 32, 256
_NARROW, _MEDIUM, _WIDE = (tl.constexpr(fan) for fan in FANS)
_SIZES = ["num_frames", "num_columns", "width"]  # A new value must not compile a new kernel.


@triton.jit
def _finite(value: tl.tensor) -> tl.tensor:
    return tl.where(value == NEVER, 0.0, value)


@triton.jit
def _log_add(best: tl.tensor, total: tl.tensor, terms: tl.tensor, AXIS: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """Adds `terms` to the sum whose logarithm is `best + log(total)`."""
    higher = tl.maximum(best, tl.max(terms, AXIS))
    shift = _finite(higher)
    return higher, total * tl.exp(best - shift) + tl.sum(tl.exp(terms - tl.expand_dims(shift, AXIS)), AXIS)


@triton.jit
def _score(frame: tl.tensor, columns: tl.tensor, state: tl.tensor, real: tl.tensor) -> tl.tensor:
    """That of each state's column; 0 for a state that epsilon arcs lead to."""
    column = tl.load(columns + state, mask=real, other=-1)
    return tl.load(frame + column, mask=column >= 0, other=0.0)


@triton.jit
def _add_tiles(
    row: tl.tensor,
    source: tl.tensor,
    frame: tl.tensor,
    shift: tl.tensor,
    graph: tl.tensor,
    start: tl.tensor,
    stop: tl.tensor,
    ADD: tl.constexpr,
    BLOCK: tl.constexpr,
    FAN: tl.constexpr,
) -> None:
    """Writes, or adds, what their arcs bring to the states of the lines from `start` to `stop`."""
    lines, neighbours, costs, columns, first = graph
    for tile in range(start, stop, BLOCK):
        line = tile + tl.arange(0, BLOCK)
        real = line < stop
        state = tl.load(lines + 3 * line, mask=real, other=0)
        begin = tl.load(lines + 3 * line + 1, mask=real, other=0)
        degree = tl.load(lines + 3 * line + 2, mask=real, other=0)
        score = _score(frame, columns, state, real) - shift
        best, total = tl.full([BLOCK], NEVER, score.dtype), tl.zeros([BLOCK], score.dtype)
        for done in range(0, FAN if FAN == _NARROW else tl.max(degree, 0), FAN):
            rank = done + tl.arange(0, FAN)[None, :]
            arc, has = begin[:, None] + rank, rank < degree[:, None]
            neighbour = tl.load(neighbours + arc, mask=has, other=0) - first
            terms = tl.load(source + neighbour, mask=has, other=NEVER) - tl.load(costs + arc, mask=has, other=0.0)
            best, total = _log_add(best, total, terms, 1)
        best += score
        if ADD:
            best, total = _log_add(best, total, tl.load(row + state - first, mask=real, other=NEVER)[:, None], 1)
        tl.store(row + state - first, best + tl.log(total), mask=real)


@triton.jit
def _add_arcs(
    row: tl.tensor,
    source: tl.tensor,
    frame: tl.tensor,
    shift: tl.tensor,
    graph: tl.tensor,
    bounds: tl.tensor,
    ADD: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """`bounds` has the range of the lines of each fan."""
    for kind in tl.static_range(3):
        start, stop = tl.load(bounds + 2 * kind), tl.load(bounds + 2 * kind + 1)
        if kind == 0:
            _add_tiles(row, source, frame, shift, graph, start, stop, ADD, TILE // _NARROW, _NARROW)
        elif kind == 1:
            _add_tiles(row, source, frame, shift, graph, start, stop, ADD, TILE // _MEDIUM, _MEDIUM)
        else:
            _add_tiles(row, source, frame, shift, graph, start, stop, ADD, TILE // _WIDE, _WIDE)
    tl.debug_barrier()


@triton.jit
def _row_sum(row: tl.tensor, finals: tl.tensor, size: tl.tensor, FINAL: tl.constexpr, BLOCK: tl.constexpr) -> tl.tensor:
    best, total = tl.full([], NEVER, row.dtype.element_ty), tl.zeros([], row.dtype.element_ty)
    for start in range(0, size, BLOCK):
        state = start + tl.arange(0, BLOCK)
        terms = tl.load(row + state, mask=state < size, other=NEVER)
        if FINAL:
            terms -= tl.load(finals + state, mask=state < size, other=0.0)
        best, total = _log_add(best, total, terms, 0)
    return best + tl.log(total)


@triton.jit(do_not_specialize=_SIZES, do_not_specialize_on_alignment=["lines", "neighbours", "finals", "columns"])
def graph_recursion(
    values: tl.tensor,
    totals: tl.tensor,
    emissions: tl.tensor,
    jobs: tl.tensor,
    lines: tl.tensor,
    neighbours: tl.tensor,
    costs: tl.tensor,
    finals: tl.tensor,
    columns: tl.tensor,
    num_frames: tl.tensor,
    num_columns: tl.tensor,
    width: tl.tensor,
    JOB: tl.constexpr,
    EPSILONS: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """Fills `values`, which start as minus infinity, and `totals`. See `_Table` for the graph's arrays."""
    job, backward, count = tl.program_id(0).to(tl.int64), tl.program_id(1).to(tl.int64), tl.num_programs(0)
    jobs += JOB * job
    frames, first, size = tl.load(jobs), tl.load(jobs + 1), tl.load(jobs + 2)
    graph, bounds = (lines, neighbours, costs, columns, first), jobs + 3 + 12 * backward
    row = values + ((backward * count + job) * (num_frames + 1) + backward * frames) * width
    frame = emissions + (backward * tl.maximum(frames - 1, 0) * count + job) * num_columns
    for start in range(0, size, TILE):
        state = start + tl.arange(0, TILE)
        real = state < size
        ending = _score(frame, columns, first + state, state < tl.where(frames > 0, size, 0))
        ending -= tl.load(finals + first + state, mask=real, other=0.0)
        tl.store(row + state, tl.where(backward == 1, ending, tl.where(state == 0, 0.0, NEVER)), mask=real)
    tl.debug_barrier()
    none, shifted = tl.zeros([], values.dtype.element_ty), tl.zeros([], tl.float64)
    if EPSILONS:  # noqa: SIM102  # Triton drops this branch as it compiles.
        if frames >= backward:
            _add_arcs(row, row, frame, none, graph, bounds + 6, True, TILE)
    for step in range(0, frames - backward):
        shift = none
        if (step + 1) % SHIFT_EVERY.value == 0:
            shift = _finite(_row_sum(row, finals, size, False, TILE))
            shifted += shift
        source, row = row, row + (1 - 2 * backward) * width
        frame = emissions + ((step + backward * (frames - 2 - 2 * step)) * count + job) * num_columns
        _add_arcs(row, source, frame, shift, graph, bounds, False, TILE)
        if EPSILONS:
            _add_arcs(row, row, frame, none, graph, bounds + 6, True, TILE)
    if backward == 0:
        tl.store(totals + job, shifted + _row_sum(row, finals + first, size, True, TILE))


@triton.jit(do_not_specialize=_SIZES, do_not_specialize_on_alignment=["columns"])
def chain_recursion(
    values: tl.tensor,
    totals: tl.tensor,
    emissions: tl.tensor,
    jobs: tl.tensor,
    columns: tl.tensor,
    num_frames: tl.tensor,
    num_columns: tl.tensor,
    width: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """The same for plain CTC, which needs no table: a state follows itself and the one or two before it."""
    job, backward, count = tl.program_id(0).to(tl.int64), tl.program_id(1), tl.num_programs(0)
    frames, first, size = tl.load(jobs + 3 * job), tl.load(jobs + 3 * job + 1), tl.load(jobs + 3 * job + 2)
    way, place = 1 - 2 * backward, tl.arange(0, BLOCK)  # `place` counts states in this direction
    state, real = backward * (size - 1) + way * place, place < size
    column = tl.load(columns + first + state, mask=real, other=0)
    skips = real & (place > 1)
    skips &= column != tl.load(columns + first + state - 2 * way, mask=skips, other=0)
    start = backward * (frames - 1).to(tl.int64)
    cell = values + ((backward * count + job) * (num_frames + 1) + start + 1) * width + state
    read = emissions + (start * count + job) * num_columns + column
    lasts = tl.where(real, frames, 0)
    value = tl.load(read, mask=(place < 2) & (lasts > 0), other=NEVER)
    read += way * count * num_columns
    score, shifted = tl.load(read, mask=lasts > 1, other=NEVER), tl.zeros([], tl.float64)
    tl.store(cell, value, mask=lasts > 0)
    for step in range(1, frames):
        read += way * count * num_columns
        coming = tl.load(read, mask=lasts > step + 1, other=NEVER)
        if step % SHIFT_EVERY.value == 0:
            shift = _finite(tl.max(value, 0))
            score, shifted = score - shift, shifted + shift
        tl.debug_barrier()
        near = tl.load(cell - way, mask=real & (place > 0), other=NEVER)
        far = tl.load(cell - 2 * way, mask=skips, other=NEVER)
        best = _finite(tl.maximum(value, tl.maximum(near, far)))
        value = score + best + tl.log(tl.exp(value - best) + tl.exp(near - best) + tl.exp(far - best))
        cell, score = cell + way * width, coming
        tl.store(cell, value, mask=real)
    if backward == 0:
        ends = tl.where(frames > 0, value, tl.where(place == 0, tl.where(size == 1, 0.0, NEVER), NEVER))
        ends = tl.where(real & (place >= size - 2), ends, NEVER)
        best, total = _log_add(tl.full([], NEVER, ends.dtype), tl.zeros([], ends.dtype), ends, 0)
        tl.store(totals + job, shifted + best + tl.log(total))


@triton.jit
def _occupancy(
    alpha: tl.tensor, beta: tl.tensor, frame: tl.tensor, columns: tl.tensor, state: tl.tensor, size: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """The columns of some states, and the log weight of the paths through them. Both directions read the frame."""
    column = tl.load(columns + state, mask=state < size, other=-1)
    both = tl.load(alpha + state, mask=column >= 0, other=NEVER) + tl.load(beta + state, mask=column >= 0, other=NEVER)
    return column, both - tl.load(frame + column, mask=both > NEVER, other=0.0)


@triton.jit(do_not_specialize=_SIZES, do_not_specialize_on_alignment=["columns"])
def column_posteriors(
    posteriors: tl.tensor,
    values: tl.tensor,
    totals: tl.tensor,
    emissions: tl.tensor,
    jobs: tl.tensor,
    columns: tl.tensor,
    num_frames: tl.tensor,
    num_columns: tl.tensor,
    width: tl.tensor,
    JOB: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """One program writes one frame of one utterance."""
    count = tl.num_programs(0) // num_frames
    place = tl.program_id(0).to(tl.int64)
    t, job = place // count, place % count
    frames, first, size = tl.load(jobs + JOB * job), tl.load(jobs + JOB * job + 1), tl.load(jobs + JOB * job + 2)
    frame, out = emissions + place * num_columns, posteriors + place * num_columns
    for start in range(0, num_columns, BLOCK):
        tl.store(out + start + tl.arange(0, BLOCK), 0.0, mask=start + tl.arange(0, BLOCK) < num_columns)
    if (t < frames) & (tl.load(totals + job) > NEVER):
        alpha = values + (job * (num_frames + 1) + t + 1) * width
        beta = values + ((count + job) * (num_frames + 1) + t + 1) * width
        best, total = tl.full([], NEVER, values.dtype.element_ty), tl.zeros([], values.dtype.element_ty)
        for start in range(0, size, BLOCK):
            column, weight = _occupancy(alpha, beta, frame, columns + first, start + tl.arange(0, BLOCK), size)
            best, total = _log_add(best, total, weight, 0)
        tl.debug_barrier()
        for start in range(0, size, BLOCK):
            column, weight = _occupancy(alpha, beta, frame, columns + first, start + tl.arange(0, BLOCK), size)
            share = tl.exp(weight - best) / total
            tl.atomic_add(out, tl.sum(tl.where(column == 0, share, 0.0), 0), sem="relaxed")  # Half are blanks.
            tl.atomic_add(out + column, share, mask=(column > 0) & (share > 0), sem="relaxed")
