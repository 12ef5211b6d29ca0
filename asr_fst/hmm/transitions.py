"""Baum-Welch re-estimation of each unit's transition probabilities."""

from dataclasses import replace

import numpy as np

from asr_fst.hmm.hmms import Hmms

_UNSEEN = 1e-6  # a count that shares an unseen state's probability evenly
# A path pays for a state's exit on entering it, and is repaid if it goes on inside the unit. A rarer exit would cost
# so much that the search's beam dropped the unit's best paths.
MIN_PROBABILITY = 0.01


def reestimate(hmms: Hmms, transition_counts: np.ndarray, prior: str, strength: float) -> Hmms:
    """New costs from the forward-backward's counts; the arcs that leave a state then sum to one.

    The `additive` prior adds `strength` to the count of every arc. The `dirichlet` prior adds `strength` to each
    state, shared among its arcs as they are shared in all units together. No arc falls much below
    `MIN_PROBABILITY`.
    """
    sources = hmms.arc_ends[0]
    siblings = sources[:, None] == sources

    def normalised(counts: np.ndarray) -> np.ndarray:
        return (counts + _UNSEEN) / ((counts + _UNSEEN) @ siblings)

    counts = hmms.arc_counts(transition_counts)
    added = strength * (normalised(counts.sum(0) + 1) if prior == "dirichlet" else 1.0)
    floored = np.maximum(normalised(counts + added), MIN_PROBABILITY)
    return replace(hmms, costs=-np.log(normalised(floored)))
