"""Determinization, by subsets of input states.

A subset is a run of the pool. Each member is a state, the cost it still owes, and two lists that are still
pending: output labels, and (where an arc map is wanted) the input weights that make up that cost. An output
arc takes what all members have in common. A final cost is treated as an arc, labelled -1, into one more state.
"""

from typing import Any, NamedTuple

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst import buffers
from asr_fst.fst.arc_map import ArcMap, batched, derive, needs_map
from asr_fst.fst.buffers import first_table, grown, grown_table, pair, slot_of, sort_by_key, unpair
from asr_fst.fst.core import ARC, MAX_SIZE, Fst
from asr_fst.fst.distance import is_log, log_add
from asr_fst.fst.order import keep_states, live_states
from asr_fst.fst.symbols import label_names
from asr_fst.jit import hot_kernel, i64, inline

_STATE, _COST, _OUTPUTS, _WEIGHTS, _HEAD = range(5)  # the words of a member, before its two lists
_DONE, _FOUND, _PARTS, _WORK, _CLASH = range(5)  # places in `counts`
_AMBIGUOUS, _TOO_LARGE = -1, -2
_STEPS = 1 << 13  # owed costs that agree to 1 / _STEPS are equal

# A member and one way on from it. The key pairs the input label with the next state.
_MOVE = np.dtype([("key", "i8"), ("cost", "f8"), ("member", "i4"), ("weight", "i4"), ("olabel", "i4")], align=True)


class _Input(NamedTuple):
    offsets: np.ndarray
    arcs: np.ndarray
    weights: np.ndarray
    log: bool
    traced: bool
    keep_best: bool
    max_work: int


class _Output(NamedTuple):
    moves: np.ndarray
    pool: np.ndarray
    owed: np.ndarray  # the pool, as floats
    table: np.ndarray
    starts: np.ndarray
    hashes: np.ndarray
    offsets: np.ndarray
    final: np.ndarray
    arcs: np.ndarray
    origin: np.ndarray
    parts: np.ndarray
    counts: np.ndarray


@inline
def _gather(given: _Input, out: _Output, subset: int) -> tuple[int, int]:
    """Lists the subset's moves. Returns their number (-1 if no room), and the most pool that they can take."""
    pool, member, count, size = out.pool, out.starts[subset], 0, 0
    while member < out.starts[subset + 1]:
        state, length = pool[member + _STATE], _HEAD + pool[member + _OUTPUTS] + pool[member + _WEIGHTS]
        first, last = given.offsets[state], given.offsets[state + 1]
        if count + last - first + 2 > len(out.moves):
            return -1, 0
        for arc in range(first, last + 1):
            move = out.moves[count]
            if arc < last:
                real = given.arcs[arc]
                move.key, move.weight, move.olabel = pair(real.ilabel, real.dst), arc, real.olabel
            else:
                move.key, move.weight, move.olabel = pair(-1, len(given.offsets) - 2), len(given.arcs) + state, 0
            move.member, move.cost = member, np.float64(out.owed[member + _COST]) + given.weights[move.weight]
            if move.cost < np.inf:
                count, size = count + 1, size + length + 2
        member += length
    return count, size


@inline
def _output(pool: np.ndarray, move: Any, index: int) -> int:
    """A label of all that is pending after the move; 0 past the end."""
    count = pool[move.member + _OUTPUTS]
    return pool[move.member + _HEAD + index] if index < count else move.olabel if index == count else 0


@inline
def _weight(pool: np.ndarray, move: Any, index: int) -> int:
    """A weight of all that are pending after the move; -1 past the end."""
    count, first = pool[move.member + _WEIGHTS], move.member + _HEAD + pool[move.member + _OUTPUTS]
    return pool[first + index] if index < count else move.weight if index == count else -1


@inline
def _merge(given: _Input, out: _Output, count: int) -> int:
    """Leaves one move for each key, and returns their number; -1 if two differ in their outputs."""
    moves, kept = out.moves, 0
    for place in range(count):
        move = moves[place]
        if kept == 0 or move.key != moves[kept - 1].key:
            moves[kept], kept = move, kept + 1
            continue
        other = moves[kept - 1]
        for index in range(0 if given.keep_best else out.pool[move.member + _OUTPUTS] + 2):
            mine, theirs = _output(out.pool, move, index), _output(out.pool, other, index)
            if mine != theirs:
                out.counts[_CLASH], out.counts[_CLASH + 1] = mine, theirs
                return -1
        if given.log:
            other.cost = log_add(other.cost, move.cost)
        elif move.cost < other.cost:
            moves[kept - 1] = move
    return kept


@inline
def _word(out: _Output, member: int, index: int) -> int:
    """A word of a member, as it is hashed and compared."""
    if index == _COST:
        return i64(np.float64(out.owed[member + _COST]) * _STEPS + 0.5)
    return out.pool[member + index]


@inline
def _intern(out: _Output, end: int, code: int) -> int:
    """The id of the subset that was just written at the end of the pool."""
    found, pool, slot = out.counts[_FOUND], out.pool, slot_of(code, out.table)
    start = out.starts[found]
    while out.table[slot] >= 0:
        other = out.table[slot]
        shift, member = out.starts[other] - start, start
        same = out.hashes[other] == code and out.starts[other + 1] - shift == end
        while same and member < end:
            length = _HEAD + pool[member + _OUTPUTS] + pool[member + _WEIGHTS]
            for index in range(length):
                same &= _word(out, member, index) == _word(out, member + shift, index)
            member += length
        if same:
            return other
        slot = (slot + 1) & (len(out.table) - 1)
    out.table[slot], out.hashes[found], out.starts[found + 1], out.counts[_FOUND] = found, code, end, found + 1
    return found


@inline
def _target(given: _Input, out: _Output, first: int, last: int, cost: float, outputs: int, weights: int) -> int:
    """The subset that these moves lead to, once the arc has taken its cost and so many outputs and weights."""
    pool, end, code = out.pool, out.starts[out.counts[_FOUND]], 0
    for place in range(first, last):
        move, member = out.moves[place], end
        pool[member + _STATE] = unpair(move.key)[1]
        pool[member + _OUTPUTS] = pool[move.member + _OUTPUTS] + (move.olabel != 0) - outputs
        pool[member + _WEIGHTS] = pool[move.member + _WEIGHTS] + given.traced - weights
        owed, end = 0.0 if given.traced else move.cost - cost, end + _HEAD
        for index in range(pool[member + _OUTPUTS]):
            pool[end], end = _output(pool, move, outputs + index), end + 1
        for index in range(pool[member + _WEIGHTS]):
            pool[end] = _weight(pool, move, weights + index)
            owed, end = owed + given.weights[pool[end]], end + 1
        out.owed[member + _COST] = owed
        for index in range(end - member):
            code = code * 1099511628211 + _word(out, member, index)
    return _intern(out, end, code)


@inline
def _emit(given: _Input, out: _Output, subset: int, first: int, last: int) -> None:
    """Makes one arc, or the final cost, of the moves that share a label."""
    pool, best, label = out.pool, first, unpair(out.moves[first].key)[0]
    olabel = _output(pool, out.moves[first], 0)
    weights = pool[out.moves[first].member + _WEIGHTS] + 1 if given.traced else 0
    for place in range(first + 1, last):
        move, common = out.moves[place], 0
        best = place if move.cost < out.moves[best].cost else best
        olabel = olabel if _output(pool, move, 0) == olabel else 0
        while common < weights and _weight(pool, move, common) == _weight(pool, out.moves[first], common):
            common += 1
        weights = common
    cost = 0.0 if given.traced else out.moves[best].cost
    owner = ~subset if label < 0 and olabel == 0 else out.offsets[subset + 1]
    for index in range(weights):
        weight, part = _weight(pool, out.moves[first], index), out.counts[_PARTS]
        cost, out.parts[part, 0], out.parts[part, 1] = cost + given.weights[weight], weight, owner
        out.counts[_PARTS] += weight < len(given.weights) - 1
    if owner < 0:
        out.final[subset] = cost
        return
    arc, out.origin[owner] = out.arcs[owner], out.moves[best].weight if label >= 0 else -1
    arc.ilabel, arc.olabel, arc.cost = label if label > 0 else 0, olabel, cost
    arc.dst = _target(given, out, first, last, cost, i64(olabel != 0), weights)
    out.offsets[subset + 1] += 1


@hot_kernel
def _determinize(given: _Input, out: _Output) -> int:
    counts = out.counts
    while counts[_DONE] < counts[_FOUND]:
        subset = counts[_DONE]
        count, size = _gather(given, out, subset)
        if count < 0:
            return buffers.MORE_SCRATCH
        if counts[_WORK] + size > given.max_work:
            return _TOO_LARGE
        if out.starts[counts[_FOUND]] + size > len(out.pool):
            return buffers.MORE_POOL
        if counts[_FOUND] + count >= len(out.starts):
            return buffers.MORE_STATES
        if 2 * (counts[_FOUND] + count) > len(out.table):
            return buffers.MORE_TABLE
        if out.offsets[subset] + count > len(out.arcs):
            return buffers.MORE_ARCS
        if given.traced and counts[_PARTS] + size > len(out.parts):
            return buffers.MORE_PARTS
        sort_by_key(out.moves, count)
        count, first = _merge(given, out, count), 0
        if count < 0:
            return _AMBIGUOUS
        out.offsets[subset + 1], out.final[subset] = out.offsets[subset], np.inf
        while first < count:
            last = first + 1
            while last < count and unpair(out.moves[last].key)[0] == unpair(out.moves[first].key)[0]:
                last += 1
            _emit(given, out, subset, first, last)
            first = last
        counts[_DONE], counts[_WORK] = subset + 1, counts[_WORK] + size
    return buffers.DONE


_GROWS = {
    buffers.MORE_SCRATCH: ("moves",),
    buffers.MORE_POOL: ("pool",),
    buffers.MORE_STATES: ("starts", "hashes", "offsets", "final"),
    buffers.MORE_ARCS: ("arcs", "origin"),
    buffers.MORE_PARTS: ("parts",),
}


def _first_output(room: int) -> _Output:
    """Room to work in, holding the subset of the start alone: its words, and so its hash, are all 0."""
    pool, starts, hashes = np.zeros(8 * room, np.int32), np.zeros(room, np.int64), np.zeros(room, np.int64)
    starts[1] = _HEAD
    subsets = pool, pool.view(np.float32), first_table(hashes), starts, hashes
    graph = np.zeros(room, np.int32), np.empty(room, np.float32), np.empty(room, ARC), np.empty(room, np.int32)
    return _Output(np.empty(256, _MOVE), *subsets, *graph, np.empty((room, 2), np.int32), np.array([0, 1, 0, 0, 0, 0]))


def _refusal(status: int, fst: Fst, given: _Input, out: _Output) -> InputError:
    if status == _AMBIGUOUS:
        first, second = label_names(out.counts[_CLASH:], fst.osymbols)
        return InputError(
            f"the graph cannot be determinized: one input has two outputs ({first} and {second}). "
            "Add disambiguation symbols, or give keep_best=True for the cheapest output of each input"
        )
    return InputError(
        f"the graph cannot be determinized within max_work={given.max_work:,} ({out.counts[_FOUND]:,} states so far). "
        "There is no end to the work where two cycles read the same labels "
        + ("along different arcs, if an arc map, attributes or gradients are wanted" if given.traced else "")
        + ("" if given.traced else "with different costs or outputs")
        + ". If the graph has no such cycles, prune it or raise max_work"
    )


@batched
def determinize(
    fst: Fst,
    semiring: str = "tropical",
    keep_best: bool = False,
    max_work: int | None = None,
    return_map: bool = False,
) -> Any:
    """An equivalent graph in which no two arcs of a state share an input label. Arcs come out sorted.

    Epsilon counts as a label, so remove it first. A transducer needs one output for each input, unless
    `keep_best` picks the cheapest. `max_work` bounds the 32-bit words of subsets that are built (by default
    20 million, and 50 for each input arc); a graph that needs more, as one with no deterministic form does,
    is an error. With an arc map, attributes or gradients, the semiring must be tropical, and each cost is a
    sum of whole input costs, which may come later on its path.
    """
    log, traced = is_log(semiring), needs_map([fst], return_map)
    if log and (traced or keep_best):
        raise InputError("an arc map, attributes, gradients and keep_best need the tropical semiring in determinize")
    live = live_states(fst)
    if not live[:1].any():
        return keep_states(fst, np.empty(0, int), return_map)
    weights = np.concatenate([fst.cost, fst.final, np.zeros(1, np.float32)])
    if not live.all():
        weights[: fst.num_arcs][~live[fst.dst]] = np.inf
    limit = min(MAX_SIZE - _HEAD, 20_000_000 + 50 * fst.num_arcs if max_work is None else int(max_work))
    offsets = np.concatenate([fst.offsets, fst.offsets[-1:]])
    given = _Input(offsets, fst.arcs, weights, log, traced, bool(keep_best), limit)
    out = _first_output(fst.num_arcs + 64)
    while status := _determinize(given, out):
        if status < 0:
            raise _refusal(status, fst, given, out)
        if status == buffers.MORE_TABLE:
            out = out._replace(table=grown_table(out.table, out.hashes))
        else:
            out = out._replace(**{name: grown(getattr(out, name)) for name in _GROWS[status]})
            out = out._replace(owed=out.pool.view(np.float32))
    states = out.counts[_FOUND]
    size, parts = out.offsets[states], out.parts[: out.counts[_PARTS]]
    result = Fst(out.offsets[: states + 1], out.arcs[:size], out.final[:states])
    return derive(result, [fst], lambda: [ArcMap.from_parts(out.origin[:size], parts[:, 0], parts[:, 1])], return_map)
