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


def read_phrases(path: str | Path, words: SymbolTable, clean: Cleaning = tuple) -> Fst:
    """Accepts exactly one line of the file, all being equally likely. A word's case may differ from the table's."""
    usable = {word: label for word, label in words.ids.items() if word not in NOT_WORDS}
    ids = {word.casefold(): label for word, label in usable.items()} | usable
    following: dict[tuple[int, int], int] = {}
    ends = set()
    for line, fields in read_fields(path):
        state, phrase = 0, list(clean(fields))
        for word in (word for word in phrase if word not in (BOS, EOS)):
            if not (label := ids.get(word) or ids.get(word.casefold())):
                cause = f"{word[:40]} is not in the lexicon (with no \\data\\ header, the file is read as phrases)"
                raise InputError(cause, path, line)
            state = following.setdefault((state, label), len(following) + 1)
        if phrase:  # A line of punctuation alone does not allow silence.
            ends.add(state)
    if not following:
        raise InputError("the file is empty", path)
    src, labels = np.array(list(following)).T
    final = np.full(len(following) + 1, np.inf)
    final[list(ends)] = math.log(len(ends))
    return Fst.from_arcs(src, list(following.values()), labels, labels, np.zeros(len(src)), final)
