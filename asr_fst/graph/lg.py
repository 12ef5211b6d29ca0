"""Writes LG directly: for each state of G, the prefix tree of its words, with shared tails."""

import math
from typing import NamedTuple

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import ARC, MAX_SIZE, Fst, frozen
from asr_fst.graph.graph import Lg
from asr_fst.hmm.labels import output_rows, token_labels
from asr_fst.jit import hot_kernel, inline
from asr_fst.lang.lang import Lang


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
    starts = np.concatenate([[0], lengths.cumsum()])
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
    silence = 4 * lang.silence if lang.sil_prob else 0
    if silence:
        rows.append(output_rows(np.zeros(2), np.array([-math.log(lang.sil_prob), -math.log1p(-lang.sil_prob)])))
    word_offsets = np.concatenate([[0], np.bincount(word, minlength=num_words).cumsum()])
    arrays = labels, starts, olabels, word_offsets, word.argsort(kind="stable"), np.bincount(word, lengths, num_words)
    lexicon = SortedLexicon._make([*(frozen(array, np.int32) for array in arrays), silence, num_words + len(dearer)])
    return lexicon, np.concatenate(rows)


@hot_kernel
def _shorten(
    offsets: np.ndarray, arcs: np.ndarray, final: np.ndarray, table: np.ndarray, target: np.ndarray, detour: np.ndarray
) -> None:
    """Finds the state of G that stands for each one, and the cost of going there.

    A state that only backs off is bypassed, and states with equal arcs become one. `table` is an empty hash table.
    """
    fields, mask = arcs.view(np.uint64), np.uint64(len(table) - 1)
    for state in range(len(final)):
        first, size = 2 * np.int64(offsets[state]), 2 * np.int64(offsets[state + 1] - offsets[state])
        if size == 2 and arcs[offsets[state]].ilabel == 0 and final[state] == np.inf and state:
            target[state] = -1
            continue
        slot = np.uint64(np.float32(final[state]).view(np.uint32))
        for index in range(first, first + size):
            slot = (slot ^ fields[index]) * np.uint64(0x9E3779B97F4A7C15)
            slot ^= slot >> np.uint64(32)
        twin = table[slot & mask]
        while twin >= 0:
            equal = final[twin] == final[state] and 2 * (offsets[twin + 1] - offsets[twin]) == size
            for index in range(size if equal else 0):
                equal &= fields[first + index] == fields[2 * np.int64(offsets[twin]) + index]
            if equal:
                break
            slot += np.uint64(1)
            twin = table[slot & mask]
        target[state] = table[slot & mask] = state if twin < 0 else twin
    for state in range(len(final)):
        at, cost = np.int64(state), 0.0
        for _ in range(64):
            if target[at] >= 0:
                break
            cost += arcs[offsets[at]].cost
            at = np.int64(arcs[offsets[at]].dst)
        if target[at] < 0:  # a cycle of such states
            target[state] = state
        else:
            target[state], detour[state] = target[at], cost + detour[at]


@hot_kernel
def _survey(
    offsets: np.ndarray,
    arcs: np.ndarray,
    target: np.ndarray,
    lexicon: SortedLexicon,
    spelled: int,
    reached: np.ndarray,
    queue: np.ndarray,
) -> tuple[int, int]:
    """Marks the states of G that are reached (1), and reached by a word (2).

    Returns the most pronunciations of one state, and the tokens of all.
    """
    reached[0], queue[0], head, tail, widest, tokens = 3, 0, 0, 1, 0, 0
    while head < tail:
        state, width = queue[head], 0
        head += 1
        for index in range(offsets[state], offsets[state + 1]):
            word = arcs[index].ilabel
            prons = lexicon.word_offsets[word + 1] - lexicon.word_offsets[word]
            width, tokens = width + prons, tokens + lexicon.word_tokens[word]
            if word == 0 or word == spelled or prons:
                dst = target[arcs[index].dst]
                if not reached[dst]:
                    queue[tail] = dst
                    tail += 1
                reached[dst] |= 3 if word else 1
        widest = max(widest, width)
    return widest, tokens


class _Builder(NamedTuple):
    """LG is written from the ends of its arrays towards their starts, so that a state precedes its children.

    Until the last pass, a destination below 0 is `-1 - slot` of `places`, which has two slots for a state of G
    (after a word, and its root), and a last one for the speller.
    """

    offsets: np.ndarray
    arcs: np.ndarray
    final: np.ndarray
    places: np.ndarray
    place_tail: np.ndarray  # the latest tail state that leads to each place
    state_tail: np.ndarray  # the same for each state
    sibling: np.ndarray  # the tail state before this one with the same destination
    lowest: np.ndarray  # one number: the last state written
    pending: np.ndarray  # a stack of the arcs of unfinished states
    marks: np.ndarray  # where each depth of the tree starts in `pending`
    entries: np.ndarray  # of one state of G: a pronunciation in the high half, an arc of G in the low
    order: np.ndarray  # of one state of LG: a cost in the high half, a pending arc in the low


@inline
def _push(b: _Builder, top: int, ilabel: int, olabel: int, cost: float, dst: int) -> int:
    arc = b.pending[top]
    arc.ilabel, arc.olabel, arc.cost, arc.dst = ilabel, olabel, cost, dst
    return top + 1


@hot_kernel
def _sort(values: np.ndarray, count: int) -> None:
    """Shell sort: most states have a handful of words, and Numba's own sort takes seconds to compile."""
    gap = count
    while gap > 1:
        gap = 1 if gap < 12 else (gap * 3 // 8) | 1
        for index in range(gap, count):
            value, at = values[index], index
            while at >= gap and values[at - gap] > value:
                values[at] = values[at - gap]
                at -= gap
            values[at] = value


@inline
def _write_state(b: _Builder, first: int, last: int, pushed: float, final: float) -> int:
    """Makes a state of the pending arcs `first:last`, sorted by cost, less the cost `pushed` forward."""
    state = b.lowest[0] = b.lowest[0] - 1
    start = b.offsets[state] = b.offsets[state + 1] - (last - first)
    b.final[state], b.state_tail[state] = final, -1
    for index in range(first, last):
        bits = np.int64(np.float32(b.pending[index].cost).view(np.int32))  # in the order of the costs, if positive
        b.order[index - first] = ((bits ^ ((bits >> 32) & 0x7FFFFFFF)) << 32) | index
    _sort(b.order, last - first)
    for index in range(last - first):
        b.arcs[start + index] = b.pending[b.order[index] & 0xFFFFFFFF]
        b.arcs[start + index].cost -= pushed
    return state


@inline
def _tail(b: _Builder, top: int, label: int, dst: int) -> int:
    """The state whose only arc reads `label` and leads to `dst`."""
    latest = b.place_tail[-1 - dst] if dst < 0 else b.state_tail[dst]
    state = latest
    while state >= 0 and b.arcs[b.offsets[state]].ilabel != label:
        state = b.sibling[state]
    if state < 0:
        state = _write_state(b, top, _push(b, top, label, 0, 0.0, dst), 0.0, np.inf)
        b.sibling[state] = latest
        if dst < 0:
            b.place_tail[-1 - dst] = state
        else:
            b.state_tail[dst] = state
    return state


@inline
def _common_prefix(lexicon: SortedLexicon, one: int, other: int) -> int:
    """How many arcs two pronunciations share. A last token is never shared, since its arc must name the word."""
    left, right, shared = lexicon.starts[one], lexicon.starts[other], 0
    most = min(lexicon.starts[one + 1] - left, lexicon.starts[other + 1] - right) - 1
    while shared < most and lexicon.labels[left + shared] == lexicon.labels[right + shared]:
        shared += 1
    return shared


@hot_kernel
def _write_tree(
    b: _Builder, count: int, lexicon: SortedLexicon, arcs: np.ndarray, target: np.ndarray, detour: np.ndarray
) -> int:
    """Writes the tree of the sorted entries, but for its root, whose arcs it leaves pending and counts."""
    top, before = 0, 0
    for index in range(count):
        pron, arc = b.entries[index] >> 32, arcs[b.entries[index] & 0xFFFFFFFF]
        after = _common_prefix(lexicon, pron, b.entries[index + 1] >> 32) if index + 1 < count else 0
        start, branch = lexicon.starts[pron], max(before, after)
        dst = -1 - 2 * target[arc.dst]
        for at in range(lexicon.starts[pron + 1] - 1, start + branch, -1):
            dst = _tail(b, top, lexicon.labels[at], dst)
        for depth in range(before + 1, branch + 1):
            b.marks[depth] = top
        top = _push(b, top, lexicon.labels[start + branch], lexicon.olabels[pron], arc.cost + detour[arc.dst], dst)
        for depth in range(branch, after, -1):
            first, least = b.marks[depth], np.inf
            for at in range(first, top):
                least = min(least, b.pending[at].cost)
            state = _write_state(b, first, top, least, np.inf)
            top = _push(b, first, lexicon.labels[start + depth - 1], 0, least, state)
        before = after
    return top


@hot_kernel
def _write_lg(
    b: _Builder,
    offsets: np.ndarray,
    arcs: np.ndarray,
    final: np.ndarray,
    lexicon: SortedLexicon,
    target: np.ndarray,
    detour: np.ndarray,
    reached: np.ndarray,
    spelled: int,
) -> None:
    for state in range(len(final) - 1, -1, -1):
        if not reached[state]:
            continue
        count = 0
        for index in range(offsets[state], offsets[state + 1]):
            word = arcs[index].ilabel
            if arcs[index].cost < np.inf and word != spelled:
                for at in range(lexicon.word_offsets[word], lexicon.word_offsets[word + 1]):
                    b.entries[count] = (np.int64(lexicon.by_word[at]) << 32) | index
                    count += 1
        _sort(b.entries, count)
        top = _write_tree(b, count, lexicon, arcs, target, detour)
        for index in range(offsets[state], offsets[state + 1]):
            arc = arcs[index]
            if arc.ilabel == 0:
                top = _push(b, top, 0, 0, arc.cost + detour[arc.dst], -2 - 2 * target[arc.dst])
            elif arc.ilabel == spelled:
                top = _push(b, top, 0, 0, arc.cost + detour[arc.dst], -len(b.places))
        root = b.places[2 * state] = b.places[2 * state + 1] = _write_state(b, 0, top, 0.0, final[state])
        if lexicon.silence and reached[state] & 2:
            top = _push(b, 0, lexicon.silence, lexicon.silence_olabel, 0.0, root)
            top = _push(b, top, 0, lexicon.silence_olabel + 1, 0.0, root)
            b.places[2 * state] = _write_state(b, 0, top, 0.0, np.inf)
    lowest = b.lowest[0]
    b.places[-1] = len(b.final)
    for index in range(b.offsets[lowest], len(b.arcs)):
        dst = b.arcs[index].dst
        b.arcs[index].dst = (b.places[-1 - dst] if dst < 0 else dst) - lowest


def survey_g(lexicon: SortedLexicon, g: Fst, spelled: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, int, int]:
    """Validates G, and gives `target` and `detour` from `_shorten`, then `reached` and the counts from `_survey`."""
    g.validated(ilabels=len(lexicon.word_offsets) - 1)
    size = g.num_states
    target, detour, reached = np.empty(size, np.int32), np.zeros(size, np.float32), np.zeros(size, np.uint8)
    _shorten(g.offsets, g.arcs, g.final, np.full(2 << size.bit_length(), -1, np.int32), target, detour)
    counts = _survey(g.offsets, g.arcs, target, lexicon, spelled, reached, np.empty(size, np.int32))
    return target, detour, reached, *counts


def build_lg(lexicon: SortedLexicon, g: Fst, spelled: int = 0) -> Lg:
    """Composes a lexicon with an acceptor of words whose label 0 is epsilon or backoff, one at most to a state.

    Words with no pronunciation are left out. Arcs of the word `spelled` become epsilon arcs to one state past
    the last, which the caller adds.
    """
    target, detour, reached, widest, tokens = survey_g(lexicon, g, spelled)
    room = tokens + 4 * int(np.count_nonzero(reached))
    if room > MAX_SIZE:
        raise InputError(f"LG could pass the limit of {MAX_SIZE:,} arcs; prune the LM, or use the factored layout")
    places = np.full(2 * g.num_states + 1, -1, np.int32)
    b = _Builder(
        np.empty(room + 1, np.int32),
        np.empty(room, ARC),
        np.empty(room, np.float32),
        places,
        places.copy(),
        np.empty(room, np.int32),
        np.empty(room, np.int32),
        np.array([room]),
        np.empty(widest + 4, ARC),
        np.empty(int(np.diff(lexicon.starts).max(initial=0)) + 1, np.int64),
        np.empty(widest, np.int64),
        np.empty(widest + 4, np.int64),
    )
    b.offsets[room] = room
    _write_lg(b, g.offsets, g.arcs, g.final, lexicon, target, detour, reached, spelled)
    lowest = b.lowest[0]
    places = np.where(places < 0, -1, places - lowest).astype(np.int32)
    fst = Fst(b.offsets[lowest:] - b.offsets[lowest], b.arcs[b.offsets[lowest] :], b.final[lowest:])
    return Lg(fst, places[:-1:2][target], places[1::2][target])
