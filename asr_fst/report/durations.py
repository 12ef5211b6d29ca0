"""How long a model's units last."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean

import numpy as np

from asr_fst.hmm.units import Units, read_model_json
from asr_fst.textio import read_fields


def _means(seconds: Iterable[tuple[str, float]]) -> dict[str, float]:
    seen = defaultdict(list)
    for token, time in seconds:
        seen[token].append(1000 * time)
    return {token: fmean(times) for token, times in seen.items()}


def learned_durations(model: Path) -> dict[str, float]:
    """The expected milliseconds of each token under its transitions; nothing if these were not learned."""
    units = Units.load(model)
    hmms, states = units.hmms, units.hmms.topology.num_states
    if (hmms.costs[1:] == hmms.costs[0]).all():
        return {}
    src, dst = hmms.arc_ends
    entries, inner = hmms.entry_arcs, hmms.inner_arcs
    chances = np.exp(-hmms.costs[1:].astype(float))
    moves, starts = np.zeros((len(chances), states, states)), np.zeros((len(chances), states))
    moves[:, src[inner], dst[inner]], starts[:, dst[entries]] = chances[:, inner], chances[:, entries]
    remaining = np.linalg.pinv(np.eye(states) - moves).sum(2)
    frames = (starts * remaining).sum(1) / starts.sum(1)
    return _means(zip(units.unit_names[1:], read_model_json(model)["frame_shift"] * frames, strict=True))


def aligned_durations(ctm: Path) -> dict[str, float]:
    """The mean milliseconds of each token in an alignment."""
    return _means((fields[4], float(fields[3])) for _, fields in read_fields(ctm))
