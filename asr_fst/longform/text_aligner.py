"""`TextAligner`: from audio and its text, as people write it, to the time of each word."""

import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from asr_fst.align.aligner import NO_WORD, Aligner
from asr_fst.align.boundaries import FILLING, MARKING, sound_cues, widened
from asr_fst.align.words import unit_scores
from asr_fst.errors import InputError
from asr_fst.features.segments import Splitter, fitted, is_steady_noise
from asr_fst.hmm.hmms import Hmms
from asr_fst.hmm.topology import TOPOLOGIES
from asr_fst.hmm.units import Units
from asr_fst.lang.spelling import token_text
from asr_fst.lattice.hypothesis import Word
from asr_fst.longform.alignment import Alignment
from asr_fst.longform.placing import placed_words
from asr_fst.longform.pronouncing import by_lexicon, by_spelling, find_lang
from asr_fst.longform.prose import written_words
from asr_fst.recognize.acoustic import AcousticModel, load_acoustic_model
from asr_fst.recognize.options import StrPath
from asr_fst.recognize.samples import audio_blocks
from asr_fst.search.free_loop import unit_cost_for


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
        speech, habits = units["word"] != NO_WORD, FILLING if aligner.hmms.topology.min_frames > 1 else MARKING
        joined = (np.diff(units["word"][speech], append=NO_WORD) == 0) & (units["token"][speech] != aligner.filler)
        times[:, speech] = widened(times[:, speech], joined, heard.cues, habits)
        times = times.clip(0, heard.duration).round(3)
        is_missed = np.bincount(owners, missed, len(written)) > 0
        words = placed_words(written, is_missed, units, times, self._phones(units, times), heard.cues)
        return Alignment(list(words), heard.duration)

    def _phones(self, units: np.ndarray, times: np.ndarray) -> list[Word]:
        if not self._pronouncing.has_phones:
            return []
        names, scores = [*self._units.tokens, ""], unit_scores(units["misfit"].astype(float)).round(3)
        return list(map(Word, [names[token] for token in units["token"].tolist()], *times.tolist(), scores.tolist()))
