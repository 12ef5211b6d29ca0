"""Rewrites ordinary prose in the alphabet of a model."""

import functools
import re
import unicodedata
from collections.abc import Iterable
from itertools import chain, filterfalse
from pathlib import Path

from asr_fst.fst.symbols import SymbolTable
from asr_fst.lang.reserved import BOS, EOS, UNKNOWN, UNKNOWN_SPELLINGS
from asr_fst.lang.spelling import is_bracketed, token_text
from asr_fst.textio import read_lines, read_transcripts

ALPHABET_FILE = "model_tokens.txt"  # in the lang dir of a pretrained model
_SENTENCE_END = re.compile(r"(?<=[^\W\d]{3}[.!?])(?<!Mrs\.)\s+|(?<=[。！？])")


class Normalizer:
    """Takes the tokens' case, and drops the punctuation and accents that they lack."""

    def __init__(self, tokens: SymbolTable) -> None:
        self.alphabet = set("".join(map(token_text, tokens.symbols[1:])))
        self.words = functools.cache(self._words)
        self._letter = functools.cache(self._convert)

    def _convert(self, letter: str) -> str:
        bare = "".join(c for c in unicodedata.normalize("NFKD", letter) if not unicodedata.combining(c))
        for form in (letter, "'" if letter in "\u2019\u02bc" else bare):
            for cased in (form, form.upper(), form.lower()):
                if self.alphabet.issuperset(cased):
                    return cased
        category = unicodedata.category(letter)
        return "" if category == "Cf" else " " if category[0] in "PZSC" else letter

    def _words(self, field: str) -> tuple[str, ...]:
        """The words in one field of a text. Those that still cannot be written, such as numbers, are unknown."""
        if field in (BOS, EOS, *UNKNOWN_SPELLINGS):
            return () if field in (BOS, EOS) else (UNKNOWN,)
        parts = "".join(map(self._letter, unicodedata.normalize("NFC", field))).split()
        quoted = len(parts) > 0 and field[0] in "\u2018'" and field.rstrip(".,;:!?")[-1:] in "\u2019'"
        parts = [part.strip("'") if quoted else part for part in parts if any(map(str.isalnum, part))]
        return tuple(part if self.alphabet.issuperset(part) else UNKNOWN for part in parts)

    def sentence(self, text: str) -> str:
        return " ".join([word for field in text.split() for word in self.words(field)])

    def reference(self, fields: Iterable[str]) -> list[str]:
        """The words of a transcript to score against. Tags go, and a word that cannot be written stays as it is."""
        spoken = (field for field in fields if not is_bracketed(field))
        return [field if word == UNKNOWN else word for field in spoken for word in self.words(field)]


def normalize_texts(texts: Iterable[Path], tokens: SymbolTable, target: Path, transcripts: Iterable[Path] = ()) -> None:
    """Writes plain texts, and Kaldi text files without their ids, with a sentence a line."""
    normalizer = Normalizer(tokens)
    plain = (line for path in texts for _, line in read_lines(path))
    spoken = (
        " ".join(filterfalse(is_bracketed, words)) for path in transcripts for words in read_transcripts(path).values()
    )
    with target.open("w", encoding="utf-8") as file:
        for line in chain(plain, spoken):
            parts = _SENTENCE_END.split(line) if any(mark in line for mark in ".!?。！？") else [line]
            file.writelines(f"{sentence}\n" for part in parts if (sentence := normalizer.sentence(part)))


def read_references(path: str | Path, lang_dir: Path | None = None) -> dict[str, list[str]]:
    """A Kaldi text file; in the model's alphabet, if the lang dir was made for a pretrained model."""
    transcripts = read_transcripts(path)
    if not (lang_dir and (lang_dir / ALPHABET_FILE).exists()):
        return transcripts
    normalizer = Normalizer(SymbolTable.read(lang_dir / ALPHABET_FILE))
    return {name: normalizer.reference(words) for name, words in transcripts.items()}
