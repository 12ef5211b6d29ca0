"""Decodes a set of utterances into a decode dir."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from asr_fst.errors import InputError
from asr_fst.graph.graph import Graph
from asr_fst.jobs.progress import progress
from asr_fst.jobs.shards import in_threads
from asr_fst.lattice.decode_dir import write_decode_dir
from asr_fst.lattice.hypothesis import Hypothesis
from asr_fst.search.emissions import Emissions
from asr_fst.search.search import Search
from asr_fst.search.settings import SearchSettings

USUAL_FRAME_SHIFT = 0.02


def choose_frame_shift(given: float | None, emissions: Emissions, graph: Graph, model: Path | None) -> float:
    """The first that is known of the one given, the emissions' and the graph's, which is the `model`'s if any."""
    if model and emissions.frame_shift not in (None, graph.frame_shift):
        shifts = f"its frames are {emissions.frame_shift} s apart, and those of {model} {graph.frame_shift} s"
        raise InputError(f"{shifts}, so another model made it", emissions.path)
    if known := given or emissions.frame_shift or graph.frame_shift:
        return known
    logging.getLogger(__name__).warning("word times assume %g s a frame; --frame-shift sets that", USUAL_FRAME_SHIFT)
    return USUAL_FRAME_SHIFT


def decode_set(
    graph: Graph,
    emissions: Mapping[str, np.ndarray],
    out: str | Path,
    settings: SearchSettings,
    frame_shift: float,
    names: Sequence[str] | None = None,
    jobs: int = 1,
    searcher: Callable[[Graph, SearchSettings], Any] = Search,
) -> None:
    """Decodes the utterances `names`, or all."""
    names, own = list(emissions) if names is None else names, threading.local()

    def decode(name: str) -> tuple[Hypothesis, bytes]:
        if not hasattr(own, "search"):
            own.search = searcher(graph, settings)
        log_probs = emissions[name]
        try:
            best = own.search.decode(log_probs)
        except InputError as error:
            raise InputError(f"utterance {name}: {error}", getattr(emissions, "path", None)) from None
        if not settings.lattices:
            return best, b""
        from asr_fst.lattice.archive import pack_lattice

        lattice = own.search.lattice()
        return lattice.with_confidences(best), pack_lattice(lattice)

    lattices = (graph.words, graph.unknown_cost) if settings.lattices else None
    with write_decode_dir(out, asdict(settings) | {"frame_shift": frame_shift}, lattices) as writer:
        for name, result in zip(progress(names, "decoding"), in_threads(decode, names, jobs), strict=True):
            writer.add(name, *result)
