"""Counts recognition errors."""

import functools
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from asr_fst.errors import InputError

MAX_CELLS = 4 * 10**9
_PAIR, _INSERT, _DELETE = range(3)
Transcripts = Mapping[str, Sequence[str]]
Alignment = list[tuple[str, str]]  # (reference, hypothesis); "" stands for the absent side


@dataclass(frozen=True)
class ErrorCounts:
    """`words` is the length of the reference, in the units that were scored."""

    words: int = 0
    substitutions: int = 0
    deletions: int = 0
    insertions: int = 0
    sentences: int = 0
    wrong_sentences: int = 0

    @property
    def errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions

    @property
    def rate(self) -> float:
        """In percent."""
        return 100 * self.errors / max(self.words, 1)

    @property
    def sentence_rate(self) -> float:
        return 100 * self.wrong_sentences / max(self.sentences, 1)


def split_units(words: Sequence[str], unit: str) -> list[str]:
    """The words, or their characters without spaces of any kind, in Unicode's composed form."""
    composed = [unicodedata.normalize("NFC", word) for word in words]
    return composed if unit == "word" else [char for word in composed for char in word if not char.isspace()]


def _moves(ref: Sequence[str], hyp: Sequence[str]) -> np.ndarray:
    """The last move of the best alignment of each pair of prefixes. Ties go as in sclite, which sways the counts."""
    if len(ref) * len(hyp) > MAX_CELLS:
        raise InputError(f"{len(ref):,} by {len(hyp):,} units is past the limit of {MAX_CELLS:,} pairs to align")
    ids = {unit: index for index, unit in enumerate(hyp)}
    heard = np.array([ids[unit] for unit in hyp], np.int32)
    moves = np.full((len(ref) + 1, len(hyp) + 1), _DELETE, np.uint8)
    moves[0] = _INSERT
    above = np.zeros(len(hyp) + 1, np.int32)  # Costs leave out 3 for each column, which makes insertions free.
    for index, unit in enumerate(ref, 1):
        paired = above[:-1] + np.where(heard == ids.get(unit, -1), -3, 1)
        row = above + 3
        np.minimum(row[1:], paired, out=row[1:], casting="unsafe")
        above = np.minimum.accumulate(row)
        moves[index, 1:][above[1:] == above[:-1]] = _INSERT
        moves[index, 1:][above[1:] == paired] = _PAIR
    return moves


@functools.lru_cache(1 << 14)  # A sweep of weights meets the same transcripts again and again.
def _align(ref: tuple[str, ...], hyp: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
    moves, i, j, pairs = _moves(ref, hyp), len(ref), len(hyp), []
    while i or j:
        move = int(moves[i, j])
        i, j = i - (move != _INSERT), j - (move != _DELETE)
        pairs.append(("" if move == _INSERT else ref[i], "" if move == _DELETE else hyp[j]))
    return tuple(pairs[::-1])


def align(reference: Sequence[str], hypothesis: Sequence[str], unit: str = "word") -> Alignment:
    """The cheapest alignment under sclite's costs: 4 for a substitution, 3 for an insertion or a deletion."""
    ref, hyp = split_units(reference, unit), split_units(hypothesis, unit)
    return list(zip(ref, hyp, strict=True) if ref == hyp else _align(tuple(ref), tuple(hyp)))


def align_all(refs: Transcripts, hyps: Transcripts, unit: str = "word") -> dict[str, Alignment]:
    """An alignment for each reference. A missing hypothesis counts as empty."""
    return {name: align(words, hyps.get(name, ()), unit) for name, words in refs.items()}


def tally(alignments: Iterable[Alignment]) -> ErrorCounts:
    words = substitutions = deletions = insertions = sentences = wrong = 0
    for pairs in alignments:
        errors = [(ref, hyp) for ref, hyp in pairs if ref != hyp]
        words += sum(1 for ref, _ in pairs if ref)
        substitutions += sum(1 for ref, hyp in errors if ref and hyp)
        deletions += sum(1 for _, hyp in errors if not hyp)
        insertions += sum(1 for ref, _ in errors if not ref)
        sentences += 1
        wrong += bool(errors)
    return ErrorCounts(words, substitutions, deletions, insertions, sentences, wrong)


def count_errors(refs: Transcripts, hyps: Transcripts, unit: str = "word") -> ErrorCounts:
    """The errors of `hyps` against `refs`, by "word" or "char"."""
    return tally(align_all(refs, hyps, unit).values())
