"""Counts recognition errors."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import kaldialign

from asr_fst.errors import InputError

MAX_CELLS = 10**9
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


def align(reference: Sequence[str], hypothesis: Sequence[str], unit: str = "word") -> Alignment:
    """The cheapest alignment under sclite's costs: 4 for a substitution, 3 for an insertion or a deletion."""
    ref, hyp = split_units(reference, unit), split_units(hypothesis, unit)
    if ref == hyp:
        return list(zip(ref, hyp, strict=True))
    if len(ref) * len(hyp) > MAX_CELLS:
        sizes = f"{len(ref):,} by {len(hyp):,} {unit}s"
        raise InputError(f"an utterance of {sizes} is past the limit of {MAX_CELLS:,} pairs to align; split it")
    pairs: Alignment = kaldialign.align(ref, hyp, "", sclite_mode=True)
    return pairs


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
