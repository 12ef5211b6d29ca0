"""Sets the LM weight for each utterance, where no dev set has chosen one.

A pretrained model knows its language. Where it is sure, an LM mostly overrules words that were right; where it doubts,
as with a new accent, the LM helps up to a far higher weight. A text counts the more, the fewer words it lacks.
"""

import math

import numpy as np

from asr_fst.fst.core import frozen
from asr_fst.graph.speller import UNKNOWN_COST
from asr_fst.jit import hot_kernel

_PRIOR_TOKENS, _USUAL_DOUBT = 20, 0.1  # A short utterance is taken to have so many more tokens, with this doubt.
_LEAST_TRUST, _HIGHEST = 1.4, 1.0
_NEGLIGIBLE = -8.0  # below a frame's best score


@hot_kernel
def _doubt(scores: np.ndarray) -> float:
    """Minus the log-probability of the best path, for each token on it."""
    total, tokens, previous = _PRIOR_TOKENS * _USUAL_DOUBT, _PRIOR_TOKENS, 0
    for frame in range(len(scores)):
        best, mass = 0, 1.0
        for column in range(scores.shape[1]):
            best = column if scores[frame, column] > scores[frame, best] else best
        for column in range(scores.shape[1]):
            behind = scores[frame, column] - scores[frame, best]
            if _NEGLIGIBLE < behind < 0:  # A tie is no doubt: it is ours, and lets the blank stand for a boundary.
                mass += math.exp(behind)
        total += math.log(mass)
        tokens, previous = tokens + (best != 0 and best != previous), best
    return total / tokens


def lm_weight_for(scores: np.ndarray, unknown_cost: float) -> float:
    """From frames x tokens of a CTC model, and the graph's cost of a word that its LM lacks."""
    trust = max(UNKNOWN_COST * (unknown_cost / UNKNOWN_COST) ** 1.5, _LEAST_TRUST)
    return min(trust * _doubt(frozen(scores, np.float32)), _HIGHEST)
