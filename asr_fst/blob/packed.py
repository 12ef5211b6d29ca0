"""Reads a packed graph in place.

A state's header entry gives where its bits start in the body, and its *kind*: the number of its arcs, and how
they are compressed. The bits are the final cost if there is one, the fields that all its arcs share, then the
other fields of each arc.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import float32, int32

from asr_fst.blob.bits import Column, Memory, fetch, float_item, item
from asr_fst.blob.container import GRAPH_PARTS, Container
from asr_fst.fst.core import ARC, MAX_SIZE, Fst, offsets_of
from asr_fst.graph.views import emit, expand, final_cost
from asr_fst.jit import hot_kernel, implements, inline

FIELDS = ("cost", "ilabel", "olabel", "dst")
# A kind has five bits for the width of each field, then a bit for each field that is shared, then these.
SHARED, RELATIVE, FINAL, COUNT = 20, 24, 25, 26


class PackedView(NamedTuple):
    """As in `ArrayView`, arcs with labels from `first_stay` up come first, and the rest by rising cost."""

    memory: Any
    kinds: Column
    entries: Column
    blocks: Column
    body: Column
    costs: Column
    block_bits: int
    kind_bits: int
    code_bits: int
    first_stay: int
    least: float  # a bound below this leaves out every arc


class Field(NamedTuple):
    """Where one field of a state's first arc is, and the bits from there to the next arc's."""

    start: int
    width: int
    step: int


class Arcs(NamedTuple):
    cost: Field
    ilabel: Field
    olabel: Field
    dst: Field
    size: int
    origin: int  # what `dst` is added to
    end: int


@inline
def _width(kind: int, field: int) -> int:
    return (kind >> 5 * field) & 31


@inline
def _shared_width(kind: int, field: int) -> int:
    return _width(kind, field) & -((kind >> SHARED + field) & 1)


@inline
def _place(kind: int, field: int, shared: int, own: int, stride: int) -> tuple[Field, int, int]:
    """A field, given where the next shared and the next unshared one go; then where those after it go."""
    width, is_shared = _width(kind, field), (kind >> SHARED + field) & 1
    found = Field(shared if is_shared else own, width, 0 if is_shared else stride)
    return found, shared + _shared_width(kind, field), own + width - _shared_width(kind, field)


@inline
def lay_out(kind: int, start: int, state: int, code_bits: int) -> Arcs:
    """Where the arcs are of a state whose bits begin at `start`."""
    shared = start + (code_bits & -((kind >> FINAL) & 1))
    common = _shared_width(kind, 0) + _shared_width(kind, 1) + _shared_width(kind, 2) + _shared_width(kind, 3)
    stride = _width(kind, 0) + _width(kind, 1) + _width(kind, 2) + _width(kind, 3) - common
    cost, shared, own = _place(kind, 0, shared, shared + common, stride)
    ilabel, shared, own = _place(kind, 1, shared, own, stride)
    olabel, shared, own = _place(kind, 2, shared, own, stride)
    dst, shared, own = _place(kind, 3, shared, own, stride)
    origin = state - ((1 << dst.width) >> 1) if (kind >> RELATIVE) & 1 else 0
    return Arcs(cost, ilabel, olabel, dst, kind >> COUNT, origin, shared + (kind >> COUNT) * stride)


@inline
def _header(view: PackedView, state: int) -> tuple[int, int]:
    """A state's kind, and where its bits begin."""
    entry = item(view.memory, view.entries, state)
    start = view.body.start + item(view.memory, view.blocks, state >> view.block_bits) + (entry >> view.kind_bits)
    return item(view.memory, view.kinds, entry & ((1 << view.kind_bits) - 1)), start


@inline
def arcs_of(view: PackedView, state: int) -> Arcs:
    kind, start = _header(view, state)
    return lay_out(kind, start, state, view.code_bits)


@inline
def field_of(view: PackedView, field: Field, arc: int) -> int:
    return fetch(view.memory, field.start + arc * field.step, field.width)


@inline
def cost_of(view: PackedView, arcs: Arcs, arc: int) -> float:
    return float_item(view.memory, view.costs, field_of(view, arcs.cost, arc))


@implements(expand, PackedView)
def _expand_packed(view: PackedView, state: int, bound: float, sink: Any, count: int) -> int:
    if bound < view.least:
        return count
    arcs = arcs_of(view, state)
    for arc in range(arcs.size):
        cost, ilabel = cost_of(view, arcs, arc), int32(field_of(view, arcs.ilabel, arc))
        if cost > bound and ilabel < view.first_stay:
            break
        dst, olabel = arcs.origin + field_of(view, arcs.dst, arc), int32(field_of(view, arcs.olabel, arc))
        count = emit(sink, count, dst, ilabel, olabel, cost)
    return count


@implements(final_cost, PackedView)
def _final_packed(view: PackedView, state: int) -> float:
    kind, start = _header(view, state)
    if (kind >> FINAL) & 1:
        return float_item(view.memory, view.costs, fetch(view.memory, start, view.code_bits))
    return float32(np.inf)


@hot_kernel
def _is_sound(view: PackedView, ilabels: int, olabels: int, widest: int) -> bool:
    """Whether every state can be read, and leads only to labels, costs and states that exist."""
    budget = 8 * view.body.size + view.entries.size  # of arcs: each has a bit of its own, unless it is alone
    for state in range(view.entries.size):
        if item(view.memory, view.entries, state) & ((1 << view.kind_bits) - 1) >= view.kinds.size:
            return False
        kind, start = _header(view, state)
        arcs = lay_out(kind, start, state, view.code_bits)
        budget -= arcs.size
        if budget < 0 or arcs.size > widest or arcs.end > view.body.start + 8 * view.body.size:
            return False
        sound = (kind >> FINAL) & 1 == 0 or fetch(view.memory, start, view.code_bits) < view.costs.size
        for arc in range(arcs.size):
            sound &= (field_of(view, arcs.cost, arc) < view.costs.size) & (field_of(view, arcs.ilabel, arc) < ilabels)
            sound &= field_of(view, arcs.olabel, arc) < olabels
            sound &= 0 <= arcs.origin + field_of(view, arcs.dst, arc) < view.entries.size
        if not sound:
            return False
    return True


def packed_view(
    blob: Container, name: str, ilabels: int, olabels: int, first_stay: int = MAX_SIZE, widest: int = MAX_SIZE
) -> PackedView:
    """Checks one of a blob's graphs, whose labels must be below the given counts. By default it is sorted by cost."""
    kinds, entries, blocks, body, costs = (blob.sections[f"{name}.{part}"] for part in GRAPH_PARTS)
    block_bits, codebook = blob.numbers[f"{name}.block_bits"], blob.floats(f"{name}.costs")
    blob.require(0 < entries.size <= MAX_SIZE and block_bits < 32 and body.width == 8, name)
    blob.require(blocks.size > (entries.size - 1) >> block_bits and costs.size and (codebook > -np.inf).all(), name)
    least: Any = np.float32(codebook.min() if first_stay == MAX_SIZE else -np.inf)
    widths = block_bits, (kinds.size - 1).bit_length(), (costs.size - 1).bit_length()
    view = PackedView(Memory(blob.data), kinds, entries, blocks, body, costs, *widths, first_stay, least)
    blob.require(_is_sound(view, ilabels, olabels, widest), name)
    return view


def state_kinds(blob: Container, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The kinds of a checked graph, and the number of each state's."""
    kinds, entries = (blob.integers(f"{name}.{part}", 1 << 57) for part in ("kinds", "entries"))
    return kinds, entries & ((1 << (len(kinds) - 1).bit_length()) - 1)


class _ArraySink(NamedTuple):
    arcs: np.ndarray


@implements(emit, _ArraySink)
def _emit_array(sink: _ArraySink, count: int, dst: int, ilabel: int, olabel: int, cost: float) -> int:
    arc = sink.arcs[count]
    arc.dst, arc.ilabel, arc.olabel, arc.cost = dst, ilabel, olabel, cost
    return count + 1


@hot_kernel
def _write_out(view: PackedView, arcs: np.ndarray, final: np.ndarray) -> None:
    count = 0
    for state in range(len(final)):
        count = expand(view, state, float32(np.inf), _ArraySink(arcs), count)
        final[state] = final_cost(view, state)


def unpack_graph(blob: Container, name: str = "graph") -> Fst:
    """One of a blob's graphs as arrays."""
    view = packed_view(blob, name, MAX_SIZE, MAX_SIZE)
    kinds, index = state_kinds(blob, name)
    offsets = offsets_of(kinds[index] >> COUNT)
    blob.require(offsets[-1] <= MAX_SIZE, name)
    arcs, final = np.empty(offsets[-1], ARC), np.empty(len(index), np.float32)
    _write_out(view, arcs, final)
    return Fst(offsets, arcs, final)
