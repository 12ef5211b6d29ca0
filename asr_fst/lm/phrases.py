"""A list of phrases as a grammar."""

import math
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import Fst
from asr_fst.fst.symbols import SymbolTable
from asr_fst.lang.reserved import BOS, EOS, NOT_WORDS
from asr_fst.textio import read_fields

Cleaning = Callable[[list[str]], Iterable[str]]  # from the fields of a line to its words


class WordLabels:
    """Finds the words of a grammar in a table, where their case may differ."""

    def __init__(self, words: SymbolTable, note: str = "") -> None:
        usable = {word: label for word, label in words.ids.items() if word not in NOT_WORDS}
        self._ids, self._note = {word.casefold(): label for word, label in usable.items()} | usable, note

    def of(self, word: str, path: str | Path, line: int) -> int:
        if not (label := self._ids.get(word) or self._ids.get(word.casefold())):
            raise InputError(f"{word[:40]} is not in the lexicon{self._note}", path, line)
        return label


def read_phrases(path: str | Path, words: SymbolTable, clean: Cleaning = tuple) -> Fst:
    """Accepts exactly one line of the file, all being equally likely."""
    known = WordLabels(words, " (with no \\data\\ header, the file is read as phrases)")
    following: dict[tuple[int, int], int] = {}
    ends = set()
    for line, fields in read_fields(path):
        state, phrase = 0, list(clean(fields))
        for word in (word for word in phrase if word not in (BOS, EOS)):
            state = following.setdefault((state, known.of(word, path, line)), len(following) + 1)
        if phrase:  # A line of punctuation alone does not allow silence.
            ends.add(state)
    if not following:
        raise InputError("the file is empty", path)
    src, labels = np.array(list(following)).T
    final = np.full(len(following) + 1, np.inf)
    final[list(ends)] = math.log(len(ends))
    return Fst.from_arcs(src, list(following.values()), labels, labels, np.zeros(len(src)), final)
