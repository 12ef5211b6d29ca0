"""Counts the errors of many transcriptions of one set, as a sweep of weights needs."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

from asr_fst.errors import InputError
from asr_fst.lang.normalize import lang_beside, read_references
from asr_fst.scoring.errors import ErrorCounts, Transcripts, align, tally


def references_of(path: str | Path, names: Sequence[str], lang: Path | None = None) -> dict[str, list[str]]:
    """The transcripts of these utterances, cleaned by the rules of `lang`, or else of their recipe's lang dir."""
    references = read_references(path, lang or lang_beside(Path(path)))
    if missing := [name for name in names if name not in references]:
        raise InputError(f"it lacks {len(missing)} of the {len(names)} utterances, such as {missing[0]}", path)
    return {name: references[name] for name in names}


def error_counter(
    path: str | Path, names: Sequence[str], unit: str, lang: Path | None = None
) -> Callable[[Transcripts], tuple[int, int]]:
    """A function that gives the errors and the reference length. It aligns each distinct hypothesis once."""
    references = references_of(path, names, lang)

    @functools.cache
    def count(name: str, words: tuple[str, ...]) -> ErrorCounts:
        return tally([align(references[name], words, unit)])

    def total(transcripts: Transcripts) -> tuple[int, int]:
        counts = [count(name, tuple(words)) for name, words in transcripts.items()]
        return sum(each.errors for each in counts), sum(each.words for each in counts)

    return total
