"""Brings any G into the one form that graph building and rescoring read."""

from pathlib import Path

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import ARC, EPSILON, Fst
from asr_fst.jit import hot_kernel
from asr_fst.lm.ngrams import MAX_ORDER


@hot_kernel
def _project(offsets: np.ndarray, arcs: np.ndarray, backoff: int, out: np.ndarray, lower: np.ndarray) -> bool:
    """Keeps output labels, with each state's backoff arc first. Returns whether the labels then rise strictly.

    `lower` gets the state that each state backs off to, or -1.
    """
    rising = True
    for state in range(len(lower)):
        first, last = offsets[state], offsets[state + 1]
        skipped = -1
        for index in range(first, last):
            if arcs[index].olabel == EPSILON or arcs[index].olabel == backoff:
                skipped = index
        lower[state] = arcs[skipped].dst if skipped >= 0 else -1
        previous = -1
        for index in range(first, last):
            arc = arcs[index if index > skipped else skipped if index == first else index - 1]
            label = EPSILON if arc.olabel == backoff else arc.olabel
            out[index].ilabel, out[index].olabel, out[index].cost, out[index].dst = label, label, arc.cost, arc.dst
            rising, previous = rising and label > previous, label
    return rising


def backoff_acceptor(fst: Fst, backoff: int) -> tuple[Fst, bool]:
    """The acceptor of the output side, sorted by label, with `backoff` as epsilon.

    Also says whether it is a backoff model: deterministic, epsilon included, with short chains of epsilons.
    """
    arcs, lower = np.empty(fst.num_arcs, ARC), np.empty(fst.num_states, np.int32)
    if not (deterministic := _project(fst.offsets, fst.arcs, backoff, arcs, lower)):
        keys = fst.src.astype(np.int64) << 32 | arcs["ilabel"]
        order = np.argsort(keys, kind="stable")
        arcs, deterministic = arcs[order], bool(np.diff(keys[order]).all())
    states = lower
    for _ in range(MAX_ORDER):
        states = lower[states[states >= 0]]
    return Fst(fst.offsets, arcs, fst.final), deterministic and not len(states)


def without_sentence_marks(fst: Fst, bos: int, eos: int) -> Fst:
    """Turns arcs for <s> into epsilons, and arcs for </s> into final costs."""
    ending, final = fst.olabel == eos, fst.final.copy()
    np.minimum.at(final, fst.src[ending], fst.cost[ending] + fst.final[fst.dst[ending]])
    labels = np.where(fst.olabel == bos, EPSILON, fst.olabel)[~ending]
    return Fst.from_arcs(fst.src[~ending], fst.dst[~ending], labels, labels, fst.cost[~ending], final)


def deterministic_grammar(fst: Fst, path: str | Path) -> Fst:
    """An acceptor of the same sentences with no epsilons, and one arc a word at each state."""
    from asr_fst.fst.determinize import determinize
    from asr_fst.fst.epsilon import remove_epsilon
    from asr_fst.fst.order import connect

    try:
        return backoff_acceptor(determinize(connect(remove_epsilon(fst))), EPSILON)[0]
    except InputError as error:
        raise InputError(str(error), path) from None
