"""The one expansion of a topology over a token graph (H composed with LG), for training, alignment and decoding.

H is never built. A state of the result is a state of the token graph, the unit that led there, and the HMM state
within that unit. Its arcs *stay*, by reading the blank or moving within the unit; and, if the unit may end there,
they *enter* the units on the token graph's arcs. `TopologyView` computes them on demand, and `expand_topology` writes
out all that the start reaches.

Each alignment has exactly one path, so sums over paths are right. For that, an epsilon arc of the token graph is
taken only on the way into the next unit: it leads to the HMM state `passing`, which has no arc that stays.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.buffers import growing
from asr_fst.fst.core import MAX_SIZE, Arrays, Fst, frozen
from asr_fst.graph.views import WIDE_ARC, ListSink, array_view, emit, expand, final_cost, prefetch_arcs, prefetch_state
from asr_fst.hmm.hmms import Hmms
from asr_fst.hmm.labels import LABELS_PER_UNIT
from asr_fst.jit import f32, hot_kernel, i32, i64, implements, inline, u32


class Shape(NamedTuple):
    """A topology as kernels read it."""

    entries: np.ndarray  # the state that each entry arc leads to
    inner_offsets: np.ndarray  # the inner arcs of each state
    inner: np.ndarray  # the state that each inner arc leads to
    sound: np.ndarray  # for each unit, the lowest unit that it may not directly follow; 0 if there is none
    exits: int  # a bit for each state that the unit may end in
    blank: bool
    first_stay: int  # the blank's transition id; those of entry arcs are lower, and those of inner arcs higher
    state_bits: int
    place_bits: int


class TopologyView(NamedTuple):
    """A topology over a view of a token graph. Its input labels are transition ids.

    A key is a state of the token graph, then `place_bits` for the *place* before it: a *slot* (twice the unit, plus
    one in a word's last unit), then `state_bits` for the HMM state. Place 0 is between units, where blanks are read.
    """

    tokens: Any
    shape: Shape


def topology_view(tokens: Any, hmms: Hmms) -> TopologyView:
    return TopologyView(tokens, _shape(hmms))


@functools.lru_cache(8)  # the loss asks for it at every step
def _shape(hmms: Hmms) -> Shape:
    topology, (src, dst) = hmms.topology, hmms.arc_ends
    _, first, same = np.unique(hmms.columns[:, 0], return_index=True, return_inverse=True)
    state_bits = topology.num_states.bit_length()
    return Shape(
        frozen(dst[hmms.entry_arcs]),
        frozen(np.searchsorted(src[hmms.inner_arcs], np.arange(topology.num_states + 1)), np.int32),
        frozen(dst[hmms.inner_arcs]),
        frozen(first[same] * topology.repeat_needs_blank, np.int32),
        sum(1 << int(state) for state in src[hmms.exit_arcs]),
        topology.blank,
        hmms.first_stay,
        state_bits,
        state_bits + (2 * hmms.num_units - 1).bit_length(),
    )


@inline
def _key(shape: Shape, token_state: int, slot: int, hmm_state: int) -> int:
    return i64(token_state) << shape.place_bits | slot << shape.state_bits | hmm_state


@inline
def _split(key: int, bits: int) -> tuple[int, int]:
    """A key as its token state and its place, or a place as its slot and its HMM state."""
    return key >> bits, key & ((1 << bits) - 1)


@inline
def _passing(shape: Shape) -> int:
    return (1 << shape.state_bits) - 1


@inline
def _may_leave(shape: Shape, place: int) -> bool:
    slot, hmm_state = _split(place, shape.state_bits)
    return slot == 0 or hmm_state == _passing(shape) or (shape.exits >> hmm_state) & 1 == 1


class _EntrySink(NamedTuple):
    """Turns an arc of the token graph into the arcs that enter its unit."""

    sink: Any
    shape: Shape
    barred: int  # the `sound` of the unit just left, which needs a blank before it comes again


@implements(emit, _EntrySink)
def _emit_entry(entry: _EntrySink, count: int, dst: int, ilabel: int, olabel: int, cost: float) -> int:
    shape, unit, slot = entry.shape, u32(ilabel) // LABELS_PER_UNIT, u32(ilabel) // 2  # a slot drops BEGINS
    if ilabel == 0:
        return emit(entry.sink, count, _key(shape, dst, 2 * entry.barred, _passing(shape)), i32(0), olabel, cost)
    if entry.barred == 0 or shape.sound[unit] != entry.barred:
        for index in range(len(shape.entries)):
            transition = i32(1 + ilabel * len(shape.entries) + index)
            count = emit(entry.sink, count, _key(shape, dst, slot, shape.entries[index]), transition, olabel, cost)
    return count


@implements(expand, TopologyView)
def _expand_topology(view: TopologyView, key: int, bound: float, sink: Any, count: int) -> int:
    shape, no_word, no_cost = view.shape, i32(0), f32(0)
    token_state, place = _split(key, shape.place_bits)
    (slot, hmm_state), may_leave = _split(place, shape.state_bits), _may_leave(shape, place)
    if hmm_state != _passing(shape):
        if may_leave and shape.blank:
            count = emit(sink, count, _key(shape, token_state, 0, 0), i32(shape.first_stay), no_word, no_cost)
        if slot:
            for index in range(shape.inner_offsets[hmm_state], shape.inner_offsets[hmm_state + 1]):
                dst = _key(shape, token_state, slot, shape.inner[index])
                transition = i32(shape.first_stay + 1 + slot * len(shape.inner) + index)
                count = emit(sink, count, dst, transition, no_word, no_cost)
    if may_leave:
        count = expand(view.tokens, token_state, bound, _EntrySink(sink, shape, shape.sound[slot // 2]), count)
    return count


@implements(prefetch_state, TopologyView)
def _prefetch_topology_state(view: TopologyView, key: int) -> None:
    prefetch_state(view.tokens, _split(key, view.shape.place_bits)[0])


@implements(prefetch_arcs, TopologyView)
def _prefetch_topology_arcs(view: TopologyView, key: int) -> None:
    prefetch_arcs(view.tokens, _split(key, view.shape.place_bits)[0])


@implements(final_cost, TopologyView)
def _final_topology(view: TopologyView, key: int) -> float:
    token_state, place = _split(key, view.shape.place_bits)
    return final_cost(view.tokens, token_state) if _may_leave(view.shape, place) else f32(np.inf)


# A key that has been seen. `sibling` is the one before it with the same token state, and `number` its written state.
_SEEN = np.dtype([("token_state", "<i4"), ("place", "<i4"), ("sibling", "<i4"), ("number", "<i4")], align=True)


@hot_kernel
def _write_out(view: TopologyView, starts: np.ndarray, work: tuple[np.ndarray, ...], out: Arrays) -> int:
    """Writes the reachable states depth first, which keeps a word's states together. Returns 0 if out of room."""
    seen, latest, stack, listed = work  # `latest` is the last one seen of each token state
    for index in range(len(starts)):
        new, latest[starts[index]], stack[len(starts) - 1 - index] = seen[index], index, index
        new.token_state, new.place, new.sibling = starts[index], 0, -1
    depth, num_seen, num_states, num_arcs = len(starts), len(starts), 0, 0
    while depth:
        depth -= 1
        state = seen[stack[depth]]
        key, state.number = _key(view.shape, state.token_state, 0, 0) + state.place, num_states
        count = expand(view, key, f32(np.inf), ListSink(listed), 0)
        if num_arcs + count > len(out.arcs) or num_seen + count > len(seen):
            return 0
        for index in range(count - 1, -1, -1):
            wide, arc = listed[index], out.arcs[num_arcs + index]
            token_state, place = _split(wide.dst, view.shape.place_bits)
            found = latest[token_state]
            while found >= 0 and seen[found].place != place:
                found = seen[found].sibling
            if found < 0:
                new = seen[num_seen]
                new.token_state, new.place, new.sibling = token_state, place, latest[token_state]
                latest[token_state] = stack[depth] = found = num_seen
                num_seen, depth = num_seen + 1, depth + 1
            arc.ilabel, arc.olabel, arc.cost, arc.dst = wide.ilabel, wide.olabel, wide.cost, found
        out.offsets[num_states], out.final[num_states] = num_arcs, final_cost(view, key)
        num_states, num_arcs = num_states + 1, num_arcs + count
    out.offsets[num_states] = num_arcs
    for index in range(num_arcs):
        out.arcs[index].dst = seen[out.arcs[index].dst].number
    return num_states


def expand_topology(tokens: Fst, hmms: Hmms) -> Fst:
    """The graph of `TopologyView` as arrays. Its arcs keep the token graph's output labels and costs.

    In each state, the blank and the arcs inside a unit come first, and the rest keep the token graph's order.
    """
    return expand_batch(tokens, hmms, np.zeros(1))[0] if tokens.num_states else tokens


def expand_batch(tokens: Fst, hmms: Hmms, starts: np.ndarray) -> tuple[Fst, np.ndarray]:
    """Expands disjoint token graphs that share one `Fst`. Also returns each one's start; its other states follow it."""
    tokens.validated(ilabels=LABELS_PER_UNIT * hmms.num_units)
    starts = frozen(starts, np.int32)
    if not 0 < len(starts) <= tokens.num_states or starts.view(np.uint32).max() >= tokens.num_states:
        raise InputError("a start state is not among the token graph's states")
    view, fan = topology_view(array_view(tokens), hmms), len(hmms.topology.arcs) + 1
    listed = np.empty((int(np.diff(tokens.offsets).max()) + 1) * fan, WIDE_ARC)
    for room in growing(2 * (tokens.num_states + tokens.num_arcs) * fan):
        seen, latest = np.empty(room // 2 + 1, _SEEN), np.full(tokens.num_states, -1, np.int32)
        out = Arrays.empty(len(seen), room)
        if size := _write_out(view, starts, (seen, latest, np.empty(len(seen), np.int32), listed), out):
            return out.written(size), seen["number"][: len(starts)].copy()
    raise InputError(f"the graph would pass the limit of {MAX_SIZE:,} arcs; use a smaller LM")
