"""The inner loop of the search: frame-synchronous Viterbi beam search, by token passing over a view of a graph.

A *token* is the cheapest path to one state. Each frame, every token is expanded along its arcs, and an arc within
a running cutoff becomes a *candidate*. Epsilon arcs read no frame, so their candidates become further tokens at
once, in rounds. Then, with the frame's best cost known, candidates outside the beam are pruned, those for one state
are *recombined* into the cheapest, and *histogram pruning* keeps `max_active` of these as the next frame's tokens.

Between frames, no two tokens share a state, and costs are relative to the best token's, so float32 stays precise.
A frame is read whole or not at all: after a lack of room, the caller grows the arrays and calls again. The C
runtime repeats this arithmetic and this order, so a change to pruning goes into both.
"""

from typing import Any, NamedTuple

import numpy as np

from asr_fst.fst.buffers import GOLDEN, mix
from asr_fst.graph.views import emit, expand, final_cost, prefetch_arcs, prefetch_state
from asr_fst.hmm.labels import BEGINS, ENDS
from asr_fst.jit import f32, hot_kernel, i64, implements, inline, u32, u64
from asr_fst.search.endpoint import at_endpoint, frame_misfit

TOKEN = np.dtype(
    [
        ("state", "<i8"),
        ("history", "<u8"),  # a hash of the word sequences that lead here, and of their relative costs
        ("cost", "<f4"),
        ("lm", "<f4"),  # the unweighted LM cost since `node`
        ("node", "<i4"),  # the latest on its path
        ("end", "<i4"),  # one past the latest frame in a word's last unit since `node`, or -1
    ],
    align=True,
)

CANDIDATE = np.dtype(
    [
        ("state", "<i8"),  # where the arc leads
        ("token", "<i4"),  # the token that takes it
        ("ilabel", "<i4"),
        ("olabel", "<i4"),
        ("lm", "<f4"),  # the arc's own cost
        ("cost", "<f4"),  # the whole path's; infinite once the candidate is used up
        ("slot", "<i4"),  # of `state`, in the hash table
    ],
    align=True,
)

# The backpointers. A node is made only where a word begins or is named, and where paths with different words
# recombine. It points to earlier nodes, and node 0 is the start.
NODE = np.dtype(
    [
        ("cost", "<f8"),  # of the best path up to here
        ("previous", "<i4"),
        ("alternative", "<i4"),  # the last node of a dearer path to the same state, or -1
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
        ("restart", "<f4"),  # the LM cost of going on from a sentence's end to a new start; infinite for one sentence
        ("least_output", "<f4"),  # the lowest cost of an output label, or 0
        ("adaptive_beam", "<f4"),  # narrower than `beam` after a frame that had too many tokens
        ("look_ahead", "<f4"),  # the least that this frame costs on an arc into a unit
        ("word_penalty", "<f4"),
        ("prior", "<f4"),  # in a listening search: the part of `offset` that is the LM's and the word penalty's
        ("to_final", "<f4"),  # with `restart`: the least cost at which a token can end its sentence
        ("pause", "<i8"),  # the frames without a word that end an utterance, or 0 for never
        ("longest", "<i8"),  # the frames after which a far shorter pause does
        ("last_sound", "<i8"),  # one past the latest frame that fitted badly
        ("min_active", "<i8"),
        ("max_active", "<i8"),
        ("first", "<i8"),  # the current tokens are tokens[first:first + count]
        ("count", "<i8"),
        ("best", "<i8"),  # the index of the best token
        ("nodes", "<i8"),  # how many are in use
        ("collect_at", "<i8"),  # the number of nodes at which the search stops to drop dead ones
        ("frame", "<i8"),
        ("marks_words", "?"),
        ("complete", "?"),  # whether a final state was reached, and every frame could be read
    ],
    align=True,
)

DONE, FULL, COLLECT, NOT_A_NUMBER, ENDPOINT = range(5)
_MAX_ROUNDS = 256  # of epsilon arcs in a row
_BATCH = 64  # tokens between updates of the running cutoff
_FAR = f32(1e30)  # the highest cutoff, which an infinite cost still misses


class Workspace(NamedTuple):
    """Everything that a search reads and writes, but for its graph."""

    status: np.ndarray
    transitions: np.ndarray  # weighted; epsilon has a column of its own, after the last
    outputs: np.ndarray
    entry_costs: np.ndarray  # for each column, its cheapest transition that may follow an epsilon
    frame_costs: np.ndarray  # what this frame will cost a path, by column; after an epsilon, at least the look-ahead
    misfits: np.ndarray  # for each frame, its `frame_misfit`; empty if that is not wanted
    nodes: np.ndarray
    tokens: np.ndarray  # two halves, for this frame and the next
    candidates: np.ndarray  # as long as one half
    epsilons: np.ndarray  # the candidates of epsilon arcs
    table: np.ndarray  # a hash table, four times as long: the cheapest candidate for each state, or -1
    slot_tokens: np.ndarray  # the token that each slot became
    active: np.ndarray  # the slots in use
    active_costs: np.ndarray


class _CandidateSink(NamedTuple):
    """Turns the arcs of one token into candidates."""

    candidates: np.ndarray
    transitions: np.ndarray
    frame_costs: np.ndarray
    token: int
    cost: float
    lm_weight: float
    cutoff: float


@implements(emit, _CandidateSink)
def _emit_candidate(sink: _CandidateSink, count: int, dst: int, ilabel: int, olabel: int, cost: float) -> int:
    row = sink.transitions[u32(ilabel)]
    total = sink.cost + sink.lm_weight * cost + (row.cost + sink.frame_costs[u32(row.column)])
    # Written whether or not it is kept, since that branch is unpredictable.
    new = sink.candidates[u64(min(count, len(sink.candidates) - 1))]
    new.state, new.token, new.ilabel, new.olabel, new.lm, new.cost = dst, sink.token, ilabel, olabel, cost, total
    return count + (total <= sink.cutoff)


@inline
def _add_node(w: Workspace, token: Any, offset: float) -> Any:
    """Ends the token's path in a new node, with no word yet."""
    status = w.status[0]
    node = w.nodes[u64(status.nodes)]
    node.cost, node.previous, node.end, node.lm = offset + token.cost, token.node, token.end, token.lm
    node.alternative, node.word, node.begin, node.spelling = -1, 0, -1, 0
    token.node, token.end, token.lm = status.nodes, -1, 0
    status.nodes += 1
    return node


@inline
def _pass_token(w: Workspace, candidate: Any, token: Any, best: float) -> None:
    """Makes `token` the result of a candidate."""
    status, source = w.status[0], w.tokens[u32(candidate.token)]
    flags, word = w.transitions[u32(candidate.ilabel)].flags, w.outputs[u32(candidate.olabel)].word
    token.state, token.cost, token.lm = candidate.state, candidate.cost - best, source.lm + candidate.lm
    token.history, token.node, token.end = source.history, source.node, source.end
    if word | (flags & BEGINS):
        node = _add_node(w, token, status.offset + best)
        node.word, node.spelling = word, candidate.lm if word < 0 else 0
        node.begin = status.frame if flags & BEGINS or not status.marks_words else -1
        if word:
            first_piece = word < 0 and node.begin >= 0  # tells the spelled words AB and A B apart
            token.history = mix(token.history, 2 * word + first_piece)
    token.end = status.frame + 1 if flags & ENDS else token.end


@inline
def _recombine(w: Workspace, candidates: np.ndarray, cutoff: float) -> tuple[int, bool]:
    """Fills the table from the candidates within the cutoff. Returns how many states they reach, and if any met."""
    bits = 2
    while 1 << bits < 4 * len(candidates) and 2 << bits <= len(w.table):
        bits += 1
    for index in range(1 << bits):
        w.table[u64(index)] = -1
    last_slot, size, met = u64((1 << bits) - 1), 0, False
    for index in range(len(candidates)):
        candidate = candidates[u64(index)]
        if candidate.cost > cutoff:
            continue
        slot = (u64(candidate.state) * GOLDEN) >> u64(64 - bits)  # Fibonacci hashing, then linear probing
        while w.table[slot] >= 0 and candidates[u32(w.table[slot])].state != candidate.state:
            slot = (slot + u64(1)) & last_slot
        candidate.slot = slot
        if w.table[slot] < 0:
            w.table[slot], w.active[u64(size)] = index, slot
            size += 1
        else:
            met = True
            if candidate.cost < candidates[u32(w.table[slot])].cost:
                w.table[slot] = index
    return size, met


@inline
def _histogram_prune(w: Workspace, candidates: np.ndarray, size: int, best: float) -> int:
    """Keeps the `max_active` cheapest active slots, by bisecting on their cost, and narrows the next beam to match."""
    status, costs, high = w.status[0], w.active_costs, best
    for index in range(size):
        costs[index] = candidates[w.table[w.active[index]]].cost
        high = max(high, costs[index])
    low, below = f32(best - 1), 0
    for _ in range(16):
        middle, within = f32((low + high) / 2), 0
        for index in range(size):
            within += costs[u64(index)] <= middle
        if within > status.max_active:
            high = middle
        else:
            low, below = middle, within
    kept, spare = 0, status.max_active - below
    for index in range(size):
        tied = low < costs[index] <= high and spare > 0
        if costs[index] <= low or tied:
            w.active[kept] = w.active[index]
            kept, spare = kept + 1, spare - tied
        else:
            w.table[w.active[index]] = -1
    status.adaptive_beam = min(status.beam, high - best + 0.5)
    return kept


@inline
def _link_alternatives(w: Workspace, candidates: np.ndarray, best: float, cutoff: float, spare: Any) -> None:
    """For the lattice, links to each token the paths with other words that lost to it within the lattice beam."""
    status = w.status[0]
    for index in range(len(candidates)):
        loser = candidates[u64(index)]
        if loser.cost > cutoff or w.table[u32(loser.slot)] < 0:
            continue
        token = w.tokens[u32(w.slot_tokens[u32(loser.slot)])]
        behind = loser.cost - best - token.cost
        if behind <= status.lattice_beam:
            nodes = status.nodes
            _pass_token(w, loser, spare, best)
            if spare.history == token.history:  # the same words, differently aligned or backed off
                status.nodes = nodes
                continue
            _add_node(w, spare, status.offset + best)
            _add_node(w, token, status.offset + best).alternative = spare.node
            token.history = mix(mix(token.history, spare.history + u64(1)), i64(behind * 1024))


@hot_kernel
def _make_tokens(w: Workspace, candidates: np.ndarray, best: float, cutoff: float, first: int, emitting: bool) -> int:
    """Makes a token, from `first` on, of each state's cheapest candidate within the cutoff, and counts them."""
    status, least = w.status[0], f32(np.inf)
    size, met = _recombine(w, candidates, cutoff)
    if emitting and size > status.max_active:
        size = _histogram_prune(w, candidates, size, best)
    for index in range(size):
        slot = u32(w.active[u64(index)])
        winner, w.slot_tokens[slot] = candidates[u32(w.table[slot])], first + index
        _pass_token(w, winner, w.tokens[u64(first + index)], best)
        if emitting and winner.cost < least:
            least, status.best = winner.cost, first + index
        winner.cost = np.inf
    if met and status.lattice_beam >= 0:
        _link_alternatives(w, candidates, best, cutoff, w.tokens[first + size])
    return size


@inline
def _has_room(w: Workspace, candidates: int, tokens: int) -> bool:
    """Whether this many candidates can become tokens, after this many. Each may need three nodes."""
    return candidates + tokens + 1 < len(w.candidates) and w.status[0].nodes + 3 * candidates + 1 < len(w.nodes)


@inline
def _restart(view: Any, w: Workspace, start: int, stop: int, cutoff: float, count: int) -> int:
    """Gives each of these tokens that is in a final state an epsilon arc to the start, for the next sentence."""
    status = w.status[0]
    for index in range(start, stop):
        token = w.tokens[u64(index)]
        sink = _CandidateSink(w.candidates, w.transitions, w.frame_costs, index, token.cost, status.lm_weight, cutoff)
        final = final_cost(view, token.state)
        status.to_final = min(status.to_final, token.cost + status.lm_weight * final)
        if token.state != 0:
            count = emit(sink, count, 0, 0, 0, final + status.restart)
    return count


@inline
def _expand_tokens(view: Any, w: Workspace, beam: float) -> tuple[int, int, float]:
    """Gathers the candidates of the current tokens, and of those that epsilon arcs add after them.

    Returns the number of candidates (-1 if out of room), the end of the tokens, and the best candidate's cost.
    """
    status, spare = w.status[0], len(w.tokens) - 1
    look_ahead, lm_weight, margin = status.look_ahead, status.lm_weight, beam - status.least_output
    # The best token goes first, in a batch of its own, to seed the cutoff.
    w.tokens[spare] = w.tokens[status.best]
    w.tokens[status.best] = w.tokens[status.first]
    w.tokens[status.first] = w.tokens[spare]
    status.best, status.to_final = status.first, np.inf
    start, stop, end = status.first, status.first + 1, status.first + status.count
    count, epsilons, rounds, best, per_lm = 0, 0, 0, f32(np.inf), f32(1) / lm_weight
    for index in range(start, end):
        prefetch_arcs(view, w.tokens[u64(index)].state)
    while start < end:
        cutoff, seen = min(best + margin, _FAR), count
        for index in range(start, stop):
            token = w.tokens[u64(index)]
            sink = _CandidateSink(w.candidates, w.transitions, w.frame_costs, index, token.cost, lm_weight, cutoff)
            count = expand(view, token.state, (cutoff - token.cost - look_ahead) * per_lm, sink, count)
        if status.restart < np.inf:
            count = _restart(view, w, start, stop, cutoff, count)
        if count >= len(w.candidates):
            return -1, end, best
        for index in range(seen, count):
            candidate = w.candidates[u64(index)]
            output_cost = w.outputs[u32(candidate.olabel)].cost
            candidate.cost += output_cost
            if candidate.ilabel == 0:  # it moves to `epsilons`, without the look-ahead
                w.epsilons[epsilons] = candidate
                w.epsilons[epsilons].cost = w.tokens[candidate.token].cost + lm_weight * candidate.lm + output_cost
                candidate.cost, epsilons = np.inf, epsilons + 1
            best = min(best, candidate.cost)
            prefetch_state(view, candidate.state)
        if stop == end and epsilons and rounds < _MAX_ROUNDS:
            if not _has_room(w, epsilons, end - status.first):
                return -1, end, best
            end += _make_tokens(w, w.epsilons[:epsilons], f32(0), min(best + margin - look_ahead, _FAR), end, False)
            for index in range(stop, end):
                prefetch_arcs(view, w.tokens[u64(index)].state)
            epsilons, rounds = 0, rounds + 1
        start, stop = stop, min(stop + _BATCH, end)
    return count if _has_room(w, count, 0) else -1, end, best


@inline
def _final_candidates(view: Any, w: Workspace, end: int) -> tuple[int, float]:
    """Makes candidates for one last state: of the final tokens or, if there are none, of all that read a frame."""
    status, count, best = w.status[0], 0, f32(np.inf)
    for any_state in (False, True):
        for index in range(status.first, status.first + status.count if any_state else end):
            token, new = w.tokens[index], w.candidates[count]
            new.lm = 0 if any_state else final_cost(view, token.state)
            if new.lm < np.inf:
                new.state, new.token, new.ilabel, new.olabel = 0, index, 0, 0
                new.cost = token.cost + status.lm_weight * new.lm
                count, best = count + 1, min(best, new.cost)
        if count:
            break
        status.complete = False
    return count, best


@inline
def _load_frame(w: Workspace, log_probs: np.ndarray, frame: int) -> bool:
    """Returns whether the frame is free of NaN and plus infinity. Past the last frame, only epsilons can be taken."""
    last = frame == len(log_probs)
    look_ahead, valid = f32(0 if last else np.inf), True
    for column in range(len(w.entry_costs)):
        cost = w.frame_costs[u64(column)] = f32(np.inf) if last else -log_probs[u64(frame), u64(column)]
        look_ahead = min(look_ahead, cost + w.entry_costs[u64(column)])
        valid &= cost > -np.inf
    w.status[0].look_ahead = w.frame_costs[len(w.entry_costs)] = look_ahead
    return valid


def advance(view: Any, w: Workspace, log_probs: np.ndarray, closing: bool) -> int:
    """Reads frames, and with `closing` then gathers all paths in one last node.

    Unless it returns `DONE`, it has stopped before the frame `status.frame`, and can go on from there.
    """
    status = w.status[0]
    for frame in range(len(log_probs) + closing):
        last = frame == len(log_probs)
        if not last and status.nodes >= status.collect_at:
            return COLLECT
        if not _load_frame(w, log_probs, frame):
            return NOT_A_NUMBER
        other_half, nodes = len(w.candidates) - status.first, status.nodes
        beam = first_beam = status.adaptive_beam
        for attempt in range(4):  # the beam doubles until `min_active` tokens survive
            count, end, best = _expand_tokens(view, w, beam)
            if count < 0 or (last and not _has_room(w, end - status.first, 0)):
                status.nodes, status.adaptive_beam = nodes, first_beam
                return FULL
            if last:
                count, best = _final_candidates(view, w, end)
            cutoff, status.adaptive_beam = _FAR if last else min(best + beam, _FAR), status.beam
            size = _make_tokens(w, w.candidates[:count], best, cutoff, other_half, True)
            if last or size >= status.min_active or attempt == 3:
                break
            status.nodes, status.best, beam = nodes, status.first, f32(2) * beam
        if size:
            status.first, status.count = other_half, size
            status.offset += best
        else:  # no arc can read this frame, so it is passed over
            status.nodes, status.complete = nodes, False
        if last:
            _add_node(w, w.tokens[status.best], status.offset)
        misfit = f32(0)
        if len(w.misfits):
            misfit = w.misfits[status.frame] = frame_misfit(status, w.tokens[status.best], w.nodes, best if size else 0)
        status.frame += not last
        if status.pause and not last and at_endpoint(status, w.tokens[status.best], w.nodes, misfit):
            return ENDPOINT
    return DONE
