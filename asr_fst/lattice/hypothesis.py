"""What recognition gives: a search's words with their frames, and words with their times."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple


class Word(NamedTuple):
    """Times are seconds from the start of the recording."""

    word: str
    start: float
    end: float
    confidence: float | None = None


@dataclass(frozen=True)
class Transcript:
    """The words of some audio. It is false if there are none. `no_match` says that speech was rejected."""

    words: list[Word]
    no_match: bool = False

    @classmethod
    def joined(cls, parts: Iterable["Transcript"]) -> "Transcript":
        """It is no match if a part is, and no part has words."""
        parts = list(parts)
        words = [word for part in parts for word in part.words]
        return cls(words, not words and any(part.no_match for part in parts))

    @property
    def text(self) -> str:
        return " ".join(word.word for word in self.words)

    def __str__(self) -> str:
        return self.text

    def __bool__(self) -> bool:
        return bool(self.words)


@dataclass(frozen=True)
class Hypothesis:
    """Word `i` runs from frame `starts[i]` up to, not including, `ends[i]`."""

    words: Sequence[str]
    starts: Sequence[int]
    ends: Sequence[int]
    cost: float
    complete: bool = True  # False if no final state was reached; an unfinished word is then left out
    confidences: Sequence[float] | None = None  # lattice posteriors, if there was a lattice

    @property
    def text(self) -> str:
        return " ".join(self.words)

    def timed(self, frame_shift: float) -> list[Word]:
        """The words with their times in seconds."""
        rows = zip_longest(self.words, self.starts, self.ends, self.confidences or ())
        return [Word(word, start * frame_shift, end * frame_shift, share) for word, start, end, share in rows]
