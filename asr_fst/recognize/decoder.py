"""`Decoder`: from the logits of any CTC model to text."""

import functools
import math
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.dense import utterances
from asr_fst.lattice.hypothesis import Hypothesis
from asr_fst.recognize.labels import Labels
from asr_fst.recognize.lm_graph import LmGraph
from asr_fst.recognize.options import Hotwords, SearchOptions, StrPath, listed_hotwords, with_room_for
from asr_fst.search.search import Search

if TYPE_CHECKING:
    from asr_fst.graph.hotwords import Hotword

_BEAM, _WIDEST_BEAM = 10.0, 50.0
_BOOST = 6.0
_KEPT_LISTS = 16  # of hotwords


@dataclass(frozen=True)
class Candidate:
    """One reading of an utterance. The lists have an item for each word; a span does not include its end."""

    text: str
    cost: float  # minus the log-probability of its best alignment, plus the weighted LM cost, penalties and boosts
    words: list[str]
    frames: list[tuple[int, int]]
    seconds: list[tuple[float, float]] | None  # None if the decoder has no frame shift
    confidences: list[float]


class Decoder:
    """A beam search over a CTC model's output, with an open vocabulary. Threads may share one.

    `labels` names the columns of the logits: a list, or a tokenizer's dict from labels to columns. `lm` is an ARPA
    file or a plain text. `frame_shift` is the seconds from one frame to the next.
    """

    def __init__(
        self,
        labels: Iterable[str] | Mapping[str, int],
        lm: StrPath | None = None,
        *,
        frame_shift: float | None = None,
        hotword_boost: float = _BOOST,
        **settings: Unpack[SearchOptions],
    ) -> None:
        if frame_shift is not None and not 0 < frame_shift < math.inf:
            raise InputError(f"the frame shift is {frame_shift}; it must be a positive number of seconds")
        self.frame_shift, self.hotword_boost, self._labels = frame_shift, hotword_boost, Labels(labels)
        if not lm and settings.get("lm_weight"):
            raise InputError("lm_weight needs an lm")
        source = LmGraph(self._labels.tokens, Path(lm) if lm else None)
        self.settings = replace(replace(source.settings, beam=_BEAM), **settings)
        # The weight follows each utterance, until the user names one or replaces the settings.
        self._weight, self._usual = source.weight, None if "lm_weight" in settings else self.settings
        self._graph = functools.lru_cache(_KEPT_LISTS)(source.graph)
        self._own, self._lm = threading.local(), lm and Path(lm).absolute()

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process opens the graph from the cache."""
        options = {"frame_shift": self.frame_shift, "hotword_boost": self.hotword_boost, **asdict(self.settings)}
        if self.settings is self._usual:
            del options["lm_weight"]
        return functools.partial(Decoder, **options), (self._labels.given, self._lm)

    def decode(self, logits: Any, hotwords: Hotwords | None = None) -> str:
        """The best text. `logits` are frames x labels: logits, log-probabilities or probabilities, array or tensor."""
        return self._decode(logits, listed_hotwords(hotwords, self.hotword_boost))

    def decode_batch(self, logits: Any, lengths: Any = None, hotwords: Hotwords | None = None) -> list[str]:
        """The best text of each item of a list, or of a padded batch with these `lengths` in frames."""
        if getattr(logits, "ndim", 3) != 3:
            raise InputError(f"a batch must be utterances x frames x labels, and has the shape {tuple(logits.shape)}")
        if lengths is not None and any(length % 1 for length in lengths):
            raise InputError("the lengths must be whole numbers of frames")
        boosted = listed_hotwords(hotwords, self.hotword_boost)
        return [self._decode(one, boosted) for one in utterances(logits, lengths)]

    def best(self, logits: Any, hotwords: Hotwords | None = None) -> Candidate:
        """What `decode` finds, with times and confidences."""
        return self.nbest(logits, 1, hotwords)[0]

    def nbest(self, logits: Any, n: int = 10, hotwords: Hotwords | None = None) -> list[Candidate]:
        """Up to `n` different texts, the best first: those within `lattice_beam` of it."""
        scores, tokens = self._labels.scores(logits)
        _, search = self._search(scores, listed_hotwords(hotwords, self.hotword_boost), lattices=True)
        lattice, written = search.lattice(), np.flatnonzero(self._labels.is_written(tokens))
        totals = np.logaddexp.reduce(scores[self._labels.lead :][: len(tokens)], axis=1, dtype=np.float64)
        found: dict[str, Candidate] = {}
        for hypothesis in lattice.nbest(n):
            candidate = self._candidate(lattice.with_confidences(hypothesis), written, len(tokens), float(totals.sum()))
            found.setdefault(candidate.text, candidate)
        return list(found.values())

    def _decode(self, logits: Any, hotwords: "tuple[Hotword, ...]") -> str:
        return self._text(self._search(self._labels.scores(logits)[0], hotwords, lattices=False)[0].words)

    def _text(self, words: Sequence[str]) -> str:
        return (" " if self._labels.boundary else "").join(words)

    def _search(self, scores: np.ndarray, hotwords: "tuple[Hotword, ...]", lattices: bool) -> tuple[Hypothesis, Search]:
        """The best words, and the search that found them, which this thread uses again."""
        graph, kept, kind = self._graph(hotwords), vars(self._own), "lattice" if lattices else "best"
        search, settings = kept.get(kind, (None, None))
        if not search or search.graph is not graph or settings is not self.settings:
            search = Search(graph, replace(with_room_for(hotwords, self.settings), lattices=lattices))
            kept[kind] = search, self.settings
        if self.settings is self._usual:
            search.reweight(self._weight(scores))
        # If the audio stops inside a word, the beam may hold nothing but the beginnings of the LM's words.
        while not (best := search.decode(scores)).complete and search.settings.beam < _WIDEST_BEAM:
            search = Search(graph, replace(search.settings, beam=search.settings.beam + _BEAM))
        return best, search

    def _candidate(self, hypothesis: Hypothesis, written: np.ndarray, length: int, total: float) -> Candidate:
        """A boundary may lie far out in a pause, so a word is trimmed to the frames whose best token is `written`."""
        frames = []
        for span in zip(hypothesis.starts, hypothesis.ends, strict=True):
            start, end = np.clip(np.subtract(span, self._labels.lead), 0, length).tolist()
            inside = written[slice(*written.searchsorted([start, end]))].tolist()
            frames.append((inside[0], inside[-1] + 1) if inside else (start, end))
        shift, words = self.frame_shift, list(hypothesis.words)
        seconds = [(round(start * shift, 6), round(end * shift, 6)) for start, end in frames] if shift else None
        confidences = list(hypothesis.confidences or ())
        return Candidate(self._text(words), hypothesis.cost + total, words, frames, seconds, confidences)
