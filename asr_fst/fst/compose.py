"""Composition and intersection."""

from typing import Any

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.arc_map import ArcMap, batched, derive
from asr_fst.fst.buffers import DONE, MORE_ARCS, MORE_STATES, MORE_TABLE, find_slot, first_table, grown, grown_table
from asr_fst.fst.core import ARC, EMPTY, Fst
from asr_fst.fst.order import live_states, select, sorted_arcs
from asr_fst.fst.rational import shared_symbols
from asr_fst.jit import hot_kernel, i64, inline

_ILABEL, _OLABEL = 0, 1  # places among an arc's four words


@inline
def _first_at_least(words: np.ndarray, side: int, low: int, high: int, label: int) -> int:
    while low < high:
        middle = (low + high) >> 1
        if words[4 * middle + side] < label:
            low = middle + 1
        else:
            high = middle
    return low


@inline
def _match(
    a_words: np.ndarray, a: int, a_end: int, b_words: np.ndarray, b: int, b_end: int, origin: np.ndarray, count: int
) -> int:
    """Appends the pairs of arcs with equal labels, skipping ahead in whichever list is behind; -1 if no room."""
    while a < a_end and b < b_end:
        label, other = a_words[4 * a + _OLABEL], b_words[4 * b + _ILABEL]
        if label < other:
            a = _first_at_least(a_words, _OLABEL, a + 1, a_end, other)
        elif other < label:
            b = _first_at_least(b_words, _ILABEL, b + 1, b_end, label)
        else:
            same = b
            while same < b_end and b_words[4 * same + _ILABEL] == label:
                if count == len(origin):
                    return -1
                origin[count, 0], origin[count, 1] = a, same
                count, same = count + 1, same + 1
            a += 1
    return count


@hot_kernel
def _compose(graphs: tuple[np.ndarray, ...], out: tuple[np.ndarray, ...]) -> int:
    """A state's key is (state of a, state of b, flag).

    Between two matches, a's epsilons come before b's, so that each pair of paths gives one path: the flag
    says that b has moved. `counts` holds the states done, the states found and the entries of the table.
    """
    a_offsets, a_arcs, a_words, a_final, entries, b_offsets, b_arcs, b_words = graphs
    table, keys, offsets, arcs, origin, counts = out
    while counts[0] < counts[1]:
        key, first = keys[counts[0]], i64(offsets[counts[0]])
        a_state, b_state = key >> 32, (key & 0xFFFFFFFF) >> 1
        a_start, a_end = i64(a_offsets[a_state]), i64(a_offsets[a_state + 1])
        b_start, b_end = i64(b_offsets[b_state]), i64(b_offsets[b_state + 1])
        b_real = 0
        a_real = _first_at_least(a_words, _OLABEL, a_start, a_end, 1)
        if a_real == a_end and a_final[a_state] == np.inf:  # only a's epsilons lead anywhere
            b_start = b_end = b_real
        else:
            b_real = _first_at_least(b_words, _ILABEL, b_start, b_end, 1)
        if first + a_real - a_start + b_real - b_start > len(origin):
            return MORE_ARCS
        count = first
        for a in range(a_real if key & 1 else a_start, a_real):
            origin[count, 0], origin[count, 1] = a, -1
            count += 1
        for b in range(b_start, b_real):
            origin[count, 0], origin[count, 1] = -1, b
            count += 1
        count = _match(a_words, a_real, a_end, b_words, b_real, b_end, origin, count)
        if count < 0:
            return MORE_ARCS
        if counts[1] + count - first >= len(keys):
            return MORE_STATES
        if 2 * (counts[2] + count - first) > len(table):
            return MORE_TABLE

        for place in range(first, count):
            arc, a, b = arcs[place], origin[place, 0], origin[place, 1]
            arc.ilabel, arc.olabel, arc.cost = 0, 0, 0
            a_next, b_next, flag = a_state, b_state, a < 0 and a_real > a_start
            if a >= 0:
                arc.ilabel, arc.cost, a_next = a_arcs[a].ilabel, a_arcs[a].cost, a_arcs[a].dst
            if b >= 0:
                arc.olabel, arc.cost, b_next = b_arcs[b].olabel, arc.cost + b_arcs[b].cost, b_arcs[b].dst
            key, found = a_next << 32 | b_next << 1 | flag, -1
            # Inside a chain of a's epsilons, as in a lexicon, a state has one way in: it must be new.
            chained = b < 0 and entries[a_next] == 1 and a_offsets[a_next] < a_offsets[a_next + 1]
            if not (chained and a_arcs[a_offsets[a_next]].olabel == 0):
                slot = find_slot(key, table, keys)
                found = table[slot]
                if found < 0:
                    table[slot] = counts[1]
                    counts[2] += 1
            if found < 0:
                found = counts[1]
                keys[found] = key
                counts[1] += 1
            arc.dst = found
        counts[0] += 1
        offsets[counts[0]] = count
    return DONE


def _product(a: Fst, a_arcs: np.ndarray, b: Fst, b_arcs: np.ndarray) -> tuple[Fst, np.ndarray, np.ndarray]:
    """The composition, the pair of arcs behind each arc, and the key of each state."""
    if not a.num_states or not b.num_states:
        return EMPTY, np.empty((0, 2), np.int32), np.empty(0, np.int64)
    room = 256 + min(a.num_arcs + b.num_arcs, 16 * a.num_arcs, 16 * b.num_arcs)
    keys, offsets = np.zeros(room, np.int64), np.zeros(room, np.int32)
    arcs, origin = np.empty(room, ARC), np.empty((room, 2), np.int32)
    table, counts, entries = first_table(keys), np.array([0, 1, 1]), np.bincount(a.dst, minlength=a.num_states)
    entries[0] += 1
    graphs = a.offsets, a_arcs, a_arcs.view(np.int32), a.final, entries, b.offsets, b_arcs, b_arcs.view(np.int32)
    while status := _compose(graphs, (table, keys, offsets, arcs, origin, counts)):
        if status == MORE_ARCS:
            arcs, origin = grown(arcs), grown(origin)
        elif status == MORE_STATES:
            keys, offsets = grown(keys), grown(offsets)
        else:
            table = grown_table(table, keys)
    keys, size = keys[: counts[1]], offsets[counts[1]]
    halves = keys.view(np.uint32)
    final = a.final[halves[1::2]] + b.final[halves[::2] >> 1]
    return Fst(offsets[: len(keys) + 1], arcs[:size], final), origin[:size], keys


@batched
def compose(a: Fst, b: Fst, connect: bool = True, return_map: bool = False) -> Any:
    """Feeds the output of `a` to `b`. Takes any graphs: arcs need no sorting, and either side may have epsilons.

    Each pair of matching paths gives exactly one path, so sums over paths are right too. With `connect`,
    dead ends are dropped. `return_map` gives (result, map to `a`, map to `b`).
    """
    shared_symbols([a.osymbols, b.isymbols])
    (a_arcs, a_order), (b_arcs, b_order) = sorted_arcs(a, "olabel"), sorted_arcs(b, "ilabel")
    result, origin, keys = _product(a, a_arcs, b, b_arcs)
    kept_states: Any = slice(None)
    kept_arcs: Any = slice(None)
    if connect and not (live := live_states(result)).all():
        kept_states = np.flatnonzero(live)
        result, kept_arcs = select(result, kept_states)

    def maps() -> list[ArcMap]:
        pairs, states = origin[kept_arcs], keys[kept_states]
        return [
            ArcMap.one_to_one(a, np.append(a_order, -1)[pairs[:, 0]], states >> 32),
            ArcMap.one_to_one(b, np.append(b_order, -1)[pairs[:, 1]], (states & 0xFFFFFFFF) >> 1),
        ]

    return derive(result, [a, b], maps, return_map)


@batched
def intersect(a: Fst, b: Fst, connect: bool = True, return_map: bool = False) -> Any:
    """The sequences that both graphs accept, with their costs added. Needs acceptors; otherwise as `compose`."""
    if not (a.is_acceptor and b.is_acceptor):
        raise InputError("intersect needs two acceptors; use compose for transducers, or project them first")
    return compose(a, b, connect, return_map)
