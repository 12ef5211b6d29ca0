"""A text with its times: what `TextAligner` gives."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import groupby
from statistics import fmean
from typing import NamedTuple

from asr_fst.align.words import WORST_FIT
from asr_fst.lattice.hypothesis import Word

UNTRANSCRIBED = "<untranscribed>"


class Status(StrEnum):
    SPOKEN = "spoken"
    UNSURE = "unsure"  # There is speech in its place, which may be another word.
    UNSPOKEN = "unspoken"
    UNTRANSCRIBED = "untranscribed"  # speech that has no text


class AlignedWord(NamedTuple):
    """Times are in seconds; an unspoken word has no length. `written` has the spaces and lone signs around it too."""

    word: str
    start: float
    end: float
    score: float
    status: Status
    sentence: int = -1
    written: str = ""
    phones: Sequence[Word] = ()

    @property
    def is_timed(self) -> bool:
        """Whether it is a word of the text that has a place in the audio."""
        return self.status in (Status.SPOKEN, Status.UNSURE)


class Sentence(NamedTuple):
    """Its score is the mean of its words'."""

    text: str
    start: float
    end: float
    score: float
    words: list[AlignedWord]


@dataclass(frozen=True)
class Alignment:
    """The words of a text in order, and between them any speech that has no text."""

    words: list[AlignedWord]
    duration: float

    @classmethod
    def of_transcript(cls, words: Sequence[Word], duration: float) -> "Alignment":
        """What a model heard, as one sentence, with confidences for scores."""
        return cls([AlignedWord(*w[:3], w.confidence or 0, Status.SPOKEN, 0, f"{w.word} ") for w in words], duration)

    @property
    def sentences(self) -> list[Sentence]:
        sentences, own = [], (word for word in self.words if word.status != Status.UNTRANSCRIBED)
        for words in (list(group) for _, group in groupby(own, lambda word: word.sentence)):
            timed, score = [word for word in words if word.is_timed] or words, fmean(word.score for word in words)
            text = "".join(word.written for word in words).strip()
            sentences.append(Sentence(text, timed[0].start, timed[-1].end, round(score, 3), words))
        return sentences

    @property
    def fits(self) -> bool:
        """Whether this seems to be the text of this audio at all."""
        scores = [word.score for word in self.words if word.status != Status.UNTRANSCRIBED]
        return not scores or fmean(scores) >= WORST_FIT

    @property
    def tally(self) -> Counter[Status]:
        """The words of each status; of speech without text, the milliseconds."""
        tally = Counter[Status]()
        for word in self.words:
            tally[word.status] += round(1000 * (word.end - word.start)) if word.status == Status.UNTRANSCRIBED else 1
        return tally


def summary(tally: Counter[Status]) -> str:
    spoken, unsure, unspoken, untranscribed = (tally[status] for status in Status)
    counts = f"{spoken:,} words spoken, {unsure:,} unsure, {unspoken:,} unspoken"
    return f"{counts}; {untranscribed / 1000:,.0f} s of speech without text"
