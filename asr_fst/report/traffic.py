"""Counts the bytes that a search fetches from a blob, and those it would fetch from the plain graph."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from asr_fst.blob.bits import Memory, fetch
from asr_fst.fst.core import ARC
from asr_fst.graph.graph import Graph
from asr_fst.graph.views import emit, expand, final_cost
from asr_fst.jit import implements
from asr_fst.search.search import Search
from asr_fst.search.settings import SearchSettings

_BITS, _STATES, _ARCS = range(3)
_OFFSET_BYTES = 8  # a state's first arc, and its last


class _CountedMemory(NamedTuple):
    memory: Memory
    counts: np.ndarray


class _CountedView(NamedTuple):
    inner: Any
    counts: np.ndarray


class _CountedSink(NamedTuple):
    sink: Any
    counts: np.ndarray


@implements(fetch, _CountedMemory)
def _fetch(counted: _CountedMemory, bit: int, width: int) -> int:
    counted.counts[_BITS] += width
    return fetch(counted.memory, bit, width)


@implements(expand, _CountedView)
def _expand(counted: _CountedView, state: int, bound: float, sink: Any, count: int) -> int:
    counted.counts[_STATES] += 1
    return expand(counted.inner, state, bound, _CountedSink(sink, counted.counts), count)


@implements(final_cost, _CountedView)
def _final_cost(counted: _CountedView, state: int) -> float:
    return final_cost(counted.inner, state)


@implements(emit, _CountedSink)
def _emit(counted: _CountedSink, count: int, dst: int, ilabel: int, olabel: int, cost: float) -> int:
    counted.counts[_ARCS] += 1
    return emit(counted.sink, count, dst, ilabel, olabel, cost)


def _with_counter(part: Any, counts: np.ndarray) -> Any:
    if isinstance(part, Memory):
        return _CountedMemory(part, counts)
    return part._make(_with_counter(each, counts) for each in part) if hasattr(part, "_make") else part


def bytes_a_frame(graph: Graph, utterances: Iterable[np.ndarray], settings: SearchSettings) -> tuple[float, float]:
    """From the graph of a blob, and from HLG's arrays. Each field counts at its own width, each time it is read."""
    counts, frames = np.zeros(3, np.int64), 0
    search = Search(replace(graph, view=_CountedView(_with_counter(graph.view, counts), counts)), settings)
    for log_probs in utterances:
        search.decode(log_probs)
        frames += len(log_probs)
    plain = _OFFSET_BYTES * counts[_STATES] + ARC.itemsize * counts[_ARCS]
    return counts[_BITS] / 8 / max(frames, 1), plain / max(frames, 1)


def random_frames(columns: int, frames: int = 200) -> np.ndarray:
    """A stand-in for emissions: each frame is fairly sure of the blank, or of a random column."""
    rng = np.random.default_rng(0)
    logits = rng.standard_normal((frames, columns), np.float32)
    logits[np.arange(frames), rng.integers(columns, size=frames) * (rng.random(frames) < 0.4)] += 10
    return logits - np.logaddexp.reduce(logits, 1, keepdims=True)
