"""Composes a lexicon with G during the search, under exact LM look-ahead.

The input label of an arc of G is a *target*: a pronunciation, its output label, and the state of G that follows.
A state's arcs are in the depth-first order of their pronunciations' prefix tree, with the cheapest branch first.
So the words that share a prefix are one run of arcs, and the run's first cost is its look-ahead.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import float32, int32

from asr_fst.blob.bits import Column, fetch, item
from asr_fst.blob.container import Container
from asr_fst.blob.packed import Arcs, PackedView, arcs_of, cost_of, field_of, packed_view
from asr_fst.graph.views import emit, expand, final_cost
from asr_fst.hmm.labels import ENDS
from asr_fst.jit import implements, inline

# The lowest two bits of a key. Above them, a PAUSE (optional silence after a word) has what its root has;
# a NODE has a depth, its first arc and a state of G; a TAIL (one word is left) has a depth and a target;
# and SPELLING has a state of the speller. With no optional silence, a node takes the tag of a pause.
PAUSE, NODE, TAIL, SPELLING = range(4)
MAX_KEY_BITS = 63
_MEMO_BITS, _RUN_BITS = 15, 18


class FactoredView(NamedTuple):
    """A token graph whose arcs are sorted by cost."""

    g: PackedView
    speller: PackedView
    labels: Column  # all pronunciations, end to end; label 0 is the whole pronunciation of an epsilon arc
    start: Column  # of each target, in `labels`
    olabel: Column
    next: Column  # one past G's last state stands for the speller
    silence: int
    silence_olabel: int
    after_speller: int  # the key that follows a spelled word
    depth_bits: int
    state_shift: int
    node: int  # the tag of a node
    memo: np.ndarray  # runs found lately; threads may share it, since each is one word that says whose it is


def key_bits(states: int, arc_bits: int, depth_bits: int, targets: int, speller_states: int) -> int:
    """The width of a key, to which the topology adds its own bits."""
    above_depth = max((states - 1).bit_length() + arc_bits, (targets - 1).bit_length())
    return 2 + max(depth_bits + above_depth, speller_states.bit_length())


def is_last(labels: np.ndarray) -> np.ndarray:
    """Which labels end a pronunciation."""
    return (labels == 0) | (labels & ENDS != 0)


def factored_view(blob: Container, ilabels: int, olabels: int) -> FactoredView:
    """Checks the graphs and the lexicon of a factored blob."""
    sections, numbers = blob.sections, blob.numbers
    states, targets, spelling = (sections[name].size for name in ("graph.entries", "targets.start", "speller.entries"))
    arc_bits, depth_bits, silence = numbers["arc_bits"], numbers["depth_bits"], numbers["silence"]
    width = key_bits(states, arc_bits, depth_bits, targets, spelling) + numbers["place_bits"]
    blob.require(width <= MAX_KEY_BITS and numbers["after_speller"] < states, "numbers")
    blob.require(not silence or (silence < ilabels and numbers["silence_olabel"] + 1 < olabels), "numbers")
    ends = np.flatnonzero(is_last(blob.integers("lexicon.labels", ilabels)))
    blob.require(len(ends) and np.diff(ends, prepend=-1).max() <= 1 << depth_bits, "lexicon")
    for name, limit in (("start", ends[-1] + 1), ("olabel", olabels), ("next", states + bool(spelling))):
        blob.require(len(blob.integers(f"targets.{name}", limit)) == targets, "targets")
    g = packed_view(blob, "graph", targets, 1, widest=1 << arc_bits)
    speller = packed_view(blob, "speller", ilabels, olabels) if spelling else g
    columns = [sections[name] for name in ("lexicon.labels", "targets.start", "targets.olabel", "targets.next")]
    shift = 2 + depth_bits + arc_bits
    others = silence, numbers["silence_olabel"], numbers["after_speller"] << shift, depth_bits, shift
    return FactoredView._make(
        [g, speller, *columns, *others, NODE if silence else PAUSE, np.zeros(1 << _MEMO_BITS, np.int64)]
    )


@inline
def _pronunciation(view: FactoredView, target: int) -> int:
    """The bit at which a target's labels start."""
    return view.labels.start + item(view.g.memory, view.start, target) * view.labels.width


@inline
def _begins_with(view: FactoredView, arcs: Arcs, arc: int, prefix: int, bits: int) -> bool:
    """Whether an arc's pronunciation starts with the `bits` at `prefix`."""
    own = _pronunciation(view, field_of(view.g, arcs.ilabel, arc))
    while bits > 56:
        if fetch(view.g.memory, own, 56) != fetch(view.g.memory, prefix, 56):
            return False
        own, prefix, bits = own + 56, prefix + 56, bits - 56
    return fetch(view.g.memory, own, bits) == fetch(view.g.memory, prefix, bits)


@inline
def _end_of_run(view: FactoredView, arcs: Arcs, first: int, prefix: int, bits: int) -> int:
    """The first arc after `first` that lacks its prefix. Most runs are short, so the steps grow, then halve."""
    low, high, step = first, arcs.size, 1
    while low + 1 < high:
        probe = min(low + step, (low + high) >> 1)
        if _begins_with(view, arcs, probe, prefix, bits):
            low, step = probe, min(4 * step, 1 << 31)
        else:
            high = probe
    return high


@inline
def _branch(view: FactoredView, arcs: Arcs, arc: int, key: int, prefix: int, depth: int, label: int) -> int:
    """Twice the number of arcs in the branch that leaves `arc` at a depth, plus one if it is the node's last."""
    owner = key >> _MEMO_BITS + 2
    slot = np.uint64(((key >> 2) ^ ((owner * 0x9E3779B1) >> 12)) & ((1 << _MEMO_BITS) - 1))
    known = view.memo[slot]
    if known >> _RUN_BITS == owner + 1:
        return known & ((1 << _RUN_BITS) - 1)
    end, width = arc + 1, view.labels.width
    if label and not label & ENDS:
        end = _end_of_run(view, arcs, arc, prefix, (depth + 1) * width)
    found = 2 * (end - arc) + (end == arcs.size or not _begins_with(view, arcs, end, prefix, depth * width))
    if found < 1 << _RUN_BITS:
        view.memo[slot] = (owner + 1) << _RUN_BITS | found
    return found


@inline
def _after(view: FactoredView, target: int, depth: int, label: int) -> int:
    """The key after the label at this depth of a target, once no other word is left."""
    if label and not label & ENDS:
        return (target << view.depth_bits | depth + 1) << 2 | TAIL
    state = item(view.g.memory, view.next, target)
    if state == view.g.entries.size:
        return SPELLING
    return state << view.state_shift | (PAUSE if label else view.node)


@inline
def _expand_node(view: FactoredView, key: int, depth: int, bound: float, sink: Any, count: int) -> int:
    g, width, state = view.g, view.labels.width, key >> view.state_shift
    arcs, arc = arcs_of(g, state), (key - (state << view.state_shift)) >> view.depth_bits + 2
    pushed = cost_of(g, arcs, arc) if depth else float32(0)
    while arc < arcs.size:
        cost = cost_of(g, arcs, arc) - pushed
        if cost > bound:
            break
        target = field_of(g, arcs.ilabel, arc)
        prefix = _pronunciation(view, target)
        label, olabel = fetch(g.memory, prefix + depth * width, width), 0
        dst = state << view.state_shift | (arc << view.depth_bits | depth) << 2 | view.node
        branch = _branch(view, arcs, arc, dst, prefix, depth, label)
        dst += 1 << 2
        if branch < 4:
            dst, olabel = _after(view, target, depth, label), item(g.memory, view.olabel, target)
        count = emit(sink, count, dst, int32(label), int32(olabel), cost)
        arc = arcs.size if branch & 1 else arc + (branch >> 1)
    return count


class _SpellingSink(NamedTuple):
    """Turns the speller's states into keys."""

    sink: Any
    last: int
    after: int


@implements(emit, _SpellingSink)
def _emit_spelling(spelling: _SpellingSink, count: int, dst: int, ilabel: int, olabel: int, cost: float) -> int:
    key = spelling.after if dst == spelling.last else dst << 2 | SPELLING
    return emit(spelling.sink, count, key, ilabel, olabel, cost)


@implements(expand, FactoredView)
def _expand_factored(view: FactoredView, key: int, bound: float, sink: Any, count: int) -> int:
    tag, depth, free = key & 3, (key >> 2) & ((1 << view.depth_bits) - 1), float32(0)
    if bound < view.g.least:
        return count
    if tag == view.node:
        return _expand_node(view, key, depth, bound, sink, count)
    if tag == SPELLING:
        spelling = _SpellingSink(sink, view.speller.entries.size - 1, view.after_speller)
        return expand(view.speller, key >> 2, bound, spelling, count)
    if tag == TAIL:
        target, width = key >> view.depth_bits + 2, view.labels.width
        label = fetch(view.g.memory, _pronunciation(view, target) + depth * width, width)
        return emit(sink, count, _after(view, target, depth, label), int32(label), int32(0), free)
    for passed in range(2):
        label, olabel = 0 if passed else view.silence, view.silence_olabel + passed
        count = emit(sink, count, key | NODE, int32(label), int32(olabel), free)
    return count


@implements(final_cost, FactoredView)
def _final_factored(view: FactoredView, key: int) -> float:
    if key & ((1 << view.state_shift) - 1) == view.node:
        return final_cost(view.g, key >> view.state_shift)
    return float32(np.inf)
