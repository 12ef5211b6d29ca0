"""`TextAligner`: from audio and its text, as people write it, to the time of each word."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from asr_fst.align.aligner import NO_WORD, Aligner
from asr_fst.align.boundaries import sound_cues, widened
from asr_fst.align.words import unit_scores, word_spans
from asr_fst.errors import InputError
from asr_fst.features.segments import Splitter, fitted, is_steady_noise
from asr_fst.hmm.hmms import Hmms
from asr_fst.hmm.topology import TOPOLOGIES
from asr_fst.hmm.units import Units
from asr_fst.lang.spelling import token_text
from asr_fst.lattice.hypothesis import Word
from asr_fst.longform.alignment import UNTRANSCRIBED, AlignedWord, Alignment, Status
from asr_fst.longform.pronouncing import by_lexicon, by_spelling, find_lang
from asr_fst.longform.prose import Written, written_words
from asr_fst.recognize.acoustic import AcousticModel, load_acoustic_model
from asr_fst.recognize.options import StrPath
from asr_fst.recognize.samples import audio_blocks
from asr_fst.search.free_loop import unit_cost_for

_MOST_UNSURE, _MOST_SECONDS = 8, 1.0  # So many words may share speech that fits none of them, with so long a letter.
_LONGEST_PAUSE = 2.0  # within one stretch of speech that has no text


class Heard(NamedTuple):
    """All that alignment needs of the audio."""

    log_probs: np.ndarray
    cues: np.ndarray
    duration: float


class TextAligner:
    """`model` is a model dir, an export folder, or a Hugging Face CTC model by name or folder.

    The first two find their own `lang` dir. Numbers are read out in `language`; without it, any speech stands for one.
    """

    def __init__(
        self,
        model: StrPath | AcousticModel,
        lang: StrPath | None = None,
        *,
        language: str = "",
        precision: str = "auto",
    ) -> None:
        self.model = load_acoustic_model(os.fspath(model), precision) if isinstance(model, str | os.PathLike) else model
        if folder := self.model.folder:
            self._units = Units.load(folder)
            self._pronouncing = by_lexicon(*find_lang(folder, self._units, Path(lang) if lang else None), language)
        elif lang:
            raise InputError("a Hugging Face model spells words itself, and takes no lang dir (--lang)")
        else:
            self._units = Units(self.model.tokens, Hmms.for_tokens(TOPOLOGIES["ctc"], len(self.model.tokens)), None)
            self._pronouncing = by_spelling(self.model.tokens, language)

    @cached_property
    def _aligner(self) -> Aligner:
        units, own, folder = self._units, self._pronouncing, self.model.folder
        cost = unit_cost_for(folder) if folder else 0.0
        return Aligner(units.hmms, units.tree, self.model.frame_shift, own.silence, own.sil_prob, cost)

    def align(self, audio: Any, text: str, rate: int | None = None, *, channel: int | None = None) -> Alignment:
        """`audio`, `rate` and `channel` are as `Recognizer.transcribe` takes them."""
        return self.align_heard(self.hear(audio_blocks(audio, rate, channel, self.model.sample_rate)), text)

    def hear(self, blocks: Iterable[np.ndarray]) -> Heard:
        """Runs the model on mono samples at its rate, holding half a minute of them at a time."""
        rate, shift, end = self.model.sample_rate, self.model.frame_shift, 0.0
        log_probs, cues = ([np.empty((0, width), np.float32)] for width in (self._units.hmms.num_columns, 2))
        for start, samples in Splitter(rate).pieces(blocks):
            end, scores = start + len(samples) / rate, self.model.emissions(samples)
            if self._units.hmms.topology.blank and is_steady_noise(samples, rate):  # A model may hear words in it.
                scores = np.where(np.arange(scores.shape[1]), -np.inf, np.zeros_like(scores))
            log_probs.append(fitted(scores, round(end / shift) - round(start / shift)))
            cues.append(sound_cues(samples, rate))
        return Heard(np.concatenate(log_probs), np.concatenate(cues), round(end, 3))

    def align_heard(self, heard: Heard, text: str) -> Alignment:
        own, aligner = self._pronouncing, self._aligner
        written = written_words(text, own.clean, own.cleaner.rules.language)
        said = [word for entry in written for word in entry.said]
        ways = own.ways(set(said))
        units = aligner.align([ways[word] or aligner.anything for word in said], heard.log_probs)
        has_sound = np.array([own.has_phones or bool(token_text(token)) for token in self._units.tokens] + [True])
        units["word"][~has_sound[units["token"]]] = NO_WORD  # the mark between words
        owners = np.arange(len(written)).repeat([len(entry.said) for entry in written])
        inside = units["word"] >= 0
        missed = np.bincount(units["word"][inside & (units["token"] != aligner.filler)], minlength=len(said)) == 0
        units["word"][inside] = owners[units["word"][inside]]
        times = np.array([units["start"], units["end"]]) * aligner.frame_shift
        if self._units.hmms.topology.blank:
            speech = units["word"] != NO_WORD
            positions = units["word"][speech]
            joined = (np.diff(positions, append=NO_WORD) == 0) & (units["token"][speech] != aligner.filler)
            times[:, speech] = widened(*times[:, speech], joined, heard.cues)
        times = times.clip(0, heard.duration).round(3)
        words = self._words(written, np.bincount(owners, missed, len(written)) > 0, units, *times.tolist())
        return Alignment(list(words), heard.duration)

    def _words(
        self, written: list[Written], missed: np.ndarray, units: np.ndarray, starts: list[float], ends: list[float]
    ) -> Iterator[AlignedWord]:
        """A written word is `missed` if the path lacks any of the words that are said for it."""
        first, last, scores = (column.tolist() for column in word_spans(units, len(written)))
        is_speech, names = (units["word"] != NO_WORD).tolist(), [*self._units.tokens, ""]
        phones = []
        if self._pronouncing.has_phones:
            fits = unit_scores(units["misfit"].astype(float)).round(3).tolist()
            phones = list(map(Word, [names[token] for token in units["token"].tolist()], starts, ends, fits))
        position = row = 0
        for index in [*np.flatnonzero(~missed).tolist(), len(written)]:
            rows = range(row, first[index] if index < len(written) else len(units))
            speech = [(starts[row], ends[row]) for row in rows if is_speech[row]]
            if speech or position < index:
                yield from _between(written[position:index], speech, ends[row - 1] if row else 0.0)
            if index < len(written):
                position, row, own = index + 1, last[index], slice(first[index], last[index])
                word = _placed(written[index], starts[own.start], ends[row - 1], Status.SPOKEN, scores[index])
                yield word._replace(phones=phones[own]) if phones else word


def _placed(word: Written, start: float, end: float, status: Status, score: float = 0.0) -> AlignedWord:
    return AlignedWord(
        word.text, start, end, round(score, 3), status, word.sentence, word.before + word.text + word.after
    )


def _between(words: Sequence[Written], speech: list[tuple[float, float]], time: float) -> Iterator[AlignedWord]:
    """The words and the speech that lie between two spoken words, the first of which ends at `time`."""
    letters = np.cumsum([0, *(len(word.text) for word in words)])
    if speech and 0 < len(words) <= _MOST_UNSURE and speech[-1][1] - speech[0][0] <= _MOST_SECONDS * (letters[-1] + 1):
        edges = np.interp(letters, [0, letters[-1]], [speech[0][0], speech[-1][1]]).round(3).tolist()
        yield from (_placed(word, *edges[index : index + 2], Status.UNSURE) for index, word in enumerate(words))
        return
    yield from (_placed(word, time, time, Status.UNSPOKEN) for word in words)
    begins = 0
    for index, (_, end) in enumerate(speech, 1):
        if index == len(speech) or speech[index][0] - end > _LONGEST_PAUSE:
            yield AlignedWord(UNTRANSCRIBED, speech[begins][0], end, 0.0, Status.UNTRANSCRIBED)
            begins = index
