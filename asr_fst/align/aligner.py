"""Aligns a text with emissions of any length, and says how well each word fits.

First the model hears the audio with no text. Where that surely agrees with the text, both are cut into pieces of about
ten seconds, and the search aligns each piece. So the cost follows the audio's length, and a fault stays where it is.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from asr_fst.align.anchors import find_anchors
from asr_fst.align.paths import UnitPath, best_units, units_of
from asr_fst.align.text_graph import filler_label, text_graph, with_filler
from asr_fst.errors import InputError
from asr_fst.graph.context import apply_context
from asr_fst.graph.training import Ways, from_arc_list, transcript_arcs, unit_loop
from asr_fst.hmm.context_tree import ContextTree
from asr_fst.hmm.hmms import Hmms
from asr_fst.hmm.labels import BEGINS, ENDS, LABELS_PER_UNIT
from asr_fst.search.free_loop import FreeLoop
from asr_fst.search.settings import SearchSettings

NO_WORD, NO_TEXT = -1, -2  # in place of a word's position: optional silence, and speech that has no text
# `misfit` is what the unit, and the blanks after it, cost beyond any units that the model would choose there.
UNIT = np.dtype([("word", "<i4"), ("token", "<i4"), ("start", "<i4"), ("end", "<i4"), ("misfit", "<f4")])

_PIECE_SECONDS = 10.0
_WHOLE_SECONDS = 60.0  # A text that must be followed is cut only if its audio is longer.
_LOWEST = -10.0  # No column counts as worse than this, so that one odd frame cannot throw out a word.
_FILLER_UNIT, _FILLER_SECOND = 2.0, 1.0  # what the filler costs for each unit that was heard, and for its time
_BEAM, _BEAM_GROWTH = 13.0, 3.5  # It grows with the log of the most words between anchors, as a skip's cost does.
_FOLLOWING = SearchSettings(beam=np.inf, max_active=20_000)
_MOST_CELLS = 1 << 27  # words x frames of a piece that must be followed: some twenty minutes
_HEARING_BEAM = 6.0


class _Heard(NamedTuple):
    """The tokens that the model finds with no text, but for silence."""

    tokens: np.ndarray
    start: np.ndarray
    end: np.ndarray


@dataclass(frozen=True, eq=False)
class Aligner:
    """`silence` may stand between words. `unit_cost` is that of a `FreeLoop`."""

    hmms: Hmms
    tree: ContextTree | None
    frame_shift: float
    silence: int = 0
    sil_prob: float = 0.0
    unit_cost: float = 0.0

    @property
    def filler(self) -> int:
        """The token that stands for any speech."""
        return len(self.tree.units) if self.tree else self.hmms.num_units

    @property
    def anything(self) -> Ways:
        """The pronunciation of a word that has none."""
        return [([filler_label(self.filler)], 0.0)]

    def align(self, words: Sequence[Ways], log_probs: np.ndarray) -> np.ndarray:
        """The `UNIT`s of the words that are spoken, and of what lies between them."""
        return self._align(words, log_probs, tolerant=True)

    def follow(self, words: Sequence[Ways], log_probs: np.ndarray) -> np.ndarray:
        """The same for a path that has every word and no other speech.

        It refuses too few frames, and a long stretch in which the model hears nothing of the text.
        """
        return self._align(words, log_probs, tolerant=False)

    @cached_property
    def _with_filler(self) -> tuple[Hmms, ContextTree | None]:
        return with_filler(self.hmms, self.tree)

    def _tokens(self, path: UnitPath) -> np.ndarray:
        tree = self._with_filler[1]
        return tree.tokens[units_of(path.arcs)] if tree else units_of(path.arcs)

    def _hear(self, log_probs: np.ndarray) -> _Heard:
        settings = SearchSettings(beam=_HEARING_BEAM + self.unit_cost, word_penalty=self.unit_cost)
        path = best_units(unit_loop(self.hmms.num_units), self.hmms, log_probs, settings)
        speech = (tokens := self._tokens(path)) != self.silence
        return _Heard(tokens[speech], path.start[speech], path.end[speech])

    def _anchors(self, words: Sequence[Ways], heard: _Heard) -> tuple[np.ndarray, np.ndarray]:
        """The words that surely follow the word before, and their first tokens among those heard."""
        labels = np.array([label for ways in words for label in ways[0][0]], int)
        in_text, in_heard = find_anchors(labels // LABELS_PER_UNIT, heard.tokens)
        begins = labels[in_text] & BEGINS != 0
        return (labels & BEGINS).cumsum()[in_text[begins]] - 1, in_heard[begins]

    def _align(self, words: Sequence[Ways], log_probs: np.ndarray, tolerant: bool) -> np.ndarray:
        whole = not tolerant and len(log_probs) * self.frame_shift <= _WHOLE_SECONDS
        heard = _Heard(*np.empty((3, 0), int)) if whole else self._hear(log_probs)
        anchors, firsts = self._anchors(words, heard)
        # Each stretch of time is cut at its anchor with the longest pause.
        frames, pauses = heard.start[firsts], heard.start[firsts] - heard.end[firsts - 1]
        stretch = (frames * self.frame_shift / _PIECE_SECONDS + 0.5).astype(int)
        order = np.lexsort((-pauses, stretch))
        cuts = order[np.diff(stretch[order], prepend=0) > 0]
        filler = np.full(len(log_probs), -_FILLER_SECOND * self.frame_shift, np.float32)
        filler[heard.start] -= _FILLER_UNIT
        loop, parts = FreeLoop(self.hmms, unit_cost=self.unit_cost), []
        places = [(0, 0), *zip(anchors[cuts].tolist(), frames[cuts].tolist(), strict=True), (len(words), len(filler))]
        for (first, start), (last, end) in pairwise(places):
            scores = np.column_stack([loop.relative(log_probs[start:end]), filler[start:end]])
            own = anchors[anchors.searchsorted(first + 1) : anchors.searchsorted(last)] - first
            units = self._piece(words[first:last], scores, own.tolist() if tolerant else None)
            units["word"][units["word"] >= 0] += first
            units["start"], units["end"] = units["start"] + start, units["end"] + start
            parts.append(units)
        return np.concatenate(parts)

    def _piece(self, words: Sequence[Ways], scores: np.ndarray, anchors: list[int] | None) -> np.ndarray:
        """With no `anchors`, the path must follow the words."""
        hmms, tree = self._with_filler
        weight = hmms.topology.min_frames  # A unit of several frames has its evidence so many times.
        if anchors is None:
            if len(words) * len(scores) > _MOST_CELLS:
                raise InputError("too long; the model finds too little of its transcript to cut it into pieces")
            graph, settings = from_arc_list(*transcript_arcs(words, self.silence, self.sil_prob)[:2]), _FOLLOWING
        else:
            graph = text_graph(words, self.silence, self.sil_prob, self.filler, anchors)
            beam = _BEAM + _BEAM_GROWTH * math.log1p(np.diff([0, *anchors, len(words)]).max())
            settings = SearchSettings(lm_weight=weight, beam=weight * beam, max_active=2000)
            scores[:, -1] *= weight
            scores = np.maximum(scores, weight * _LOWEST)
        path = best_units(apply_context(graph, tree) if tree else graph, hmms, scores, settings)
        if anchors is None and not path.complete:
            raise InputError("too short for its transcript")
        units = np.empty(len(path.arcs), UNIT)
        units["token"], units["start"], units["end"] = self._tokens(path), path.start, path.end
        named, filled = path.arcs["olabel"], units["token"] == self.filler
        units["misfit"] = (path.cost + self.unit_cost * ~filled) / weight
        units["word"] = np.maximum.accumulate(named) - 1
        units["word"][filled & (named == 0)] = NO_TEXT
        begins, ends = (path.arcs["ilabel"] & flag != 0 for flag in (BEGINS, ENDS))
        units["word"][~ends & (begins.cumsum() == ends.cumsum())] = NO_WORD
        return units
