"""Scores words under G exactly: a backoff arc is taken only where the word is absent."""

from typing import Any

import numpy as np

from asr_fst.fst.core import Arrays, Fst
from asr_fst.jit import hot_kernel, i64, implements, inline

_MAX_BACKOFFS = 64  # ends the walk in a graph whose backoff arcs form a cycle


@inline
def _backoff(offsets: np.ndarray, arcs: np.ndarray, state: int) -> int:
    """The index of a state's backoff arc, or -1."""
    first = offsets[state]
    return first if first < offsets[state + 1] and arcs[first].ilabel == 0 else -1


@inline
def first_arc(arcs: np.ndarray, low: int, high: int, label: int) -> int:
    """The first of these arcs whose label is no lower, or `high`."""
    while low < high:
        middle = (low + high) >> 1
        if arcs[middle].ilabel < label:
            low = middle + 1
        else:
            high = middle
    return low


@hot_kernel
def score_word(offsets: np.ndarray, arcs: np.ndarray, state: int, word: int) -> tuple[float, int, int]:
    """The cost of a word and the state after it, then the state where it was found.

    For a word that G lacks, the state after it is -1, and the cost is that of backing off to the last state.
    """
    cost, at = 0.0, i64(state)
    for _ in range(_MAX_BACKOFFS):
        low = first_arc(arcs, i64(offsets[at]), i64(offsets[at + 1]), word)
        if word > 0 and low < offsets[at + 1] and arcs[low].ilabel == word:
            return cost + arcs[low].cost, i64(arcs[low].dst), at
        index = _backoff(offsets, arcs, at)
        if index < 0:
            break
        cost, at = cost + arcs[index].cost, i64(arcs[index].dst)
    return cost, -1, at


@inline
def score_end(offsets: np.ndarray, arcs: np.ndarray, final: np.ndarray, state: int) -> float:
    """The cost of ending the sentence."""
    cost = 0.0
    for _ in range(_MAX_BACKOFFS):
        index = _backoff(offsets, arcs, state)
        if final[state] < np.inf or index < 0:
            break
        cost, state = cost + arcs[index].cost, arcs[index].dst
    return cost + final[state]


def word_cost(lm: Any, state: int, word: int) -> tuple[float, int, int]:
    """As `score_word`, for the arrays of a G or for a `Trie`."""
    raise NotImplementedError("only kernels call this")


def end_cost(lm: Any, state: int) -> float:
    raise NotImplementedError("only kernels call this")


@implements(word_cost, Arrays)
def _word_cost(g: Arrays, state: int, word: int) -> tuple[float, int, int]:
    return score_word(g.offsets, g.arcs, state, word)


@implements(end_cost, Arrays)
def _end_cost(g: Arrays, state: int) -> float:
    return score_end(g.offsets, g.arcs, g.final, state)


def unigram_state(g: Fst) -> int:
    """Where backing off from the start ends."""
    state = 0
    for _ in range(_MAX_BACKOFFS):
        arcs = g.arcs[g.offsets[state] : g.offsets[state + 1]]
        if not len(arcs) or arcs[0]["ilabel"]:
            break
        state = int(arcs[0]["dst"])
    return state
