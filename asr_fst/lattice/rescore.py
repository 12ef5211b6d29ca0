"""Whole-lattice rescoring: replaces a lattice's LM costs with those of another LM, following backoff exactly."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from asr_fst.fst.buffers import slot_of
from asr_fst.fst.core import ARC, Fst, frozen
from asr_fst.fst.order import connect
from asr_fst.jit import hot_kernel, inline
from asr_fst.lattice.lattice import Lattice, path_costs
from asr_fst.lm.model import LanguageModel
from asr_fst.lm.scorer import score_end, score_word, unigram_state

_MAX_ARCS = 1 << 22  # plus a few for each arc of the lattice; past it, the lattice is thinned first


class _Lm(NamedTuple):
    offsets: np.ndarray
    arcs: np.ndarray
    final: np.ndarray
    unknown: int
    rarest: float  # the cost of a word that the LM lacks, if it lacks the unknown word too
    unknown_cost: float  # of a spelled word, in the unigram state
    unigram: int


class _Product(NamedTuple):
    """A lattice whose states are split by the LM's state. Pair `p` is the two states in `keys[p]`."""

    table: np.ndarray
    keys: np.ndarray
    latest: np.ndarray  # the last pair found for each state of the lattice
    sibling: np.ndarray  # the pair found before it
    numbers: np.ndarray  # the state of the result that each pair is
    offsets: np.ndarray
    arcs: np.ndarray  # `cost` is the LM's
    origins: np.ndarray


@inline
def _score(lm: _Lm, state: int, label: int, spelled: bool) -> tuple[float, int, bool]:
    """The cost of a word, the next state, and whether the LM lacks the word."""
    cost, after, _ = score_word(lm.offsets, lm.arcs, state, label)
    if after >= 0:
        return cost, after, False
    backoff = cost
    cost, after, found = score_word(lm.offsets, lm.arcs, state, lm.unknown)
    if spelled and found == lm.unigram and lm.rarest < np.inf:
        cost = backoff + lm.unknown_cost
    elif after < 0:
        cost = backoff + lm.rarest
    return cost, after if after >= 0 else found, True


@hot_kernel
def _split(
    offsets: np.ndarray,
    arcs: np.ndarray,
    spelling: np.ndarray,
    labels: np.ndarray,
    complete: bool,
    lm: _Lm,
    out: _Product,
) -> int:
    """Returns the number of states, or 0 if there was too little room."""
    last = len(offsets) - 2
    out.keys[0], out.latest[0], out.sibling[0] = 0, 0, -1
    pairs, states, count = 1, 0, 0
    for state in range(last + 1):
        pair = out.latest[state]
        while pair >= 0:
            if count + offsets[state + 1] - offsets[state] >= len(out.arcs):
                return 0
            out.numbers[pair], out.offsets[states] = states, count
            states += 1
            for index in range(offsets[state], offsets[state + 1]):
                arc, cost, after, lacking = arcs[index], 0.0, out.keys[pair] & 0xFFFFFFFF, False
                if arc.ilabel:
                    cost, after, lacking = _score(lm, after, labels[arc.ilabel], spelling[index] != 0)
                    cost += spelling[index] if lacking else 0
                if arc.dst == last:
                    cost += score_end(lm.offsets, lm.arcs, lm.final, after) if complete else 0
                    after = 0
                if cost == np.inf:
                    continue
                key = (np.int64(arc.dst) << 32) | after
                slot = slot_of(key, out.table)
                while out.table[slot] >= 0 and out.keys[out.table[slot]] != key:
                    slot = (slot + 1) & (len(out.table) - 1)
                if out.table[slot] < 0:
                    out.keys[pairs], out.sibling[pairs] = key, out.latest[arc.dst]
                    out.table[slot] = out.latest[arc.dst] = pairs
                    pairs += 1
                out.arcs[count], out.origins[count] = arc, index
                out.arcs[count].cost, out.arcs[count].dst = cost, out.table[slot]
                count += 1
            pair = out.sibling[pair]
    out.offsets[states] = count
    for index in range(count):
        out.arcs[index].dst = out.numbers[out.arcs[index].dst]
    return states


class Rescorer:
    """Scores lattices with an LM.

    A word that the LM lacks is scored as its unknown word or, if it has none, as its rarest word; a grammar
    refuses it. A spelled word that it lacks costs `unknown_cost` plus its spelling, as in the first pass.
    """

    def __init__(self, lm: LanguageModel, unknown_cost: float | None = None) -> None:
        g, unigram = lm.fst, unigram_state(lm.fst)
        costs = g.cost[g.offsets[unigram] : g.offsets[unigram + 1]]
        backs_off = unigram != 0 or g.num_states == 1 or not g.ilabel.all()
        rarest = float(costs[costs < 200].max(initial=0)) if backs_off else np.inf  # ARPA writes -99 for never
        self._lm = _Lm(g.offsets, g.arcs, g.final, lm.unknown, rarest, float(unknown_cost or 0), unigram)
        self._ids = lm.words.ids

    def __call__(self, lattice: Lattice) -> Lattice | None:
        """The lattice with new LM costs under its old weights, or None if the LM accepts none of its paths."""
        fst = lattice.fst
        labels = frozen([self._ids.get(word, 0) for word in lattice.words], np.int32)
        room = 4 << fst.num_arcs.bit_length()
        while True:
            table, latest = np.full(2 * room, -1, np.int32), np.full(fst.num_states, -1, np.int32)
            sibling, numbers, offsets, origins = np.empty((4, room + 1), np.int32)
            out = _Product(
                table, np.empty(room, np.int64), latest, sibling, numbers, offsets, np.empty(room, ARC), origins
            )
            spelling = frozen(fst.attrs["spelling"])
            if states := _split(fst.offsets, fst.arcs, spelling, labels, lattice.complete, self._lm, out):
                break
            if room > _MAX_ARCS + 4 * fst.num_arcs:
                return self(lattice.thinned())
            room *= 4
        if latest[-1] < 0:
            return None
        arcs, final = out.arcs[: offsets[states]], np.full(states, np.inf, np.float32)
        attrs = {name: values[origins[: len(arcs)]] for name, values in fst.attrs.items()} | {"lm": arcs["cost"].copy()}
        arcs["cost"], final[-1] = path_costs(attrs, arcs, lattice.lm_weight, lattice.word_penalty), 0
        rescored = Fst(offsets[: states + 1], arcs, final, attrs, fst.isymbols, fst.osymbols)
        rescored = rescored if self._lm.rarest < np.inf else connect(rescored)
        return replace(lattice, fst=rescored)
