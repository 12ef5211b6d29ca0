"""What a search gives for one utterance."""

from collections.abc import Sequence
from dataclasses import dataclass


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
