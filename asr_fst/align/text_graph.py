"""The token graph of a text that may be wrong: a path can skip words, and can read speech that has no text."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from asr_fst.fst.core import Fst
from asr_fst.graph.training import Arc, Ways, from_arc_list, transcript_arcs
from asr_fst.hmm.context_tree import ContextTree
from asr_fst.hmm.hmms import Hmms
from asr_fst.hmm.labels import BEGINS, ENDS, LABELS_PER_UNIT

SKIP_COST, SKIP_GROWTH = 6.0, 2.0  # of leaving out one word, and for the logarithm of their number
FILLER_COST = 4.0  # of starting on speech that has no text
_NEAR = 4  # Skips of so few words may end anywhere, and longer ones only
_BEFORE_ANCHOR = 40  # within so many words of the next anchor.


def with_filler(hmms: Hmms, tree: ContextTree | None) -> tuple[Hmms, ContextTree | None]:
    """One more token and unit, the *filler*, which reads one more column. Its neighbours take it for an edge."""
    columns = np.vstack([hmms.columns, np.full(hmms.topology.num_states, hmms.num_columns)])
    more = replace(hmms, columns=columns, costs=np.pad(hmms.costs, ((0, 1), (0, 0))))
    if tree is None:
        return more, None
    tokens = np.arange(len(tree.units) + 1) % len(tree.units)
    units = tree.units[np.ix_(tokens, tokens, tokens)]
    units[:, -1] = hmms.num_units
    return more, ContextTree(units)


def filler_label(filler: int) -> int:
    return LABELS_PER_UNIT * filler + BEGINS + ENDS


def _skip_cost(words: int) -> float:
    return SKIP_COST + SKIP_GROWTH * math.log(words)


def text_graph(words: Sequence[Ways], silence: int, sil_prob: float, filler: int, anchors: Sequence[int]) -> Fst:
    """`anchors` are the positions, rising, of words that surely follow the word before. No long skip passes one."""
    arcs, final, between = transcript_arcs(words, silence, sil_prob)
    after_silence = {src: dst for src, dst, label, *_ in arcs if silence and label == LABELS_PER_UNIT * silence}
    limits = np.append(anchors, len(words)).astype(int)
    # A skip lands in a copy of a state that has no skips. Chains of them would leave the search too many epsilons.
    landings = {state: len(final) + position for position, state in enumerate(between)}
    skips: list[Arc] = []
    for position, limit in enumerate(limits[limits.searchsorted(np.arange(len(between)))].tolist()):
        state, near = between[position], min(position + _NEAR, len(words))
        ends = [*range(position + 1, near + 1), *range(max(near + 1, limit - _BEFORE_ANCHOR), limit + 1)]
        skips += [(state, landings[between[end]], 0, 0, _skip_cost(end - position)) for end in ends]
        for own in {state, after_silence.get(state, state)}:
            arcs.append((own, state, filler_label(filler), 0, FILLER_COST))
            if position < len(words):  # The recording may end before the text does.
                final[own] = _skip_cost(len(words) - position)
    copies = [(landings[arc[0]], *arc[1:]) for arc in arcs if arc[0] in landings]
    return from_arc_list(arcs + skips + copies, final + [final[state] for state in between])
