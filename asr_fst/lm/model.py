"""Loads a language model of any kind as one acceptor."""

import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import EPSILON, Fst
from asr_fst.fst.openfst import MAGIC, read_openfst
from asr_fst.fst.symbols import SymbolTable
from asr_fst.io.cache import cached
from asr_fst.io.fingerprints import Fingerprints
from asr_fst.io.store import load_arrays, save_arrays
from asr_fst.jit import cache_dir
from asr_fst.lang.reserved import BACKOFF, BOS, EOS, EPS, find_unknown
from asr_fst.lm.acceptor import backoff_acceptor, deterministic_grammar, without_sentence_marks
from asr_fst.lm.convert import backoff_label, match_words, ngram_fst, own_words
from asr_fst.lm.g_file import check_words, words_digest
from asr_fst.lm.phrases import Cleaning, read_phrases
from asr_fst.lm.trie import MappedNgrams, write_trie
from asr_fst.textio import opened

VERSION = 1
_HEAD_BYTES = 1 << 20
_ARPA_LINE = re.compile(rb"\\data\\\s|\\1-grams:")
_ARC_LINE = re.compile(rb"^[ \t]*[0-9]+[ \t]+[0-9]+[ \t]+\S", re.MULTILINE)
_JSGF_LINE = re.compile(rb"^[ \t]*(#JSGF\b|public\s+<[^<>\s]+>\s*=)", re.MULTILINE | re.IGNORECASE)
_WORDY_LINE = re.compile(rb"^[ \t]*[^0-9\s]", re.MULTILINE)


@dataclass(frozen=True, eq=False, repr=False)
class LanguageModel:
    """`fst` is a deterministic acceptor sorted by label. Label 0 is the backoff arc, and </s> the final cost.

    `unknown` is the label of the unknown word, or 0 if the model has none.
    """

    fst: Fst
    words: SymbolTable
    unknown: int


def load_lm(path: str | Path, words: SymbolTable | None = None, clean: Cleaning = tuple) -> LanguageModel:
    """Reads an ARPA file, an OpenFst G (binary or text), JSGF or a list of phrases, with labels from `words`.

    Without `words`, an ARPA model keeps its whole vocabulary. `clean` is for JSGF and phrases.
    """
    kind = lm_kind(path)
    if kind == "arpa":
        fst, words = _load_arpa(path, words)
    elif words is None:
        raise InputError("this is not an ARPA file, and any other LM needs a lang dir's words", path)
    elif kind == "phrases":
        fst = backoff_acceptor(read_phrases(path, words, clean), EPSILON)[0]
    elif kind == "jsgf":
        from asr_fst.lm.jsgf import read_jsgf

        fst = _with_sentences(deterministic_grammar(read_jsgf(path, words, clean), path), path)
    else:
        fst = _load_fst(path, words, kind == "binary")
    name = find_unknown(words.symbols)
    unknown = words.symbols.index(name) if name else 0
    return LanguageModel(fst, words, unknown if (fst.ilabel == unknown).any() else 0)


def lm_kind(path: str | Path) -> str:
    """One of "arpa", "binary" and "grammar" (OpenFst's two forms), "jsgf" and "phrases"."""
    if Path(path).is_fifo():
        raise InputError("an LM is read more than once, so it cannot be a pipe; a gzipped file is fine", path)
    with opened(path) as stream:
        head = stream.read(_HEAD_BYTES)
    if head.startswith(MAGIC):
        return "binary"
    if head.startswith(b"mmap lm http://kheafield"):
        raise InputError("this is a binary KenLM model; give the ARPA file that it was built from", path)
    if _ARPA_LINE.search(head) or ".arpa" in Path(path).suffixes:
        return "arpa"
    head = head.removeprefix(b"\xef\xbb\xbf").replace(b"\r", b"\n")
    if _JSGF_LINE.search(head) or {".jsgf", ".gram"} & set(Path(path).suffixes):
        return "jsgf"
    return "grammar" if len(_ARC_LINE.findall(head)) > len(_WORDY_LINE.findall(head)) else "phrases"


def is_grammar(path: str | Path | None, g: Fst) -> bool:
    """Whether this LM lists what may be said. An n-gram backs off instead, unless it is a mere loop of words."""
    kind = path and lm_kind(path)
    return bool(path and kind != "arpa" and g.ilabel.all() and (kind != "binary" or g.num_states > 2))


def log_notes(path: str | Path, notes: Iterable[str]) -> None:
    for note in notes:
        logging.getLogger(__name__).warning("%s: %s", path, note)


def load_for_scoring(path: str | Path, words: SymbolTable | None = None) -> LanguageModel | MappedNgrams:
    """`words` gives the labels of an LM that is no ARPA file."""
    return map_ngrams(path) if lm_kind(path) == "arpa" else load_lm(path, words)


def map_ngrams(path: str | Path) -> MappedNgrams:
    """An ARPA model with no G. It is converted once, and later memory-mapped from the cache."""

    def convert() -> None:
        from asr_fst.lm.arpa import read_arpa

        write_trie(read_arpa(path), file)

    model = cached(file := _cache_file(path, "trie"), MappedNgrams.load, convert)
    log_notes(path, model.notes)
    return model


def _cache_file(path: str | Path, form: str) -> Path:
    hashes = Fingerprints(cache_dir() / "lm" / "fingerprints.json")
    name = f"{hashes.of(Path(path))}-{form}.bin"
    hashes.save()
    return cache_dir() / "lm" / name


def _load_arpa(path: str | Path, words: SymbolTable | None) -> tuple[Fst, SymbolTable]:
    """Converts the model once; later it is memory-mapped from the cache."""
    file = _cache_file(path, words_digest(words)[:16] if words else "all")
    try:
        meta, arrays = load_arrays(file, "lm", VERSION)
        words = words or SymbolTable.from_array(arrays["words"])
        fst, notes = Fst.from_arrays(arrays, "g").validated(file, len(words), len(words)), meta["notes"]
    except (FileNotFoundError, InputError, KeyError):
        from asr_fst.lm.arpa import read_arpa

        model = read_arpa(path)
        words = words or own_words(model)
        fst, notes = ngram_fst(model, words, path)
        fst = backoff_acceptor(fst, backoff_label(words))[0]
        save_arrays(file, "lm", VERSION, {"notes": notes}, fst.to_arrays("g") | {"words": words.to_array()})
    log_notes(path, notes)
    return fst, words


def _load_fst(path: str | Path, words: SymbolTable, binary: bool) -> Fst:
    """Epsilons are backoff arcs in a binary file, or beside #0, if they can be. Otherwise they are removed."""
    check_words(path, words)
    table = words if BACKOFF in words.symbols else SymbolTable([*words, BACKOFF])
    fst, backoff = read_openfst(path, table, table), backoff_label(table)
    if fst.osymbols is not None and fst.osymbols != table:
        fst = _relabelled(fst, fst.osymbols, table, path)
    labels = np.ascontiguousarray(fst.olabel)
    if (highest := labels.max(initial=0)) >= len(table):
        raise InputError(f"label {highest} is not in words.txt, so this G was made for another lang dir", path)
    ngram = binary or backoff in fst.ilabel
    bos, eos = (table.symbols.index(mark) if mark in table.symbols else -1 for mark in (BOS, EOS))
    if bos in labels or eos in labels:
        fst = without_sentence_marks(fst, bos, eos)
    fst, usable = backoff_acceptor(fst, backoff)
    if not (usable and ngram):
        fst = deterministic_grammar(fst, path)
    return _with_sentences(fst, path)


def _with_sentences(fst: Fst, path: str | Path) -> Fst:
    if not np.isfinite(fst.final).any():
        raise InputError("no final state can be reached, so the grammar accepts no sentence", path)
    return fst


def _relabelled(fst: Fst, own: SymbolTable, words: SymbolTable, path: str | Path) -> Fst:
    """A G that holds its own table, with the labels of `words`; arcs of other words are dropped."""
    fst.validated(path, olabels=len(own))
    labels, notes = match_words(list(own), words, path)
    log_notes(path, notes)
    marks = np.array([not index or name in (EPS, BACKOFF, BOS, EOS) for index, name in enumerate(own)])
    for mark in (BOS, EOS):
        if mark in own:
            labels[own.ids[mark]] = words.ids.get(mark, EPSILON)
    kept = ((labels > 0) | marks)[fst.olabel]
    new = labels[fst.olabel[kept]]
    return Fst.from_arcs(fst.src[kept], fst.dst[kept], new, new, fst.cost[kept], fst.final)
