"""The one expansion of a topology over a token graph, for training, alignment and decoding."""

import functools
from typing import Any, NamedTuple

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import ARC, MAX_SIZE, Fst, frozen
from asr_fst.graph.views import WIDE_ARC, ListSink, array_view, emit, expand, final_cost, foresee, warm
from asr_fst.hmm.hmms import Hmms
from asr_fst.jit import f32, hot_kernel, i32, i64, implements, inline


class Shape(NamedTuple):
    """A topology as kernels read it."""

    entries: np.ndarray  # the state that each entry arc leads to
    inner_offsets: np.ndarray  # the inner arcs of each state
    inner: np.ndarray  # the state that each inner arc leads to
    sound: np.ndarray  # for each unit, the lowest unit that it may not directly follow; 0 if there is none
    exits: int  # a bit for each state that the unit may end in
    blank: bool
    first_stay: int
    state_bits: int
    place_bits: int


class TopologyView(NamedTuple):
    """A topology over a view of a token graph. Its input labels are transition ids.

    A key is a state of the token graph, then `place_bits` for the place before it: a slot (twice the unit,
    plus one in a word's last unit), then `state_bits` for the unit's state. Place 0 is between units, where
    blanks are read. An epsilon arc is followed only on the way into the next unit, so that no path is
    doubled; it leads to a place whose state bits are all set, which reads no blank.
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


class _EntrySink(NamedTuple):
    """Turns an arc of the token graph into the arcs that enter its unit."""

    sink: Any
    shape: Shape
    barred: int  # the `sound` of the unit just left


@implements(emit, _EntrySink)
def _emit_entry(entry: _EntrySink, count: int, dst: int, ilabel: int, olabel: int, cost: float) -> int:
    shape = entry.shape
    key = dst << shape.place_bits
    if ilabel == 0:
        place = ((2 * entry.barred + 1) << shape.state_bits) - 1
        return emit(entry.sink, count, key | place, i32(0), olabel, cost)
    if entry.barred == 0 or shape.sound[ilabel >> 2] != entry.barred:
        key |= (ilabel >> 1) << shape.state_bits
        for index in range(len(shape.entries)):
            transition = i32(1 + ilabel * len(shape.entries) + index)
            count = emit(entry.sink, count, key | shape.entries[index], transition, olabel, cost)
    return count


@inline
def _place(shape: Shape, key: int) -> tuple[int, int, bool]:
    """The slot and the state of a key, and whether the next unit may start there."""
    slot = (key & ((1 << shape.place_bits) - 1)) >> shape.state_bits
    passing = (1 << shape.state_bits) - 1
    state = key & passing
    return slot, state, slot == 0 or state == passing or (shape.exits >> state) & 1 == 1


@implements(expand, TopologyView)
def _expand_topology(view: TopologyView, key: int, bound: float, sink: Any, count: int) -> int:
    shape = view.shape
    slot, state, may_leave = _place(shape, key)
    ahead = key >> shape.place_bits
    if state != (1 << shape.state_bits) - 1:
        nothing, free = i32(0), f32(0)
        if may_leave and shape.blank:
            count = emit(sink, count, ahead << shape.place_bits, i32(shape.first_stay), nothing, free)
        if slot:
            for index in range(shape.inner_offsets[state], shape.inner_offsets[state + 1]):
                transition = i32(shape.first_stay + 1 + slot * len(shape.inner) + index)
                count = emit(sink, count, key - state + shape.inner[index], transition, nothing, free)
    if may_leave:
        count = expand(view.tokens, ahead, bound, _EntrySink(sink, shape, shape.sound[slot >> 1]), count)
    return count


@implements(foresee, TopologyView)
def _foresee_topology(view: TopologyView, key: int) -> None:
    foresee(view.tokens, key >> view.shape.place_bits)


@implements(warm, TopologyView)
def _warm_topology(view: TopologyView, key: int) -> None:
    warm(view.tokens, key >> view.shape.place_bits)


@implements(final_cost, TopologyView)
def _final_topology(view: TopologyView, key: int) -> float:
    if _place(view.shape, key)[2]:
        return final_cost(view.tokens, key >> view.shape.place_bits)
    return f32(np.inf)


# A state that has been seen: `sibling` links the places before one state of the token graph.
_SEEN = np.dtype([("ahead", "<i4"), ("place", "<i4"), ("sibling", "<i4"), ("number", "<i4")], align=True)


@hot_kernel
def _write_out(
    view: TopologyView,
    starts: np.ndarray,
    first: np.ndarray,
    seen: np.ndarray,
    scratch: np.ndarray,
    offsets: np.ndarray,
    arcs: np.ndarray,
    final: np.ndarray,
) -> int:
    """Writes the reachable states depth first, which keeps a word's states together. Returns 0 if out of room."""
    bits = view.shape.place_bits
    for index in range(len(starts)):  # until a state is written, its `number` links the stack
        new, first[starts[index]] = seen[index], index
        new.ahead, new.place, new.sibling, new.number = starts[index], 0, -1, index + 1
    seen[len(starts) - 1].number = -1
    top, num_seen, num_states, num_arcs = 0, len(starts), 0, 0
    while top >= 0:
        state = seen[top]
        top, state.number = state.number, num_states
        key = (i64(state.ahead) << bits) | state.place
        count = expand(view, key, f32(np.inf), ListSink(scratch), 0)
        if num_arcs + count > len(arcs) or num_seen + count > len(seen):
            return 0
        for index in range(count - 1, -1, -1):
            wide = scratch[index]
            ahead, place = wide.dst >> bits, wide.dst & ((1 << bits) - 1)
            found = first[ahead]
            while found >= 0 and seen[found].place != place:
                found = seen[found].sibling
            if found < 0:
                new = seen[num_seen]
                new.ahead, new.place, new.sibling, new.number = ahead, place, first[ahead], top
                first[ahead] = found = top = num_seen
                num_seen += 1
            arc = arcs[num_arcs + index]
            arc.ilabel, arc.olabel, arc.cost, arc.dst = wide.ilabel, wide.olabel, wide.cost, found
        offsets[num_states], final[num_states] = num_arcs, final_cost(view, key)
        num_states += 1
        num_arcs += count
    offsets[num_states] = num_arcs
    for index in range(num_arcs):
        arcs[index].dst = seen[arcs[index].dst].number
    return num_states


def expand_topology(tokens: Fst, hmms: Hmms) -> Fst:
    """The graph of `TopologyView` as arrays. Its arcs keep the token graph's output labels and costs.

    In each state, the blank and the arcs inside a unit come first, and the rest keep the token graph's order.
    """
    return expand_batch(tokens, hmms, np.zeros(1))[0] if tokens.num_states else tokens


def expand_batch(tokens: Fst, hmms: Hmms, starts: np.ndarray) -> tuple[Fst, np.ndarray]:
    """Expands disjoint token graphs that share one `Fst`. Also returns each one's start; its other states follow it."""
    tokens.validated(ilabels=4 * hmms.num_units)
    starts = frozen(starts, np.int32)
    if not 0 < len(starts) <= tokens.num_states or starts.view(np.uint32).max() >= tokens.num_states:
        raise InputError("a start state is not among the token graph's states")
    view = topology_view(array_view(tokens), hmms)
    fan = len(hmms.topology.arcs) + 1
    scratch = np.empty((int(np.diff(tokens.offsets).max()) + 1) * fan, WIDE_ARC)
    room = 2 * (tokens.num_states + tokens.num_arcs) * fan  # memory that is never touched costs nothing
    while True:
        room = min(room, MAX_SIZE)
        states = room // 2 + 1
        offsets, arcs, final = np.empty(states + 1, np.int32), np.empty(room, ARC), np.empty(states, np.float32)
        first, seen = np.full(tokens.num_states, -1, np.int32), np.empty(states, _SEEN)
        if size := _write_out(view, starts, first, seen, scratch, offsets, arcs, final):
            return Fst(offsets[: size + 1], arcs[: offsets[size]], final[:size]), seen["number"][: len(starts)].copy()
        if room == MAX_SIZE:
            raise InputError(f"the graph would pass the limit of {MAX_SIZE:,} arcs; use a smaller LM")
        room *= 3
