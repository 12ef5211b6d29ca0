"""Turns a graph of tokens into one of tied units: LG into CLG, and likewise a transcript's graph.

No label is delayed. An arc is copied for each unit that its token may be, and the state that a copy leads to allows
only the right neighbours that make it that unit. So words, flags and costs stay on the arcs that had them.
"""

from typing import Any

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.buffers import growing
from asr_fst.fst.core import MAX_SIZE, Arrays, Fst, frozen
from asr_fst.hmm.context_tree import ContextTree
from asr_fst.jit import hot_kernel, inline

# A state of the result: a state of the token graph, the last token, and the set that the next must be in.
_STATE = np.dtype([("origin", "<i4"), ("left", "<i4"), ("allowed", "<i4"), ("sibling", "<i4")], align=True)


@hot_kernel
def _mark_followers(offsets: np.ndarray, arcs: np.ndarray, final: np.ndarray, followers: np.ndarray) -> None:
    """Sets a bit for each token that may come next from each state, and bit 0 where the path may end."""
    for state in range(len(final)):
        followers[state, 0] = final[state] < np.inf
        for index in range(offsets[state], offsets[state + 1]):
            token = arcs[index].ilabel >> 2
            if token:
                followers[state, token >> 6] |= np.uint64(1) << np.uint64(token & 63)
    changed = True
    while changed:
        changed = False
        for state in range(len(final) - 1, -1, -1):
            for index in range(offsets[state], offsets[state + 1]):
                for word in range(0 if arcs[index].ilabel else followers.shape[1]):
                    changed |= (followers[arcs[index].dst, word] & ~followers[state, word]) != 0
                    followers[state, word] |= followers[arcs[index].dst, word]


@inline
def _holds(sets: np.ndarray, which: int, token: int) -> bool:
    return (sets[which, token >> 6] >> np.uint64(token & 63)) & np.uint64(1) != 0


@inline
def _narrowed(sets: np.ndarray, which: int, followers: np.ndarray, state: int) -> int:
    """The set as it matters in this state: -1 if it allows nothing that may follow, and 0 if it allows all."""
    some, barred = False, False
    for word in range(sets.shape[1]):
        some |= (sets[which, word] & followers[state, word]) != 0
        barred |= (~sets[which, word] & followers[state, word]) != 0
    return -1 if not some else which if barred else 0


@hot_kernel
def _write_out(fst: Arrays, tree: tuple[Any, ...], followers: np.ndarray, seen: tuple[Any, ...], out: Arrays) -> int:
    """Writes the reachable states and returns their number, or 0 if out of room."""
    (old_offsets, old_arcs, old_final), (offsets, arcs, final) = fst, out
    (num_tokens, starts, choices, sets), (first, states) = tree, seen
    states[0].origin, states[0].left, states[0].allowed, states[0].sibling = 0, 0, 0, -1
    first[0] = 0
    done, size, count = 0, 1, 0
    while done < size:
        state = states[done]
        offsets[done], final[done] = count, old_final[state.origin] if _holds(sets, state.allowed, 0) else np.inf
        done += 1
        for index in range(old_offsets[state.origin], old_offsets[state.origin + 1]):
            old = old_arcs[index]
            token = old.ilabel >> 2
            if token and not _holds(sets, state.allowed, token):
                continue
            pair, left = state.left * num_tokens + token, token if token else state.left
            for choice in range(starts[pair], starts[pair + 1]):  # an epsilon has one choice, unit 0
                allowed = _narrowed(sets, choices[choice, 1] if token else state.allowed, followers, old.dst)
                if allowed < 0:
                    continue
                if count == len(arcs) or size == len(states):
                    return 0
                found = first[old.dst]
                while found >= 0 and (states[found].left != left or states[found].allowed != allowed):
                    found = states[found].sibling
                if found < 0:
                    new = states[size]
                    new.origin, new.left, new.allowed, new.sibling = old.dst, left, allowed, first[old.dst]
                    first[old.dst] = found = size
                    size += 1
                arc = arcs[count]
                arc.ilabel = 4 * choices[choice, 0] + (old.ilabel & 3)
                arc.olabel, arc.cost, arc.dst = old.olabel, old.cost, found
                count += 1
    offsets[size] = count
    return size


def apply_context(tokens: Fst, tree: ContextTree) -> Fst:
    """The same paths, each once, with every token replaced by its unit. The arcs of a state keep their order."""
    num_tokens = len(tree.units)
    if not tokens.validated(ilabels=4 * num_tokens).num_states:
        return tokens
    followers = np.zeros((tokens.num_states, tree.choices[2].shape[1]), np.uint64)
    _mark_followers(*tokens.arrays, followers)
    for room in growing(16 * (tokens.num_arcs + 1)):
        seen, out = (np.full(tokens.num_states, -1, np.int32), np.empty(room, _STATE)), Arrays.empty(room, room)
        if size := _write_out(tokens.arrays, (num_tokens, *tree.choices), frozen(followers), seen, out):
            return out.written(size)
    raise InputError(f"the graph with context would pass the limit of {MAX_SIZE:,} arcs; use a smaller LM")
