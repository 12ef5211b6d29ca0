"""Baum-Welch re-estimation of each unit's transition probabilities."""

from dataclasses import replace

import numpy as np

from asr_fst.graph.hmms import Hmms

_FLOOR = 1e-6  # so that no count, and no prior, makes an arc impossible


def reestimate(hmms: Hmms, transition_counts: np.ndarray, prior: str, strength: float) -> Hmms:
    """New costs from the forward-backward's counts; the arcs that leave a state then sum to one.

    The `additive` prior adds `strength` to the count of every arc. The `dirichlet` prior adds `strength` to each
    state, shared among its arcs as they are shared in all units together.
    """
    sources = hmms.arc_ends[0]
    siblings = sources[:, None] == sources

    def normalised(counts: np.ndarray) -> np.ndarray:
        return (counts + _FLOOR) / ((counts + _FLOOR) @ siblings)

    counts = hmms.arc_counts(transition_counts)
    added = strength * (normalised(counts.sum(0) + 1) if prior == "dirichlet" else 1.0)
    return replace(hmms, costs=-np.log(normalised(counts + added)))
