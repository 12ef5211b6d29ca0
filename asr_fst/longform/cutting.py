"""Cuts a recording's words into utterances at pauses, and keeps those that are sure."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

from asr_fst.errors import InputError
from asr_fst.lattice.hypothesis import Word
from asr_fst.longform.alignment import AlignedWord, Alignment, Status
from asr_fst.recognize.subtitles import break_up, joined

_PAUSE, _LONG_PAUSE = 0.15, 2.0  # seconds: the least at which to cut, and the most within an utterance
_MARGIN = 0.25  # of the pause that is kept at each end
_CAUSES = {
    Status.UNTRANSCRIBED: "speech without text",
    Status.UNSURE: "a word that does not fit",
    Status.UNSPOKEN: "a word that was not spoken",
}


class Cut(NamedTuple):
    """A stretch of a recording. `cause` says why it is dropped, if it is."""

    start: float
    end: float
    text: str
    cause: str = ""


@dataclass(frozen=True)
class Cutter:
    """Utterances last from `shortest` to `longest` seconds, and each of their words has `min_score` or more."""

    shortest: float
    longest: float
    min_score: float

    def __post_init__(self) -> None:
        if not self.shortest < self.longest:
            raise InputError("--shortest must be less than --longest")

    def cuts(self, alignment: Alignment) -> list[Cut]:
        phrases = [self._judged(words) for words in _phrases(alignment.words)]
        spoken = [phrase for phrase in phrases if phrase.start < phrase.end]
        cuts = [phrase for phrase in phrases if phrase.start == phrase.end]
        merged: list[Cut] = []
        for cause, run in groupby(spoken, lambda phrase: phrase.cause):
            parts = [Word(phrase.text, phrase.start, phrase.end) for phrase in run]
            for part in [[part] for part in parts] if cause else break_up(parts, self._fits):
                merged.append(Cut(part[0].start, part[-1].end, joined(part), cause))
        middles = [0.0, *((a.end + b.start) / 2 for a, b in pairwise(merged)), alignment.duration]
        for cut, (low, high) in zip(merged, pairwise(middles), strict=False):
            start, end = round(max(cut.start - _MARGIN, low), 3), round(min(cut.end + _MARGIN, high), 3)
            length = (
                "being too short"
                if end - start < self.shortest
                else "having no pause"
                if end - start > self.longest
                else ""
            )
            cuts.append(Cut(start, end, cut.text, cut.cause or length))
        return sorted(cuts)

    def _fits(self, phrases: Sequence[Word]) -> bool:
        is_short = phrases[-1].end - phrases[0].start + 2 * _MARGIN <= self.longest
        return is_short and all(b.start - a.end <= _LONG_PAUSE for a, b in pairwise(phrases))

    def _judged(self, words: list[AlignedWord]) -> Cut:
        statuses, is_sure = {word.status for word in words}, all(word.score >= self.min_score for word in words)
        cause = next((text for status, text in _CAUSES.items() if status in statuses), "" if is_sure else "a low score")
        return Cut(words[0].start, words[-1].end, "".join(word.written for word in words), cause)


def _phrases(words: list[AlignedWord]) -> list[list[AlignedWord]]:
    """The words between pauses. A sentence's end needs only a trace of one, and a passage that was not read none."""
    phrases = [words[:1]] if words else []
    for before, word in pairwise(words):
        is_new = word.sentence != before.sentence and min(word.sentence, before.sentence) >= 0
        is_skipped = Status.UNSPOKEN in (word.status, before.status)
        if word.start - before.end >= _PAUSE or (is_new and (word.start > before.end or is_skipped)):
            phrases.append([])
        phrases[-1].append(word)
    return phrases


def describe_cuts(cuts: Sequence[Cut]) -> list[str]:
    """A line for what is kept, and one for each cause of dropping."""
    counts, lines = Counter(cut.cause for cut in cuts), []
    for cause in ["", *(cause for cause, _ in counts.most_common() if cause)]:
        own = [cut for cut in cuts if cut.cause == cause]
        seconds, words = sum(cut.end - cut.start for cut in own), sum(len(cut.text.split()) for cut in own)
        what = f"dropped for {cause}: {len(own):,} piece(s)" if cause else f"kept {len(own):,} utterance(s)"
        lines.append(f"{what}, {seconds / 60:,.1f} minutes, {words:,} word(s)")
    return lines
