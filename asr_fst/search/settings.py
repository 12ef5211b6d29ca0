"""The settings of a search."""

from dataclasses import dataclass

from asr_fst.errors import InputError
from asr_fst.lattice.weights import check_weights

BOOST = 4.0  # of each word of a hotword
# The C runtime has these too.
RESTART_COST = 0.5  # for the LM, of going on from a sentence's end to a new start
SILENCE_COST = 2.0  # for the LM, of no words at all
# Those of its recogniser come from these.
PAUSE = 0.6  # seconds without a word that end an utterance
MAX_MISFIT = 8.0  # beyond which speech does not match a grammar
LEAK = 5.0  # the misfit that each second is allowed


@dataclass(frozen=True)
class SearchSettings:
    """A path costs -log p(acoustics) + lm_weight * LM cost + transition_weight * transition cost +
    pronunciation and silence costs + word_penalty * words. Beams are in those units.
    """

    lm_weight: float = 1.0
    word_penalty: float = 0.0
    transition_weight: float = 1.0
    beam: float = 20.0
    min_active: int = 0
    max_active: int = 10_000
    lattices: bool = False
    lattice_beam: float = 8.0

    def __post_init__(self) -> None:
        check_weights(self.lm_weight, self.word_penalty)
        if not 0 <= self.transition_weight < 1e6:
            raise InputError(f"the transition weight is {self.transition_weight}; it must be from 0 to a million")
        if not (self.beam > 0 and self.lattice_beam >= 0):
            raise InputError(f"the beams are {self.beam} and {self.lattice_beam}; they must be positive")
        if not 0 <= self.min_active <= self.max_active < 2**31 or not self.max_active:
            raise InputError(f"cannot keep from {self.min_active} to {self.max_active} active states")
