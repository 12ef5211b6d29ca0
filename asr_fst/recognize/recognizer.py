"""`Recognizer`: from audio to timed words."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from asr_fst.errors import InputError
from asr_fst.features.segments import LONGEST, Piece, Splitter, is_steady_noise
from asr_fst.graph.graph import Graph
from asr_fst.lang.reserved import BLANK
from asr_fst.lang.spelling import WORD_END
from asr_fst.lattice.hypothesis import Transcript
from asr_fst.recognize.acoustic import AcousticModel, load_acoustic_model
from asr_fst.recognize.confidence import read_weights
from asr_fst.recognize.graphs import PRETRAINED, find_graph, open_graph, tuned_folder
from asr_fst.recognize.greedy import greedy_words
from asr_fst.recognize.hearing import Continuously, Hearing, InPieces, worth_telling
from asr_fst.recognize.listener import Judge, Listener, Utterance
from asr_fst.recognize.live import LiveNetwork, streams
from asr_fst.recognize.options import Hotwords, SearchOptions, StrPath, listed_hotwords, with_room_for
from asr_fst.recognize.samples import Converter, audio_blocks, checked_rate
from asr_fst.recognize.stream import Stream
from asr_fst.search.free_loop import unit_cost_for
from asr_fst.search.load import load_settings
from asr_fst.search.settings import BOOST, MAX_MISFIT, PAUSE, SearchSettings

_PRETRAINED_BOOST = 12.0  # Such a model is sure of its own spelling of a name.


class Recognizer:
    """An acoustic model and its graph. Threads may share one.

    `model` is a model dir, an export folder, or a Hugging Face CTC model by name or folder. The first two find their
    own `graph`. For the third, a graph is built from `lm`, an ARPA file or a plain text; with neither, each frame's
    best token is read out. Audio of over `longest` seconds is cut where it is quietest. `precision` is that of a
    pretrained network: auto, bfloat16 or float32. An utterance whose misfit is over `max_misfit` is no match; by
    default only a grammar or a list of phrases has such a limit.
    """

    graph: Graph | None
    _weight: Callable[[np.ndarray], float] | None = None  # of the LM, for some emissions

    def __init__(
        self,
        model: StrPath | AcousticModel,
        graph: StrPath | Graph | None = None,
        *,
        lm: StrPath | None = None,
        hotwords: Hotwords | None = None,
        hotword_boost: float | None = None,
        hotword_lexicon: StrPath | None = None,
        confidences: bool = True,
        longest: float = LONGEST,
        precision: str = "auto",
        max_misfit: float | None = None,
        **settings: Unpack[SearchOptions],
    ) -> None:
        if graph and lm:
            raise InputError("give a graph (--graph) or an LM (--lm-text), not both")
        if not longest >= 1:
            raise InputError(f"longest is {longest}; it must be a second or more")
        if max_misfit is not None and not max_misfit >= 0:
            raise InputError(f"the largest misfit is {max_misfit}; it must be 0 or more")
        self.longest = longest
        self.model = load_acoustic_model(os.fspath(model), precision) if isinstance(model, str | os.PathLike) else model
        boost = BOOST if self.model.folder else _PRETRAINED_BOOST
        boosted = listed_hotwords(hotwords, boost if hotword_boost is None else hotword_boost)
        usual = SearchSettings() if self.model.folder else PRETRAINED
        spelled = bool(lm or (boosted and not graph and not self.model.folder))
        if spelled:
            from asr_fst.recognize.lm_graph import LmGraph

            if self.model.folder:
                raise InputError("an LM (--lm-text) is for Hugging Face models; here, run train-lm and compile-hlg")
            source = LmGraph(self.model.tokens, Path(lm) if lm else None)
            self.graph, usual = source.graph(boosted), source.settings
            self._weight = None if "lm_weight" in settings else source.weight
        elif graph:
            self.graph = open_graph(graph, self.model)
        else:
            self.graph = find_graph(self.model.folder) if self.model.folder else None
        tuned = tuned_folder(graph, self.model.folder)
        chosen = load_settings(tuned, settings) if tuned else replace(usual, **settings)
        self._unit_cost = unit_cost_for(self.model.folder)
        limit = MAX_MISFIT if self.graph and self.graph.grammar else np.inf
        self._judge = Judge(self.model.frame_shift, limit if max_misfit is None else max_misfit, read_weights(tuned))
        self.settings = replace(with_room_for(boosted, chosen), lattices=confidences)
        if boosted and self.graph and not spelled:
            from asr_fst.graph.hotwords import with_hotwords

            self.graph = with_hotwords(self.graph, boosted, Path(hotword_lexicon) if hotword_lexicon else None)

    def transcribe(
        self, audio: Any, rate: int | None = None, *, channel: int | None = None, pause: float = 0.0
    ) -> Transcript:
        """The words of a file, or of samples at `rate`: floats in [-1, 1] or int16, with channels on either axis.

        Channels are mixed, unless `channel` (from 0) picks one. With `pause`, that many quiet seconds end an utterance.
        """
        blocks = audio_blocks(audio, rate, channel, self.model.sample_rate)
        return Transcript.joined(self.utterances(blocks, pause))

    def stream(self, rate: int | None = None, channels: int = 1, *, pause: float = PAUSE) -> Stream:
        """Starts on live audio at `rate`, by default the model's. An utterance ends after `pause` quiet seconds."""
        if channels < 1:
            raise InputError(f"audio has at least one channel, not {channels}")
        wanted = self.model.sample_rate
        converter = Converter(wanted if rate is None else checked_rate(rate), channels, wanted)
        return Stream(channels, converter, self._hearing(pause))

    def utterances(
        self, blocks: Iterable[np.ndarray], pause: float = 0.0, show: Callable[[str], None] | None = None
    ) -> Iterator[Transcript]:
        """Each utterance that has words or is no match, as it ends. `blocks` are mono samples at the model's rate.

        `show` gets the partial result after each block, and "" before a final one.
        """
        hearing = self._hearing(pause)
        for block in itertools.chain(blocks, [None]):
            ended = worth_telling(hearing.finish() if block is None else hearing.push(block))
            if show:
                show("" if ended or block is None else hearing.partial().text)
            yield from ended

    def _hearing(self, pause: float) -> Hearing:
        model, rate = self.model, self.model.sample_rate
        if not (self.graph and streams(model)):
            return InPieces(Splitter(rate, self.longest, pause), self._recognize)
        listener = Listener(
            self.graph, self.settings, self.model.frame_shift, self._unit_cost, pause or PAUSE, self.longest
        )
        return Continuously(LiveNetwork(model), listener, self._judge, rate)

    def _recognize(self, piece: Piece) -> list[Transcript]:
        start, samples = piece
        if is_steady_noise(samples, self.model.sample_rate):  # A model that normalises its input may hear words in it.
            return []
        utterances, duration = self._decode(self.model.emissions(samples)), len(samples) / self.model.sample_rate
        return [self._judge.transcript(utterance, start, duration) for utterance in utterances]

    def _decode(self, log_probs: np.ndarray) -> list[Utterance]:
        if self.graph is None:
            return [Utterance(0, greedy_words(log_probs, self.model.tokens, self.settings.lattices), 0.0)]
        if not self.model.folder and WORD_END in self.model.tokens:  # Many such models write none after the last word.
            ending = np.where([token in (BLANK, WORD_END) for token in self.model.tokens], 0, -np.inf)
            log_probs = np.vstack([log_probs, ending], dtype=np.float32)
        settings = replace(self.settings, lm_weight=self._weight(log_probs)) if self._weight else self.settings
        rejects = self._judge.max_misfit < np.inf  # Other speech must not take a command near it along.
        listener = Listener(self.graph, settings, self.model.frame_shift, self._unit_cost, PAUSE * rejects)
        return [*listener.push(log_probs), listener.finish()]
