"""Writes LG, the lexicon composed with the LM, directly: with no composition, determinization or minimization.

Each state of G becomes the *prefix tree* of its words. Costs are *pushed* towards the root, so an arc costs what the
cheapest word behind it adds (LM look-ahead). Once one word is left, its label is written, and the rest of its
pronunciation is a *tail*, shared by all words that end alike in the same state of G. A backoff arc stays an epsilon
arc. Beforehand, states of G that only back off are bypassed, and equal ones are merged.

Every word sequence keeps its cost under G, and each state's arcs are sorted by cost, which the search relies on.
Pronunciations are sorted, so one pass with a stack builds a tree, leaves first. LG's arrays are therefore filled from
their ends, and a state precedes its children. docs/algorithms.md has an example.
"""

import math
from typing import NamedTuple

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.buffers import mix, pair, sort_by_key, unpair
from asr_fst.fst.core import ARC, MAX_SIZE, Arrays, Fst, frozen, group_by, offsets_of
from asr_fst.graph.graph import Lg
from asr_fst.hmm.labels import LABELS_PER_UNIT, output_rows, token_labels
from asr_fst.jit import f32, hot_kernel, i64, inline, u64
from asr_fst.lang.lang import Lang

_KEYED = np.dtype([("key", "<i8")], align=True)
_BYPASSED = -1


class SortedLexicon(NamedTuple):
    """Pronunciations in the order of their labels, so that those with one prefix are neighbours."""

    labels: np.ndarray  # token-graph labels, end to end
    starts: np.ndarray  # where each pronunciation starts in `labels`
    olabels: np.ndarray  # the output label of each
    word_offsets: np.ndarray  # word w has the pronunciations by_word[word_offsets[w]:word_offsets[w + 1]]
    by_word: np.ndarray
    word_tokens: np.ndarray  # how many labels all pronunciations of each word have
    silence: int  # the token-graph label of optional silence, or 0
    silence_olabel: int  # the output label that costs taking it; the next one costs passing it by


def sort_lexicon(lang: Lang) -> tuple[SortedLexicon, np.ndarray]:
    """The lexicon, and its table of output labels.

    Output label `w` is word `w` at the cost of its cheapest pronunciation; other costs get further labels.
    """
    prons, num_words = lang.prons, len(lang.words)
    labels = token_labels(prons.tokens, prons.offsets)
    text, bounds = labels.astype(">i4").tobytes(), (4 * prons.offsets.astype(np.int64)).tolist()
    keys = [text[start:end] for start, end in zip(bounds, bounds[1:], strict=False)]
    order = np.array(sorted(range(len(keys)), key=keys.__getitem__), np.int64)
    lengths, word, cost = np.diff(prons.offsets)[order], prons.word[order], prons.cost[order]
    starts = offsets_of(lengths)
    labels = labels[np.arange(starts[-1]) + np.repeat(prons.offsets[order] - starts[:-1], lengths)]

    cheapest = np.full(num_words, np.inf, np.float32)
    np.minimum.at(cheapest, word, cost)
    dearer = np.flatnonzero(cost > cheapest[word])
    olabels = word.copy()
    olabels[dearer] = num_words + np.arange(len(dearer))
    rows = [
        output_rows(np.arange(num_words), np.nan_to_num(cheapest, posinf=0)),
        output_rows(word[dearer], cost[dearer]),
    ]
    silence = LABELS_PER_UNIT * lang.silence if lang.sil_prob else 0
    if silence:
        rows.append(output_rows(np.zeros(2), np.array([-math.log(lang.sil_prob), -math.log1p(-lang.sil_prob)])))
    arrays = labels, starts, olabels, *group_by(word, num_words), np.bincount(word, lengths, num_words)
    lexicon = SortedLexicon._make([*(frozen(array, np.int32) for array in arrays), silence, num_words + len(dearer)])
    return lexicon, np.concatenate(rows)


class ReducedG(NamedTuple):
    """G, and for each of its states what LG makes of it."""

    offsets: np.ndarray
    arcs: np.ndarray
    final: np.ndarray
    spelled: int  # the word whose arcs lead to the speller, or 0
    stand_in: np.ndarray  # the state that takes its place: itself, an equal one, or one that it backs off to
    bypass_cost: np.ndarray  # of backing off to that one
    reached: np.ndarray
    follows_word: np.ndarray  # whether a word leads to it, or it is the start


@inline
def _merge_equal_states(g: ReducedG, table: np.ndarray) -> None:
    """Gives each state the first one with the same arcs as its stand-in. `table` is an empty hash table."""
    halves, last_slot = g.arcs.view(np.uint64), u64(len(table) - 1)  # an arc is compared as two numbers
    for state in range(len(g.final)):
        first, size = 2 * i64(g.offsets[state]), 2 * i64(g.offsets[state + 1] - g.offsets[state])
        if size == 2 and g.arcs[g.offsets[state]].ilabel == 0 and g.final[state] == np.inf and state:
            g.stand_in[state] = _BYPASSED
            continue
        code = u64(f32(g.final[state]).view(np.uint32))
        for index in range(first, first + size):
            code = mix(code, halves[index])
        twin = table[code & last_slot]
        while twin >= 0:
            equal = g.final[twin] == g.final[state] and 2 * (g.offsets[twin + 1] - g.offsets[twin]) == size
            for index in range(size if equal else 0):
                equal &= halves[first + index] == halves[2 * i64(g.offsets[twin]) + index]
            if equal:
                break
            code += u64(1)
            twin = table[code & last_slot]
        g.stand_in[state] = table[code & last_slot] = state if twin < 0 else twin


@hot_kernel
def _reduce(g: ReducedG, table: np.ndarray) -> None:
    _merge_equal_states(g, table)
    for state in range(len(g.final)):
        at, cost = i64(state), 0.0
        for _ in range(64):
            if g.stand_in[at] != _BYPASSED:
                break
            cost += g.arcs[g.offsets[at]].cost
            at = i64(g.arcs[g.offsets[at]].dst)
        if g.stand_in[at] == _BYPASSED:  # a cycle of states that only back off
            g.stand_in[state] = state
        else:
            g.stand_in[state], g.bypass_cost[state] = g.stand_in[at], cost + g.bypass_cost[at]


@hot_kernel
def _mark_reached(g: ReducedG, lexicon: SortedLexicon, queue: np.ndarray) -> tuple[int, int]:
    g.reached[0], g.follows_word[0], queue[0] = True, True, 0
    head, tail, widest, tokens = 0, 1, 0, 0
    while head < tail:
        state, width, head = queue[head], 0, head + 1
        for index in range(g.offsets[state], g.offsets[state + 1]):
            word = g.arcs[index].ilabel
            prons = lexicon.word_offsets[word + 1] - lexicon.word_offsets[word]
            width, tokens = width + prons, tokens + lexicon.word_tokens[word]
            if word == 0 or word == g.spelled or prons:
                dst = g.stand_in[g.arcs[index].dst]
                if not g.reached[dst]:
                    g.reached[dst], queue[tail], tail = True, dst, tail + 1
                if word:
                    g.follows_word[dst] = True
        widest = max(widest, width)
    return widest, tokens


def reduce_g(lexicon: SortedLexicon, g: Fst, spelled: int) -> tuple[ReducedG, int, int]:
    """Validates and reduces G. Also returns the most pronunciations of one state, and the tokens of all."""
    size = g.validated(ilabels=len(lexicon.word_offsets) - 1).num_states
    marks = np.zeros((2, size), bool)
    reduced = ReducedG(*g.arrays, spelled, np.empty(size, np.int32), np.zeros(size, np.float32), *marks)
    _reduce(reduced, np.full(2 << size.bit_length(), -1, np.int32))
    return reduced, *_mark_reached(reduced, lexicon, np.empty(size, np.int32))


class _Builder(NamedTuple):
    """LG while it is written. An arc may lead to a tree that comes later, so the lowest states are *placeholders*.

    State `s` of G has two: `s`, where a word into it ends, and `roots + s`, where its own words begin. Optional
    silence lies between them. The last placeholder is the speller's.
    """

    lg: Arrays
    first_state: np.ndarray  # one number: the lowest state written so far
    roots: int
    resolved: np.ndarray  # the real state of each placeholder, or -1
    latest_tail: np.ndarray  # for each state, the last tail state that leads to it, or -1
    sibling: np.ndarray  # for each tail state, the one before it with the same destination
    pending: np.ndarray  # a stack of the arcs of unfinished states
    depth_starts: np.ndarray  # where each depth of the tree starts in `pending`
    leaves: np.ndarray  # of one tree: pairs of a pronunciation and its arc of G
    by_cost: np.ndarray  # of one state: pairs of a cost's rank and a pending arc


@inline
def _add_arc(b: _Builder, top: int, ilabel: int, olabel: int, cost: float, dst: int) -> int:
    arc = b.pending[top]
    arc.ilabel, arc.olabel, arc.cost, arc.dst = ilabel, olabel, cost, dst
    return top + 1


@inline
def _rank(cost: float) -> int:
    """An int32 that sorts as the cost does: its bits, all but the sign flipped if it is negative."""
    bits = i64(f32(cost).view(np.int32))
    return bits ^ 0x7FFFFFFF if bits < 0 else bits


@inline
def _write_state(b: _Builder, first: int, last: int, pushed: float, final: float) -> int:
    """Makes a state of the pending arcs `first:last`, sorted by cost, less the cost `pushed` towards the root."""
    state = b.first_state[0] = b.first_state[0] - 1
    start = b.lg.offsets[state] = b.lg.offsets[state + 1] - (last - first)
    b.lg.final[state], b.latest_tail[state] = final, -1
    for index in range(first, last):
        b.by_cost[index - first].key = pair(_rank(b.pending[index].cost), index)
    sort_by_key(b.by_cost, last - first)
    for index in range(last - first):
        b.lg.arcs[start + index] = b.pending[unpair(b.by_cost[index].key)[1]]
        b.lg.arcs[start + index].cost -= pushed
    return state


@inline
def _tail(b: _Builder, top: int, label: int, dst: int) -> int:
    """The state whose only arc reads `label` and leads to `dst`."""
    state = b.latest_tail[dst]
    while state >= 0 and b.lg.arcs[b.lg.offsets[state]].ilabel != label:
        state = b.sibling[state]
    if state < 0:
        state = _write_state(b, top, _add_arc(b, top, label, 0, 0.0, dst), 0.0, np.inf)
        b.sibling[state], b.latest_tail[dst] = b.latest_tail[dst], state
    return state


@inline
def _common_prefix(lexicon: SortedLexicon, one: int, other: int) -> int:
    """How many arcs two pronunciations share. A last token is never shared, since its arc must name the word."""
    left, right, shared = lexicon.starts[one], lexicon.starts[other], 0
    most = min(lexicon.starts[one + 1] - left, lexicon.starts[other + 1] - right) - 1
    while shared < most and lexicon.labels[left + shared] == lexicon.labels[right + shared]:
        shared += 1
    return shared


@inline
def _write_tree(b: _Builder, count: int, lexicon: SortedLexicon, g: ReducedG) -> int:
    """Writes the tree of the sorted leaves, but for its root, whose arcs it leaves pending and counts."""
    top, before = 0, 0  # `before` and `after` are the arcs that a leaf shares with its two neighbours
    for index in range(count):
        pron, arc_index = unpair(b.leaves[index].key)
        after = _common_prefix(lexicon, pron, unpair(b.leaves[index + 1].key)[0]) if index + 1 < count else 0
        arc, start, branch = g.arcs[arc_index], lexicon.starts[pron], max(before, after)
        dst, cost = i64(g.stand_in[arc.dst]), arc.cost + g.bypass_cost[arc.dst]
        for at in range(lexicon.starts[pron + 1] - 1, start + branch, -1):
            dst = _tail(b, top, lexicon.labels[at], dst)
        for depth in range(before + 1, branch + 1):
            b.depth_starts[depth] = top
        top = _add_arc(b, top, lexicon.labels[start + branch], lexicon.olabels[pron], cost, dst)
        for depth in range(branch, after, -1):  # the states that no later leaf passes through
            first, least = b.depth_starts[depth], np.inf
            for at in range(first, top):
                least = min(least, b.pending[at].cost)
            state = _write_state(b, first, top, least, np.inf)
            top = _add_arc(b, first, lexicon.labels[start + depth - 1], 0, least, state)
        before = after
    return top


@hot_kernel
def _write_lg(b: _Builder, lexicon: SortedLexicon, g: ReducedG) -> None:
    for state in range(len(g.final) - 1, -1, -1):
        if not g.reached[state]:
            continue
        count = 0
        for index in range(g.offsets[state], g.offsets[state + 1]):
            word = g.arcs[index].ilabel
            if g.arcs[index].cost < np.inf and word != g.spelled:
                for at in range(lexicon.word_offsets[word], lexicon.word_offsets[word + 1]):
                    b.leaves[count].key, count = pair(lexicon.by_word[at], index), count + 1
        sort_by_key(b.leaves, count)
        top = _write_tree(b, count, lexicon, g)
        for index in range(g.offsets[state], g.offsets[state + 1]):
            arc = g.arcs[index]
            if arc.ilabel == 0 or arc.ilabel == g.spelled:
                dst = len(b.resolved) - 1 if arc.ilabel else b.roots + g.stand_in[arc.dst]
                top = _add_arc(b, top, 0, 0, arc.cost + g.bypass_cost[arc.dst], dst)
        root = b.resolved[state] = b.resolved[b.roots + state] = _write_state(b, 0, top, 0.0, g.final[state])
        if lexicon.silence and g.follows_word[state]:
            top = _add_arc(b, 0, lexicon.silence, lexicon.silence_olabel, 0.0, root)
            top = _add_arc(b, top, 0, lexicon.silence_olabel + 1, 0.0, root)
            b.resolved[state] = _write_state(b, 0, top, 0.0, np.inf)
    first, b.resolved[-1] = b.first_state[0], len(b.lg.final)
    for arc in b.lg.arcs[b.lg.offsets[first] :]:
        arc.dst = (b.resolved[arc.dst] if arc.dst < len(b.resolved) else arc.dst) - first


def build_lg(lexicon: SortedLexicon, g: Fst, spelled: int = 0) -> Lg:
    """Composes a lexicon with an acceptor of words whose label 0 is epsilon or backoff, one at most to a state.

    Words with no pronunciation are left out. Arcs of the word `spelled` become epsilon arcs to one state past
    the last, which the caller adds.
    """
    reduced, widest, tokens = reduce_g(lexicon, g, spelled)
    placeholders = 2 * g.num_states + 1
    room = placeholders + tokens + 4 * int(np.count_nonzero(reduced.reached))
    if room > MAX_SIZE:
        raise InputError(f"LG could pass the limit of {MAX_SIZE:,} arcs; prune the LM, or use the factored layout")
    b = _Builder(
        lg=Arrays.empty(room, room),
        first_state=np.array([room]),
        roots=g.num_states,
        resolved=np.full(placeholders, -1, np.int32),
        latest_tail=np.empty(room, np.int32),
        sibling=np.empty(room, np.int32),
        pending=np.empty(widest + 4, ARC),
        depth_starts=np.empty(int(np.diff(lexicon.starts).max(initial=0)) + 1, np.int64),
        leaves=np.empty(widest + 1, _KEYED),
        by_cost=np.empty(widest + 5, _KEYED),
    )
    b.lg.offsets[room], b.latest_tail[: b.roots] = room, -1
    _write_lg(b, lexicon, reduced)
    (offsets, arcs, final), first = b.lg, b.first_state[0]
    after_word, root = np.where(b.resolved < 0, -1, b.resolved - first).astype(np.int32)[:-1].reshape(2, -1)
    fst = Fst(offsets[first:] - offsets[first], arcs[offsets[first] :], final[first:])
    return Lg(fst, after_word[reduced.stand_in], root[reduced.stand_in])
