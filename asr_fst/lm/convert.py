"""ARPA to G, through kaldilm."""

import os
import select
import shutil
import subprocess
import sys
import tempfile
import unicodedata
from dataclasses import replace
from pathlib import Path

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import Fst
from asr_fst.fst.openfst import read_openfst
from asr_fst.fst.symbols import SymbolTable
from asr_fst.lang.reserved import BACKOFF, BOS, EOS, EPS, NOT_WORDS, UNKNOWN_SPELLINGS, find_unknown, is_ordinary, some
from asr_fst.lm.arpa_writer import write_arpa
from asr_fst.lm.ngrams import NgramModel

# kaldilm ends its whole process on a fault, so it gets one of its own. After it has written G it would print it too,
# which takes longer than all else; so G goes through a pipe, and the process ends when that is closed.
_CHILD = """
import os, sys, kaldilm
os.chdir(sys.argv[1])
kaldilm.arpa2fst("lm.arpa", "G.pipe", disambig_symbol="#0", read_symbol_table="words.txt")
"""
_HUGE_PAGES = "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=67108864"  # for its millions of small allocations


def own_words(model: NgramModel) -> SymbolTable:
    """A table of all the model's words."""
    return SymbolTable([EPS, *(word for word in model.words if word not in NOT_WORDS)])


def backoff_label(words: SymbolTable) -> int:
    """The id of #0; one past the table's end if it has none."""
    return words.symbols.index(BACKOFF) if BACKOFF in words.symbols else len(words)


def match_words(names: list[str], words: SymbolTable, path: str | Path) -> tuple[np.ndarray, list[str]]:
    """The id in `words` of each of an LM's words, 0 where there is none; and notes on what does not match."""
    labels = np.array([0 if name in NOT_WORDS else words.ids.get(name, 0) for name in names], np.int32)
    notes = []
    theirs, ours = find_unknown(names), find_unknown(words.ids)
    if theirs and ours and not any(words.ids.get(name) for name in UNKNOWN_SPELLINGS if name in names):
        labels[names.index(theirs)] = words.ids[ours]
        notes.append(f"its unknown word {theirs} and the lexicon's {ours} are treated as one word")
    ordinary = [name for name in names if is_ordinary(name)]
    _match_accents(names, words, labels)
    missing = [names[index] for index in np.flatnonzero(labels == 0) if is_ordinary(names[index])]
    folded = {word.casefold(): word for word in words} if missing else {}
    recased = [name for name in missing if name.casefold() in folded]
    hint = f"; {len(recased):,} differ only in case ({recased[0]}, {folded[recased[0].casefold()]})" if recased else ""
    shared = len(ordinary) - len(missing)
    if not shared or (len(recased) > shared and 2 * len(recased) > len(folded) - len(NOT_WORDS)):
        amount = (
            f"only {shared:,} of its {len(ordinary):,} words are"
            if shared
            else f"none of its {len(ordinary):,} words is"
        )
        raise InputError(f"{amount} in the lexicon (missing: {some(missing) or 'none'}){hint}", path)
    if missing:
        notes.append(
            f"left out {len(missing):,} of its {len(ordinary):,} words that the lexicon lacks: {some(missing)}{hint}"
        )
    return labels, notes


def _match_accents(names: list[str], words: SymbolTable, labels: np.ndarray) -> None:
    """An accent may be part of its letter or a character of its own, and the word is the same."""
    if unmatched := [index for index in np.flatnonzero(labels == 0) if not names[index].isascii()]:
        unused = np.setdiff1d(np.arange(1, len(words)), labels).tolist()
        free = {unicodedata.normalize("NFC", words[label]): label for label in unused}
        labels[unmatched] = [free.pop(unicodedata.normalize("NFC", names[index]), 0) for index in unmatched]


def ngram_fst(model: NgramModel, words: SymbolTable, path: str | Path) -> tuple[Fst, list[str]]:
    """Kaldi's G, whose backoff arcs read #0 and write nothing; and notes for the user on the file at `path`."""
    labels, notes = match_words(model.words, words, path)
    marks = np.isin(np.arange(len(labels)), [model.words.index(BOS), model.words.index(EOS)])
    if not (keep := (labels > 0) | marks).all():
        model = model.restricted(keep)
    # kaldilm sees numbers for words, so no spelling can upset it.
    names = [
        word if mark else str(label) for word, label, mark in zip(model.words, labels.tolist(), marks, strict=True)
    ]
    symbols = {EPS: 0, BACKOFF: backoff_label(words), BOS: len(words) + 1, EOS: len(words) + 2}
    symbols |= {str(label): label for label in labels[labels > 0].tolist()}
    with tempfile.TemporaryDirectory(prefix="asr-fst-") as name:
        folder = Path(name)
        write_arpa(replace(model, words=names), folder / "lm.arpa")
        (folder / "words.txt").write_text("".join(f"{symbol} {label}\n" for symbol, label in symbols.items()))
        _run_kaldilm(folder, path)
        return read_openfst(folder / "G.fst"), [*model.notes, *notes]


def _run_kaldilm(folder: Path, path: str | Path) -> None:
    os.mkfifo(folder / "G.pipe")
    environment = {"GLIBC_TUNABLES": _HUGE_PAGES} | dict(os.environ)
    with (
        open(os.open(folder / "G.pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe,
        (folder / "log").open("w+", errors="replace") as log,
        subprocess.Popen(
            [sys.executable, "-c", _CHILD, folder], stdout=subprocess.PIPE, stderr=log, env=environment
        ) as child,
    ):
        assert child.stdout
        try:
            if pipe in select.select([pipe, child.stdout], [], [])[0]:  # Its output is ready only when it has died.
                os.set_blocking(pipe.fileno(), True)
                with (folder / "G.fst").open("wb") as file:
                    shutil.copyfileobj(pipe, file)
                return
        finally:
            child.kill()
        log.seek(0)
        cause = log.read().strip()[-300:] or "it was killed, perhaps for lack of memory"
        raise InputError(f"kaldilm could not convert the model (status {child.wait()}): {cause}", path)
