"""The graphs of plain CTC, written directly. For a short utterance, to expand a topology takes longer than the loss."""

import numpy as np

from asr_fst.fst.core import Arrays, Fst
from asr_fst.graph.batch import GraphBatch
from asr_fst.hmm.hmms import Hmms
from asr_fst.hmm.labels import LABELS_PER_UNIT
from asr_fst.jit import hot_kernel


@hot_kernel
def _write(tokens: np.ndarray, sizes: np.ndarray, blank: int, out: Arrays, spans: np.ndarray) -> int:
    """A transcript has a state for each token, between states for blanks. Returns the number of arcs."""
    offsets, arcs, final = out
    first = state = count = 0
    for row, size in enumerate(sizes):
        spans[row, 0], spans[row, 1] = state, state + 2 * size + 1
        for place in range(2 * size + 1):
            offsets[state], final[state] = count, 0 if place >= 2 * size - 1 else np.inf
            at = first + place // 2
            skips = place % 2 and place + 2 <= 2 * size and tokens[at] != tokens[at + 1]
            for to in range(place, min(place + 1 + skips, 2 * size) + 1):
                arc = arcs[count]
                arc.ilabel = 1 + LABELS_PER_UNIT * tokens[first + to // 2] if to % 2 else blank
                arc.olabel, arc.cost, arc.dst = 0, 0, state + to - place
                count += 1
            state += 1
        first += size
    offsets[state] = count
    return count


def ctc_graphs(tokens: np.ndarray, sizes: np.ndarray, hmms: Hmms) -> GraphBatch:
    """For checked `tokens`, end to end. A token's loop has the label of its entry, so arcs cannot be counted."""
    states, spans = 2 * len(tokens) + len(sizes), np.empty((len(sizes), 2), np.int64)
    count = _write(tokens, sizes, hmms.first_stay, out := Arrays.empty(states, 3 * states), spans)
    return GraphBatch(Fst(out.offsets, out.arcs[:count], out.final), spans, hmms)
