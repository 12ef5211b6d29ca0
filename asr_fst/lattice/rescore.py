"""Whole-lattice rescoring: replaces a lattice's LM costs with those of another LM, following backoff exactly."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from asr_fst.fst.buffers import find_slot, growing, pair, unpair
from asr_fst.fst.core import Arrays, Fst, frozen
from asr_fst.fst.order import connect
from asr_fst.jit import hot_kernel, inline
from asr_fst.lattice.lattice import Lattice, path_costs
from asr_fst.lm.model import LanguageModel
from asr_fst.lm.scorer import end_cost, unigram_state, word_cost
from asr_fst.lm.trie import MappedNgrams, Trie

_MAX_ARCS = 1 << 22  # plus a few for each arc of the lattice; past it, the lattice is thinned first


class _Lm(NamedTuple):
    model: Arrays | Trie
    unknown: int
    rarest: float  # the cost of a word that the LM lacks, if it lacks the unknown word too
    unknown_cost: float  # of a spelled word, in the unigram state
    unigram: int


class _Product(NamedTuple):
    """A lattice whose states are split by the LM's state. Copy `c` of a state has the pair of both in `keys[c]`."""

    table: np.ndarray
    keys: np.ndarray
    latest: np.ndarray  # the last copy found of each state of the lattice
    sibling: np.ndarray  # the copy found before it
    numbers: np.ndarray  # the state of the result that each copy is
    origins: np.ndarray  # the lattice's arc behind each arc


@inline
def _score(lm: _Lm, state: int, label: int, spelled: bool) -> tuple[float, int, bool]:
    """The cost of a word, the next state, and whether the LM lacks the word."""
    cost, after, _ = word_cost(lm.model, state, label)
    if after >= 0:
        return cost, after, False
    backoff = cost
    cost, after, found = word_cost(lm.model, state, lm.unknown)
    if spelled and found == lm.unigram and lm.rarest < np.inf:
        cost = backoff + lm.unknown_cost
    elif after < 0:
        cost = backoff + lm.rarest
    return cost, after if after >= 0 else found, True


@hot_kernel
def _split(
    fst: Arrays, spelling: np.ndarray, labels: np.ndarray, complete: bool, lm: _Lm, product: _Product, out: Arrays
) -> int:
    """Writes arcs that cost what the LM says. Returns the number of states, or 0 if there was too little room."""
    (offsets, arcs, _), (table, keys, latest, sibling, numbers, origins) = fst, product
    keys[0], latest[0], sibling[0] = 0, 0, -1
    last, copies, states, count = len(offsets) - 2, 1, 0, 0
    for state in range(last + 1):
        copy = latest[state]
        while copy >= 0:
            if count + offsets[state + 1] - offsets[state] >= len(out.arcs):
                return 0
            numbers[copy], out.offsets[states], out.final[states] = states, count, fst.final[state]
            states += 1
            for index in range(offsets[state], offsets[state + 1]):
                arc, cost, after, lacking = arcs[index], 0.0, unpair(keys[copy])[1], False
                if arc.ilabel:
                    cost, after, lacking = _score(lm, after, labels[arc.ilabel], spelling[index] != 0)
                    cost += spelling[index] if lacking else 0
                if arc.dst == last:
                    cost += end_cost(lm.model, after) if complete else 0
                    after = 0
                if cost == np.inf:
                    continue
                slot = find_slot(pair(arc.dst, after), table, keys)
                if table[slot] < 0:
                    keys[copies], sibling[copies] = pair(arc.dst, after), latest[arc.dst]
                    table[slot] = latest[arc.dst] = copies
                    copies += 1
                out.arcs[count], origins[count] = arc, index
                out.arcs[count].cost, out.arcs[count].dst = cost, table[slot]
                count += 1
            copy = sibling[copy]
    out.offsets[states] = count
    for index in range(count):
        out.arcs[index].dst = numbers[out.arcs[index].dst]
    return states


class Rescorer:
    """Scores lattices with an n-gram LM.

    A word that an n-gram lacks is scored as its unknown word or, if it has none, as its rarest word; a grammar
    refuses it. A spelled word that it lacks costs `unknown_cost` plus its spelling, as in the first pass.
    """

    def __init__(self, lm: LanguageModel | MappedNgrams, unknown_cost: float | None = None) -> None:
        model: Arrays | Trie
        if isinstance(lm, MappedNgrams):
            model, unigram, costs, backs_off = lm.trie, len(lm.trie.backoff), lm.unigram_costs, True
        else:
            g, model, unigram = lm.fst, lm.fst.arrays, unigram_state(lm.fst)
            costs = g.cost[g.offsets[unigram] : g.offsets[unigram + 1]]
            backs_off = unigram != 0 or g.num_states == 1 or not g.ilabel.all()
        rarest = float(costs[costs < 200].max(initial=0)) if backs_off else np.inf  # ARPA writes -99 for never
        self._lm = _Lm(model, lm.unknown, rarest, float(unknown_cost or 0), unigram)
        self._ids, self._may_forbid = lm.words.ids, not backs_off

    def __call__(self, lattice: Lattice) -> Lattice | None:
        """The lattice with new LM costs under its old weights, or None if the LM accepts none of its paths."""
        if (split := self._split_by_state(lattice)) is None:
            return self(lattice.thinned())
        old, ((offsets, arcs, final), origins) = lattice.fst, split
        attrs = {name: values[origins] for name, values in old.attrs.items()} | {"lm": arcs["cost"].copy()}
        arcs["cost"] = path_costs(attrs, arcs, lattice.lm_weight, lattice.word_penalty)
        fst = Fst(offsets, arcs, final, attrs, old.isymbols, old.osymbols)
        fst = connect(fst) if self._may_forbid or final[-1] == np.inf else fst
        return replace(lattice, fst=fst) if fst.num_arcs else None

    def _split_by_state(self, lattice: Lattice) -> tuple[Arrays, np.ndarray] | None:
        """The lattice split by the states of the LM, with its costs, and the arc behind each; None if too large."""
        fst, spelling = lattice.fst, frozen(lattice.fst.attrs["spelling"])
        labels = frozen([self._ids.get(word, 0) for word in lattice.words], np.int32)
        for room in growing(4 << fst.num_arcs.bit_length(), _MAX_ARCS + 4 * fst.num_arcs):
            table, latest = np.full(2 * room, -1, np.int32), np.full(fst.num_states, -1, np.int32)
            product = _Product(table, np.empty(room, np.int64), latest, *np.empty((3, room + 1), np.int32))
            offsets, arcs, final = out = Arrays.empty(room, room)
            if states := _split(fst.arrays, spelling, labels, lattice.complete, self._lm, product, out):
                count = offsets[states]
                return Arrays(offsets[: states + 1], arcs[:count], final[:states]), product.origins[:count]
        return None
