"""`Recognizer`: from audio to timed words."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from asr_fst.errors import InputError
from asr_fst.graph.graph import Graph
from asr_fst.lattice.hypothesis import Hypothesis, Word
from asr_fst.recognize.acoustic import AcousticModel, load_acoustic_model
from asr_fst.recognize.graphs import find_graph, model_settings, open_graph
from asr_fst.recognize.greedy import greedy_words
from asr_fst.recognize.options import Hotwords, SearchOptions, StrPath, listed_hotwords
from asr_fst.recognize.segments import LONGEST, Piece, Splitter
from asr_fst.search.search import Search
from asr_fst.search.settings import BOOST

if TYPE_CHECKING:
    from typing_extensions import Unpack

LIVE_PAUSE = 0.6  # seconds


class Recognizer:
    """An acoustic model and its graph. Threads may share one.

    `model` is a model dir, an export folder, or a Hugging Face CTC model by name or folder. The first two find their
    own `graph`. For the third, a graph is built from `lm`, an ARPA file or a plain text; with neither, each frame's
    best token is read out. Audio of over `longest` seconds is cut where it is quietest.
    """

    def __init__(
        self,
        model: StrPath | AcousticModel,
        graph: StrPath | Graph | None = None,
        *,
        lm: StrPath | None = None,
        hotwords: Hotwords | None = None,
        hotword_boost: float = BOOST,
        hotword_lexicon: StrPath | None = None,
        confidences: bool = True,
        longest: float = LONGEST,
        **settings: "Unpack[SearchOptions]",
    ) -> None:
        if graph and lm:
            raise InputError("give a graph (--graph) or an LM (--lm-text), not both")
        if not longest >= 1:
            raise InputError(f"longest is {longest}; it must be a second or more")
        boosted, self.longest = listed_hotwords(hotwords, hotword_boost), longest
        self.model = load_acoustic_model(os.fspath(model)) if isinstance(model, str | os.PathLike) else model
        self.settings = replace(model_settings(self.model, settings), lattices=confidences)
        self.graph = self._graph(graph, lm)
        if boosted:
            from asr_fst.graph.hotwords import with_hotwords

            if not self.graph:
                raise InputError("hotwords need a graph; give --graph or --lm-text")
            self.graph = with_hotwords(self.graph, boosted, Path(hotword_lexicon) if hotword_lexicon else None)

    def _graph(self, graph: StrPath | Graph | None, lm: StrPath | None) -> Graph | None:
        if graph:
            return open_graph(graph, self.model)
        if not lm:
            return find_graph(self.model.folder) if self.model.folder else None
        if self.model.folder:
            raise InputError("an LM (--lm-text) is for Hugging Face models; here, run train-lm and compile-hlg")
        from asr_fst.recognize.lm_graph import graph_from_lm

        return graph_from_lm(Path(lm), self.model.tokens)

    def utterances(self, blocks: Iterable[np.ndarray], pause: float = 0.0) -> Iterator[list[Word]]:
        """The words of each piece that has any, as soon as it ends. `blocks` are mono samples at the model's rate."""
        splitter = Splitter(self.model.sample_rate, self.longest, pause)
        for block in blocks:
            yield from filter(None, map(self._words, splitter.push(block)))
        yield from filter(None, map(self._words, splitter.finish()))

    def _words(self, piece: Piece) -> list[Word]:
        offset, samples = piece
        if samples.min() == samples.max():  # A model that normalises its input would make words of digital silence.
            return []

        def time(seconds: float) -> float:
            return round(offset + min(seconds, len(samples) / self.model.sample_rate), 3)

        words = self._decode(self.model.emissions(samples)).timed(self.model.frame_shift)
        return [Word(word, time(start), time(end), share and round(share, 3)) for word, start, end, share in words]

    def _decode(self, log_probs: np.ndarray) -> Hypothesis:
        if self.graph is None:
            return greedy_words(log_probs, self.model.tokens)
        search = Search(self.graph, self.settings)
        best = search.decode(log_probs)
        return search.lattice().with_confidences(best) if self.settings.lattices else best
