"""What rescoring needs of an LM that is not a graph, such as a neural one."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from asr_fst.fst.core import Arrays, Fst, offsets_of, pick
from asr_fst.lang.reserved import BOS, EOS
from asr_fst.lattice.lattice import Lattice

History = tuple[str, ...]
_MAX_ARCS = 1 << 18  # plus a few for each arc of the lattice; past it, the lattice is thinned first


class Scorer(Protocol):
    context: int  # a history is the last so many words (at least one) of a sentence that begins with <s>

    def costs(self, histories: Sequence[History], words: Sequence[str]) -> np.ndarray:
        """-ln P of each word after its history, or infinity. Any word may come, and </s> ends the sentence."""


def split_by_history(lattice: Lattice, scorer: Scorer) -> tuple[Arrays, np.ndarray] | None:
    """The lattice with a state for each history, scored in one batch; None if that is too large.

    An arc costs what the scorer says. Also returns the lattice's arc behind each.
    """
    fst, last = lattice.fst, lattice.fst.num_states - 1
    offsets, dsts, words = fst.offsets.tolist(), fst.dst.tolist(), [lattice.words[label] for label in fst.olabel]
    copies: list[dict[History, int]] = [{(BOS,): 0}, *({} for _ in range(last))]  # of each state, by history
    asked: dict[tuple[History, str], int] = {}
    rows: list[tuple[int, ...]] = []
    for state in range(last):
        for history, copy in copies[state].items():
            for arc in range(offsets[state], offsets[state + 1]):
                word, dst = words[arc], dsts[arc]
                after = (*history, word)[-max(scorer.context, 1) :] if word else history
                said = asked.setdefault((history, word), len(asked)) if word else -1
                ended = asked.setdefault((after, EOS), len(asked)) if dst == last and lattice.complete else -1
                dst_copy = copies[dst].setdefault(() if dst == last else after, len(copies[dst]))
                rows.append((arc, copy, dst_copy, said, ended))
            if len(rows) > _MAX_ARCS + 4 * fst.num_arcs:
                return None
    answers = np.asarray(scorer.costs(*zip(*asked, strict=True)) if asked else [], np.float64)
    table = np.array(rows)
    costs = pick(answers, table[:, -2:]).sum(1)
    (origin, src, dst), costs = table[costs != np.inf, :3].T, costs[costs != np.inf]
    first, labels = offsets_of([len(own) for own in copies]), fst.olabel[origin]
    src, dst, final = first[fst.src[origin]] + src, first[fst.dst[origin]] + dst, fst.final.repeat(np.diff(first))
    split = Fst.from_arcs(src, dst, labels, labels, costs, final)  # the rows are already in the order of `src`
    return Arrays(split.offsets, split.arcs.copy(), split.final), origin
