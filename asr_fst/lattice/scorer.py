"""Rescoring with an LM that is not a graph, such as a neural one."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from asr_fst.fst.core import Fst, offsets_of, pick
from asr_fst.fst.distance import to_end
from asr_fst.lang.reserved import BOS, EOS
from asr_fst.lattice.lattice import Lattice, path_costs

History = tuple[str, ...]  # the words of a sentence so far, from <s> on
_MAX_ARCS = 1 << 18  # plus a few for each arc of the lattice
_WIDEST, _NARROWING = 30.0, 0.85
_SLACK = 1e-2  # for rounding, so that no beam loses the best path


class Scorer(Protocol):
    context: int  # Paths into a state that end in the same so many words go on as one, with the best one's history.

    def costs(self, histories: Sequence[History], words: Sequence[str]) -> np.ndarray:
        """-ln P of each word after its history. Any word may come, and </s> ends the sentence."""


class _Copy(NamedTuple):
    number: int
    cost: float  # of the best path here
    history: History


def scored(lattice: Lattice, scorer: Scorer, beam: float = math.inf, most: float = math.inf) -> Lattice:
    """The paths within `beam` of the best, with the scorer's costs as the attribute `scored`.

    The scorer is asked once. The beam narrows until it gets at most `most` histories.
    """
    while (split := _split(lattice, scorer, beam, most)) is None:
        if beam < _SLACK:  # Very many paths are tied.
            lattice, most = lattice.thinned(), 2 * most
        beam = _NARROWING * min(beam, _WIDEST)
    return split


def mixed(lattice: Lattice, share: float) -> Lattice:
    """A `scored` lattice in whose LM costs the scorer has this share."""
    attrs, arcs = dict(lattice.fst.attrs), lattice.fst.arcs.copy()
    attrs["lm"] = np.float32(1 - share) * attrs["lm"] + np.float32(share) * attrs.pop("scored")
    arcs["cost"] = path_costs(attrs, arcs, lattice.lm_weight, lattice.word_penalty)
    return replace(lattice, fst=replace(lattice.fst, arcs=arcs, attrs=attrs))


def _split(lattice: Lattice, scorer: Scorer, beam: float, most: float) -> Lattice | None:
    """A copy of each state for each context; None if that is too large."""
    lattice = lattice.pruned(beam + _SLACK) if beam < math.inf else lattice
    fst, last, ahead = lattice.fst, lattice.fst.num_states - 1, to_end(lattice.fst, log=False).cost.tolist()
    offsets, dsts, own = fst.offsets.tolist(), fst.dst.tolist(), fst.cost.tolist()
    words, limit = [lattice.words[label] for label in fst.olabel], ahead[0] + beam + _SLACK
    copies: list[dict[History, _Copy]] = [{(): _Copy(0, 0.0, (BOS,))}, *({} for _ in range(last))]  # of each state
    asked: dict[tuple[History, str], int] = {}
    histories: set[History] = set()
    rows: list[tuple[int, ...]] = []
    for state in range(last):
        for number, before, history in copies[state].values():
            histories.add(history)
            for arc in range(offsets[state], offsets[state + 1]):
                word, dst, cost = words[arc], dsts[arc], before + own[arc]
                if cost + ahead[dst] > limit:
                    continue
                after = (*history, word) if word else history
                said = asked.setdefault((history, word), len(asked)) if word else -1
                ended = asked.setdefault((after, EOS), len(asked)) if dst == last and lattice.complete else -1
                key = () if dst == last else after[-max(scorer.context, 1) :]
                copy = copies[dst].setdefault(key, _Copy(len(copies[dst]), cost, after))
                if cost < copy.cost:
                    copies[dst][key] = _Copy(copy.number, cost, after)
                rows.append((arc, number, copy.number, said, ended))
            if len(rows) > _MAX_ARCS + 4 * fst.num_arcs or len(histories) > most:
                return None
    answers = np.asarray(scorer.costs(*zip(*asked, strict=True)) if asked else [], np.float64)
    table = np.array(rows)
    (origin, src, dst), first = table[:, :3].T, offsets_of([len(each) for each in copies])
    src, dst, labels = first[fst.src[origin]] + src, first[fst.dst[origin]] + dst, fst.olabel[origin]
    split = Fst.from_arcs(src, dst, labels, labels, fst.cost[origin], fst.final.repeat(np.diff(first)))
    attrs = {name: values[origin] for name, values in fst.attrs.items()}  # The rows are in the order of `src`.
    attrs["scored"] = pick(answers, table[:, 3:]).sum(1).astype(np.float32)
    return replace(lattice, fst=replace(split, attrs=attrs, isymbols=fst.isymbols, osymbols=fst.osymbols))
