"""Reads a text with a sentence a line as word ids."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import offsets_of
from asr_fst.lm.scan import BOS_ID, EOS_ID, Scanner
from asr_fst.textio import read_text, split_fields

if TYPE_CHECKING:
    from asr_fst.lang.cleaning import Cleaner

_BLOCK = 1 << 20


def read_sentences(
    path: str | Path,
    utterance_ids: bool = False,
    cleaner: "Cleaner | None" = None,
    held_out: Iterable[Sequence[str]] = (),
) -> tuple[np.ndarray, list[str]]:
    """The ids of `<s> word ... </s>` for each line with words, and the words that they stand for.

    Each sentence of `held_out` takes one line out that is equal to it when clean.
    """
    content = cleaner.in_context(read_text(path)) if cleaner else read_text(path)
    if unwanted := Counter(map(tuple, held_out)):
        content = _without(content, unwanted, utterance_ids, cleaner, path)
    scanner = Scanner(path, content)
    del content
    text, fields = scanner.sentences(utterance_ids), scanner.words()
    del scanner
    if not cleaner or all(cleaner.lm_words(field) == (field,) for field in fields):
        return text, fields
    cleaner.log_changes(dict(zip(fields[2:], np.bincount(text)[2:].tolist(), strict=True)), path)
    text, words = _replaced(text, [cleaner.lm_words(field) for field in fields])
    if not len(text):
        raise InputError("the text has no words", path)
    return text, words


def _without(
    content: str, unwanted: Counter[tuple[str, ...]], utterance_ids: bool, cleaner: "Cleaner | None", path: str | Path
) -> str:
    """Blanks those lines, so that the others keep their numbers."""
    lines, count = content.split("\n"), unwanted.total()
    for index, line in enumerate(lines):
        fields = split_fields(line)[utterance_ids:]
        if unwanted[words := tuple(chain.from_iterable(map(cleaner.words, fields)) if cleaner else fields)] and words:
            unwanted[words] -= 1
            lines[index] = ""
    logging.getLogger(__name__).info(
        "%s: left out %d of the %d held-out sentences", path, count - unwanted.total(), count
    )
    return "\n".join(lines)


def _replaced(text: np.ndarray, replacements: list[tuple[str, ...]]) -> tuple[np.ndarray, list[str]]:
    """The text with these words for each id, and without the sentences that this empties."""
    ids: dict[str, int] = {}
    flat = np.array([ids.setdefault(word, len(ids)) for words in replacements for word in words], np.int32)
    offsets, parts = offsets_of([len(words) for words in replacements]), []
    for first in range(0, len(text), _BLOCK):
        block = text[first : first + _BLOCK]
        sizes = offsets[block + 1] - offsets[block]
        ends = sizes.cumsum()
        parts.append(flat[np.repeat(offsets[block + 1] - ends, sizes) + np.arange(ends[-1])])
    text = np.concatenate(parts)
    empty = np.flatnonzero((text[:-1] == BOS_ID) & (text[1:] == EOS_ID))
    return np.delete(text, np.concatenate([empty, empty + 1])), list(ids)
