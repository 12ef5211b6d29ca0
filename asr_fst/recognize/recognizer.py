"""Runs a model and a search over the pieces of a recording."""

from collections.abc import Iterable, Iterator

import numpy as np

from asr_fst.graph.graph import Graph
from asr_fst.lattice.hypothesis import Hypothesis
from asr_fst.recognize.acoustic import AcousticModel
from asr_fst.recognize.formats import Word
from asr_fst.recognize.greedy import greedy_words
from asr_fst.recognize.segments import LONGEST, split_at_pauses
from asr_fst.search.search import Search
from asr_fst.search.settings import SearchSettings


class Recognizer:
    """Words have confidences if `settings.lattices` is set. With no graph, a CTC model's best tokens are read out."""

    def __init__(self, model: AcousticModel, graph: Graph | None, settings: SearchSettings | None = None) -> None:
        self.model = model
        self.search = Search(graph, settings) if graph else None

    def transcribe(
        self, blocks: Iterable[np.ndarray], longest: float = LONGEST, pause: float = 0.0
    ) -> Iterator[list[Word]]:
        """The words of each piece that has any, as soon as it ends. `blocks` are samples at the model's rate."""
        rate = self.model.sample_rate
        for offset, samples in split_at_pauses(blocks, rate, longest, pause):
            # A model that normalises its input would make words out of digital silence.
            if samples.min() < samples.max() and (best := self._decode(self.model.emissions(samples))).words:
                frames = np.array([best.starts, best.ends]) * self.model.frame_shift
                starts, ends = (offset + np.minimum(frames, len(samples) / rate)).round(3).tolist()
                confidences = (round(float(value), 3) for value in best.confidences or ())
                yield [Word(*timed, next(confidences, None)) for timed in zip(best.words, starts, ends, strict=True)]

    def _decode(self, log_probs: np.ndarray) -> Hypothesis:
        if self.search is None:
            return greedy_words(log_probs, self.model.tokens)
        best = self.search.decode(log_probs)
        return self.search.lattice().with_confidences(best) if self.search.settings.lattices else best
