"""Fits the weights of word confidences to a dev set."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from asr_fst.graph.graph import Graph
from asr_fst.jobs.progress import progress
from asr_fst.recognize.confidence import CUES, calibration_error, confidences, fit_weights, write_weights
from asr_fst.recognize.listener import Listener
from asr_fst.scoring.errors import align
from asr_fst.scoring.tuning import references_of
from asr_fst.search.decode import choose_frame_shift
from asr_fst.search.emissions import Emissions
from asr_fst.search.free_loop import unit_cost_for
from asr_fst.search.load import load_graph, load_settings
from asr_fst.search.settings import SearchSettings

_MOST_UTTERANCES = 2000


def are_right(reference: Sequence[str], words: Sequence[str]) -> Iterable[bool]:
    return (said == heard for said, heard in align(reference, words) if heard)


def labelled_cues(
    graph: Graph,
    emissions: Emissions,
    references: Mapping[str, Sequence[str]],
    settings: SearchSettings,
    model: Path | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The cues of each recognised word, and whether it is right."""
    frame_shift = choose_frame_shift(None, emissions, graph, None)
    listener = Listener(graph, replace(settings, lattices=True), frame_shift, unit_cost_for(model))
    cues, right = [np.empty((0, len(CUES)))], list[bool]()
    for name in progress(references, "calibrating"):
        listener.push(np.asarray(emissions[name]))
        if (heard := listener.finish()).cues is not None:
            cues.append(heard.cues)
            right += are_right(references[name], heard.best.words)
    return np.concatenate(cues), np.array(right, bool)


def calibrate(
    graph: Path, emitted: Path, reference: Path, out: Path, model: Path | None, weights: Path | None, lang: Path | None
) -> str:
    """Writes the file, and says how well it fits."""
    emissions, settings = Emissions(emitted), load_settings(weights, {}) if weights else SearchSettings()
    names = list(emissions)[:: len(emissions) // _MOST_UTTERANCES + 1]
    cues, right = labelled_cues(load_graph(graph), emissions, references_of(reference, names, lang), settings, model)
    write_weights(fitted := fit_weights(cues, right), out)
    error = calibration_error(confidences(cues, fitted), right)
    return f"{right.sum():,} of {len(right):,} words are right; the calibration error is {error:.1f}%"
