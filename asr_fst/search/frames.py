"""The inner loop of the beam search: moves tokens through a view of a graph, one frame at a time.

A frame has two phases. Every token offers its arcs, and those within a running cutoff become *candidates*.
Then, with the frame's best cost known, the cheapest candidate for each state becomes its new token. Epsilon
arcs are followed between the two, in rounds, with the frame's cheapest way into a unit as a look-ahead.
"""

from typing import Any, NamedTuple

import numpy as np

from asr_fst.graph.views import emit, expand, final_cost, foresee, warm
from asr_fst.hmm.labels import BEGINS, ENDS
from asr_fst.jit import f32, hot_kernel, i64, implements, inline, u32

TOKEN = np.dtype(
    [
        ("state", "<i8"),
        ("history", "<u8"),  # a hash of the word sequences that lead here, and of their relative costs
        ("cost", "<f4"),  # above the frame's best
        ("lm", "<f4"),  # since `node`
        ("node", "<i4"),
        ("end", "<i4"),  # one past the latest frame in a word's last unit since `node`, or -1
    ],
    align=True,
)

CANDIDATE = np.dtype(
    [
        ("state", "<i8"),
        ("token", "<i4"),
        ("ilabel", "<i4"),
        ("olabel", "<i4"),
        ("lm", "<f4"),
        ("cost", "<f4"),
        ("slot", "<i4"),
    ],
    align=True,
)

# What the search remembers of a path: a node is made where a word begins or is named, and where two paths with
# different words meet. Nodes point backwards, and node 0 is the start.
NODE = np.dtype(
    [
        ("cost", "<f8"),  # of the best path up to here
        ("previous", "<i4"),
        ("rival", "<i4"),  # the last node of a dearer path to the same place, or -1
        ("word", "<i4"),  # as in `OUTPUT`
        ("begin", "<i4"),  # the frame, if a word begins here, or -1
        ("end", "<i4"),  # the token's `end`
        ("lm", "<f4"),  # since `previous`
        ("spelling", "<f4"),  # the part of `lm` that is the speller's
    ],
    align=True,
)

# The settings and the progress of one search.
STATUS = np.dtype(
    [
        ("offset", "<f8"),  # the cost of the best token
        ("lm_weight", "<f4"),
        ("beam", "<f4"),
        ("lattice_beam", "<f4"),  # negative for one-best
        ("least_output", "<f4"),  # the lowest cost of an output label, or 0
        ("next_beam", "<f4"),  # narrower than `beam` after a frame that had too many tokens
        ("min_active", "<i8"),
        ("max_active", "<i8"),
        ("first", "<i8"),  # the current tokens are tokens[first:first + count]
        ("count", "<i8"),
        ("best", "<i8"),
        ("nodes", "<i8"),
        ("collect_at", "<i8"),  # the number of nodes at which the search stops to drop dead ones
        ("frame", "<i8"),
        ("marks_words", "?"),
        ("complete", "?"),  # whether a final state was reached, and every frame could be read
    ],
    align=True,
)

DONE, FULL, COLLECT, NOT_A_NUMBER = range(4)
_MAX_ROUNDS = 256  # of epsilon arcs in a row
_BATCH = 64  # tokens between updates of the running cutoff
_FAR = f32(1e30)
_MIX = np.uint64(0x9E3779B97F4A7C15)


class Workspace(NamedTuple):
    """Everything that a search reads and writes, but for its graph."""

    status: np.ndarray
    transitions: np.ndarray  # weighted; epsilon reads the column after the last
    outputs: np.ndarray
    entry_costs: np.ndarray  # for each column, its cheapest transition that may follow an epsilon
    prices: np.ndarray  # the frame's cost of each column, then the look-ahead
    tokens: np.ndarray  # two halves, for this frame and the next
    candidates: np.ndarray  # as long as one half
    detours: np.ndarray  # the candidates of epsilon arcs
    slots: np.ndarray  # a hash table of states, four times as long
    taken: np.ndarray  # its slots in use
    costs: np.ndarray
    nodes: np.ndarray


class _Offer(NamedTuple):
    """The sink for the arcs of one token."""

    candidates: np.ndarray
    transitions: np.ndarray
    prices: np.ndarray
    token: int
    cost: float
    lm_weight: float
    limit: float


@implements(emit, _Offer)
def _emit_offer(offer: _Offer, count: int, dst: int, ilabel: int, olabel: int, cost: float) -> int:
    row = offer.transitions[u32(ilabel)]
    total = offer.cost + offer.lm_weight * cost + (row.cost + offer.prices[u32(row.column)])
    # Written whether or not it is kept, since that branch is unpredictable.
    new = offer.candidates[np.uint64(min(count, len(offer.candidates) - 1))]
    new.state, new.token, new.ilabel, new.olabel, new.lm, new.cost = dst, offer.token, ilabel, olabel, cost, total
    return count + (total <= offer.limit)


@inline
def _mix(history: np.uint64, value: Any) -> np.uint64:
    mixed = (history ^ np.uint64(value)) * _MIX
    return mixed ^ (mixed >> np.uint64(29))


@inline
def _add_node(w: Workspace, token: Any, offset: float, word: int, begin: int, spelling: float, rival: int) -> None:
    status = w.status[0]
    node = w.nodes[np.uint64(status.nodes)]
    node.cost, node.previous, node.rival = offset + token.cost, token.node, rival
    node.word, node.begin, node.end, node.lm, node.spelling = word, begin, token.end, token.lm, spelling
    token.node, token.end, token.lm = status.nodes, -1, 0
    status.nodes += 1


@inline
def _follow(w: Workspace, candidate: Any, token: Any, best: float) -> None:
    """Makes `token` the result of a candidate."""
    status, source = w.status[0], w.tokens[u32(candidate.token)]
    flags, word = w.transitions[u32(candidate.ilabel)].flags, w.outputs[u32(candidate.olabel)].word
    token.state, token.cost, token.lm = candidate.state, candidate.cost - best, source.lm + candidate.lm
    token.history, token.node, token.end = source.history, source.node, source.end
    if word | (flags & BEGINS):
        begin = status.frame if flags & BEGINS or not status.marks_words else -1
        _add_node(w, token, status.offset + best, word, begin, candidate.lm if word < 0 else 0, -1)
        if word:
            token.history = _mix(token.history, 2 * word + (begin >= 0 and word < 0))
    token.end = status.frame + 1 if flags & ENDS else token.end


@inline
def _cap(w: Workspace, candidates: np.ndarray, count: int, best: float) -> int:
    """Keeps the `max_active` cheapest of the taken slots, found by bisection, and frees the others."""
    status = w.status[0]
    high = best
    for index in range(count):
        w.costs[index] = candidates[w.slots[w.taken[index]]].cost
        high = max(high, w.costs[index])
    low, below = f32(best - 1), 0
    for _ in range(16):
        middle, within = f32((low + high) / 2), 0
        for index in range(count):
            within += w.costs[np.uint64(index)] <= middle
        if within > status.max_active:
            high = middle
        else:
            low, below = middle, within
    kept, spare = 0, status.max_active - below
    for index in range(count):
        tied = low < w.costs[index] <= high and spare > 0
        if w.costs[index] <= low or tied:
            w.taken[kept] = w.taken[index]
            kept, spare = kept + 1, spare - tied
        else:
            w.slots[w.taken[index]] = -1
    status.next_beam = min(status.beam, high - best + 0.5)
    return kept


@hot_kernel
def _settle(w: Workspace, candidates: np.ndarray, count: int, best: float, cutoff: float, first: int, cap: bool) -> int:
    """Makes a token, from `first` on, of each state's cheapest candidate within the cutoff, and counts them."""
    status = w.status[0]
    bits = 2
    while 1 << bits < 4 * count and 2 << bits <= len(w.slots):
        bits += 1
    for index in range(1 << bits):
        w.slots[np.uint64(index)] = -1
    mask, size, merged = np.uint64((1 << bits) - 1), 0, False
    for index in range(count):
        candidate = candidates[np.uint64(index)]
        if candidate.cost > cutoff:
            continue
        slot = (np.uint64(candidate.state) * _MIX) >> np.uint64(64 - bits)
        while w.slots[slot] >= 0 and candidates[u32(w.slots[slot])].state != candidate.state:
            slot = (slot + np.uint64(1)) & mask
        candidate.slot = slot
        if w.slots[slot] < 0:
            w.slots[slot], w.taken[np.uint64(size)] = index, slot
            size += 1
        else:
            merged = True
            if candidate.cost < candidates[u32(w.slots[slot])].cost:
                w.slots[slot] = index
    if cap and size > status.max_active:
        size = _cap(w, candidates, size, best)
    least = f32(np.inf)
    for index in range(size):
        slot = u32(w.taken[np.uint64(index)])
        winner = candidates[u32(w.slots[slot])]
        _follow(w, winner, w.tokens[np.uint64(first + index)], best)
        if cap and winner.cost < least:
            least, status.best = winner.cost, first + index
        w.slots[slot], winner.cost = first + index, np.inf
    if merged and status.lattice_beam >= 0:
        rival = w.tokens[first + size]
        for index in range(count):
            loser = candidates[np.uint64(index)]
            if loser.cost > cutoff or w.slots[u32(loser.slot)] < 0:
                continue
            token = w.tokens[u32(w.slots[u32(loser.slot)])]
            behind = loser.cost - best - token.cost
            if behind <= status.lattice_beam:
                nodes = status.nodes
                _follow(w, loser, rival, best)
                if rival.history == token.history:  # the same words, differently aligned or backed off
                    status.nodes = nodes
                    continue
                _add_node(w, rival, status.offset + best, 0, -1, 0, -1)
                _add_node(w, token, status.offset + best, 0, -1, 0, rival.node)
                token.history = _mix(_mix(token.history, rival.history + np.uint64(1)), i64(behind * 1024))
    return size


@inline
def _has_room(w: Workspace, candidates: int, tokens: int) -> bool:
    """Whether settling this many candidates is safe, after this many tokens."""
    return candidates + tokens + 1 < len(w.candidates) and w.status[0].nodes + 3 * candidates + 1 < len(w.nodes)


@inline
def _offer_all(view: Any, w: Workspace, beam: float) -> tuple[int, int, float]:
    """Gathers the candidates of the current tokens, and of those that epsilon arcs add after them.

    Returns the number of candidates (-1 if out of room), the end of the tokens, and the best candidate's cost.
    """
    status = w.status[0]
    look_ahead, lm_weight, margin = w.prices[len(w.prices) - 1], status.lm_weight, beam - status.least_output
    leader, per_lm = w.tokens[status.best], f32(1) / lm_weight
    # The best token goes first, to seed the cutoff.
    w.tokens[len(w.tokens) - 1] = leader
    w.tokens[status.best] = w.tokens[status.first]
    w.tokens[status.first] = w.tokens[len(w.tokens) - 1]
    status.best = status.first
    at, end, stop, count, detours, rounds = status.first, status.first + status.count, status.first + 1, 0, 0, 0
    best = f32(np.inf)
    for index in range(at, end):
        warm(view, w.tokens[np.uint64(index)].state)
    while at < end:
        limit, seen = min(best + margin, _FAR), count
        for index in range(at, stop):
            token = w.tokens[np.uint64(index)]
            offer = _Offer(w.candidates, w.transitions, w.prices, index, token.cost, lm_weight, limit)
            count = expand(view, token.state, (limit - token.cost - look_ahead) * per_lm, offer, count)
        if count >= len(w.candidates):
            return -1, end, best
        for index in range(seen, count):
            candidate = w.candidates[np.uint64(index)]
            candidate.cost += w.outputs[u32(candidate.olabel)].cost
            if candidate.ilabel == 0:
                w.detours[detours] = candidate
                w.detours[detours].cost = (
                    w.tokens[candidate.token].cost + lm_weight * candidate.lm + w.outputs[candidate.olabel].cost
                )
                candidate.cost = np.inf
                detours += 1
            best = min(best, candidate.cost)
            foresee(view, candidate.state)
        if stop == end and detours and rounds < _MAX_ROUNDS:
            if not _has_room(w, detours, end - status.first):
                return -1, end, best
            cutoff = min(best + margin - look_ahead, _FAR)
            end += _settle(w, w.detours, detours, f32(0), cutoff, end, False)
            for index in range(stop, end):
                warm(view, w.tokens[np.uint64(index)].state)
            detours, rounds = 0, rounds + 1
        at, stop = stop, min(stop + _BATCH, end)
    return count if _has_room(w, count, 0) else -1, end, best


@inline
def _offer_ends(view: Any, w: Workspace, end: int) -> tuple[int, float]:
    """Makes candidates for one last state: of the final tokens or, if there are none, of all that read a frame."""
    status = w.status[0]
    count, best = 0, f32(np.inf)
    for attempt in range(2):
        for index in range(status.first, status.first + status.count if attempt else end):
            token, new = w.tokens[index], w.candidates[count]
            new.lm = 0 if attempt else final_cost(view, token.state)
            if new.lm < np.inf:
                new.state, new.token, new.ilabel, new.olabel = 0, index, 0, 0
                new.cost = token.cost + status.lm_weight * new.lm
                count, best = count + 1, min(best, new.cost)
        if count:
            break
        status.complete = False
    return count, best


@inline
def _set_prices(w: Workspace, log_probs: np.ndarray, frame: int) -> bool:
    """Returns whether the frame is free of NaN and plus infinity."""
    look_ahead, sound = f32(np.inf), True
    for column in range(len(w.entry_costs)):
        price = w.prices[np.uint64(column)] = -log_probs[np.uint64(frame), np.uint64(column)]
        look_ahead = min(look_ahead, price + w.entry_costs[np.uint64(column)])
        sound &= price > -np.inf
    w.prices[len(w.entry_costs)] = look_ahead
    return sound


def advance(view: Any, w: Workspace, log_probs: np.ndarray, closing: bool) -> int:
    """Reads frames, and with `closing` then gathers all paths in one last node.

    Unless it returns `DONE`, it has stopped before the frame `status.frame`, and can go on from there.
    """
    status = w.status[0]
    for frame in range(len(log_probs) + closing):
        last = frame == len(log_probs)
        if last:
            for column in range(len(w.prices)):
                w.prices[column] = np.inf if column < len(w.entry_costs) else 0
        elif status.nodes >= status.collect_at:
            return COLLECT
        elif not _set_prices(w, log_probs, frame):
            return NOT_A_NUMBER
        other, nodes, beam = len(w.candidates) - status.first, status.nodes, status.next_beam
        usual_beam, leader = beam, status.best
        for attempt in range(4):
            count, end, best = _offer_all(view, w, beam)
            if count < 0 or (last and not _has_room(w, end - status.first, 0)):
                status.nodes, status.next_beam = nodes, usual_beam
                return FULL
            if last:
                count, best = _offer_ends(view, w, end)
            leader, status.next_beam = status.best, status.beam
            size = _settle(w, w.candidates, count, best, _FAR if last else min(best + beam, _FAR), other, True)
            if last or size >= status.min_active or attempt == 3:
                break
            status.nodes, status.best, beam = nodes, leader, f32(2) * beam
        if size:
            status.first, status.count = other, size
            status.offset += best
        else:  # no arc can read this frame, so it is passed over
            status.nodes, status.complete = nodes, False
        if last:
            _add_node(w, w.tokens[status.best], status.offset, 0, -1, 0, -1)
        status.frame += not last
    return DONE
