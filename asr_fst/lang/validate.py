"""Finds what is inconsistent in a lang dir that loads."""

from pathlib import Path

import numpy as np

from asr_fst.fst.k2_files import read_k2
from asr_fst.fst.symbols import SymbolTable
from asr_fst.lang.lang import Lang
from asr_fst.lang.reserved import is_ordinary, some


def find_faults(lang: Lang, folder: Path) -> list[str]:
    """A line for each fault, naming its file."""
    faults = []
    if words := lang.unpronounced():
        faults.append(f"{folder / 'words.txt'}: {len(words):,} word(s) have no pronunciation: {some(words)}")
    listed = SymbolTable.read(folder / "words.txt")
    if words := [word for word in lang.words if is_ordinary(word) and word not in listed]:
        faults.append(f"{folder / 'lexicon.txt'}: {len(words):,} word(s) are not in words.txt: {some(words)}")
    for path in (folder / "L.pt", folder / "L_disambig.pt"):
        if path.exists() and not _matches(lang, path):
            faults.append(f"{path}: it was not made from this lexicon and these tables; run prepare-lang again")
    return faults


def _matches(lang: Lang, path: Path) -> bool:
    """Whether a walk from each word's arc, along L's chains of arcs, gives exactly the lexicon."""
    fst = read_k2(path)
    if fst.ilabel.max(initial=0) >= len(lang.tokens) or fst.olabel.max(initial=0) >= len(lang.words):
        return False
    offsets, labels, words, dst = (values.tolist() for values in (fst.offsets, fst.ilabel, fst.olabel, fst.dst))
    between = (np.bincount(fst.dst, minlength=fst.num_states) != 1) | np.isfinite(fst.final)
    between[fst.dst[fst.ilabel == 0]] = between[:1] = True
    found = set()
    for arc in np.flatnonzero(fst.olabel).tolist():
        word, tokens, state = words[arc], [labels[arc]], dst[arc]
        while not between[state] and offsets[state] < offsets[state + 1] and len(tokens) <= fst.num_states:
            tokens.append(labels[offsets[state]])
            state = dst[offsets[state]]
        if real := tuple(token for token in tokens if token < lang.num_tokens):
            found.add((word, real))
    starts, flat = lang.prons.offsets.tolist(), lang.prons.tokens.tolist()
    return found == {(word, tuple(flat[starts[p] : starts[p + 1]])) for p, word in enumerate(lang.prons.word.tolist())}
