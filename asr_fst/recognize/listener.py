"""From emissions to utterances: where each ends, whether it fits the graph, and how sure its words are.

The C runtime decides the first two in the same way.
"""

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from asr_fst.graph.graph import Graph
from asr_fst.lattice.hypothesis import Hypothesis, Transcript
from asr_fst.recognize.confidence import confidences, word_cues
from asr_fst.search.free_loop import FreeLoop
from asr_fst.search.search import Search
from asr_fst.search.settings import LEAK, SILENCE_COST, SearchSettings

_MANY_WORDS = 10  # More have more chances of a bad stretch, so their misfit is scaled down.
_MOST_FRAMES = 500  # at a time, since those after an endpoint are measured again


class Utterance(NamedTuple):
    """Its frames count from `first`. `cues` has a row for each word, if the search kept a lattice."""

    first: int
    best: Hypothesis
    misfit: float
    cues: np.ndarray | None = None


class Listener:
    """Takes frames as they come. An utterance ends after `pause` seconds without a word, or else at `finish`.

    `unit_cost` is that of the `FreeLoop`.
    """

    def __init__(
        self,
        graph: Graph,
        settings: SearchSettings,
        frame_shift: float,
        unit_cost: float,
        pause: float = 0.0,
        longest: float = 0.0,
    ) -> None:
        self._search, self._shift = Search(graph, settings, sentences=True), frame_shift
        self._search.listen(max(round(pause / frame_shift), 1) if pause else 0, round(longest / frame_shift))
        self._first, self._new_loop = 0, functools.partial(FreeLoop, graph.hmms, settings.transition_weight, unit_cost)
        self._begin()

    def _begin(self) -> None:
        self._search.begin()
        self._loop, self._blank_cost = self._new_loop(), 0.0

    def push(self, log_probs: np.ndarray) -> list[Utterance]:
        """The utterances that end in these frames."""
        ended = []
        while len(log_probs):
            before, relative = self._search.frames, self._loop.relative(log_probs[:_MOST_FRAMES])
            self._search.step(relative)
            read = self._search.frames - before
            log_probs, self._blank_cost = log_probs[read:], self._blank_cost - float(relative[:read, 0].sum())
            if self._search.at_endpoint:
                ended.append(self.finish())
        return ended

    def partial(self) -> Utterance:
        return Utterance(self._first, best := self._search.partial(), self._worst(self._search.misfits, best))

    def finish(self) -> Utterance:
        """Ends an utterance, and starts the next."""
        search, cues = self._search, None
        best, misfits = search.end(), search.misfits
        # No words at all is a choice too, even for a grammar that has no empty sentence.
        if search.settings.lm_weight * SILENCE_COST + self._blank_cost < best.cost:
            best, misfits = Hypothesis([], [], [], best.cost), misfits[:-1]
        elif search.settings.lattices:
            best = search.lattice().with_confidences(best)
            cues = word_cues(best, misfits, self._shift)
        unfinished = search.graph.grammar and best.words and not best.complete
        utterance = Utterance(self._first, best, np.inf if unfinished else self._worst(misfits, best), cues)
        self._first += search.frames
        self._begin()
        return utterance

    def _worst(self, misfits: np.ndarray, best: Hypothesis) -> float:
        """The largest sum of any stretch, less what it is allowed for its length."""
        totals = np.append(0, misfits.astype(float) - LEAK * self._shift).cumsum()
        return float((totals - np.minimum.accumulate(totals)).max()) / max(len(best.words) / _MANY_WORDS, 1)


@dataclass(frozen=True)
class Judge:
    """Turns utterances into transcripts. `weights` are those of the confidences."""

    frame_shift: float
    max_misfit: float
    weights: np.ndarray

    def transcript(self, utterance: Utterance, start: float = 0.0, duration: float = np.inf) -> Transcript:
        """For a listener whose audio begins at `start` and lasts for `duration`, in seconds."""
        first, best, misfit, cues = utterance
        if misfit > self.max_misfit:
            return Transcript([], no_match=True)
        if cues is not None:
            best = replace(best, confidences=confidences(cues, self.weights).round(3).tolist())

        def time(seconds: float) -> float:
            return round(start + min(first * self.frame_shift + seconds, duration), 3)

        return Transcript([w._replace(start=time(w.start), end=time(w.end)) for w in best.timed(self.frame_shift)])
