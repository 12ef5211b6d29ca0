"""Reads files of text as the words of a lang dir."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from asr_fst.fst.symbols import SymbolTable
from asr_fst.lang.reserved import BOS, EOS, is_ordinary
from asr_fst.lang.rules import RULES_FILE, Rules
from asr_fst.lang.trn import read_utterances
from asr_fst.lang.vocabulary import count_fields, read_texts
from asr_fst.textio import split_fields

if TYPE_CHECKING:
    from asr_fst.lang.cleaning import Cleaner

ALPHABET_FILE = "model_tokens.txt"  # in the lang dir of a pretrained model
_SAMPLE = 1 << 18  # characters, which show how a text is written
_SENTENCE_END = re.compile(r"(?<=[^\W\d]{3}[.!?])(?<!Mrs\.)\s+|(?<=[。！？।])")


def load_cleaner(lang_dir: Path | None) -> "Cleaner | None":
    """None if the lang dir takes text as it is written. Without rules, a pretrained model's still has its alphabet."""
    if lang_dir and (lang_dir / RULES_FILE).exists():
        from asr_fst.lang.lang import Lang

        return Lang.load(lang_dir).cleaner
    if lang_dir and (lang_dir / ALPHABET_FILE).exists():
        return cleaner_for_model(SymbolTable.read(lang_dir / ALPHABET_FILE))
    return None


def lang_beside(reference: Path) -> Path | None:
    """For a recipe's `data/SET` or `data/SET/text`, its `data/lang`, if that has rules."""
    folder = reference.absolute().parent if reference.name == "text" else reference.absolute()
    return folder.parent / "lang" if folder.is_dir() and (folder.parent / "lang" / RULES_FILE).exists() else None


def cleaner_for_model(
    tokens: SymbolTable, texts: Iterable[Path] = (), transcripts: Iterable[Path] = (), language: str = ""
) -> "Cleaner":
    """Cleans such texts into the alphabet of a pretrained model."""
    from asr_fst.lang.cleaning import Cleaner
    from asr_fst.lang.style import choose_rules

    counts = [count_fields(text[:_SAMPLE]) for _, text in read_texts(texts, transcripts)]
    return Cleaner(choose_rules(counts, language, tokens=tokens, pretrained=True))


def write_sentences(
    texts: Iterable[Path], transcripts: Iterable[Path], cleaner: "Cleaner | None", target: Path
) -> None:
    """Writes plain texts, and Kaldi text files without their ids, with a sentence a line."""
    with target.open("w", encoding="utf-8") as file:
        for _, text in read_texts(texts, transcripts):
            if not cleaner:
                file.write(text + "\n")
                continue
            for line in cleaner.in_context(text).split("\n"):
                for part in _SENTENCE_END.split(line) if any(mark in line for mark in ".!?。！？।") else [line]:
                    words = chain.from_iterable(map(cleaner.lm_words, split_fields(part)))
                    if sentence := " ".join([word for word in words if word not in (BOS, EOS)]):
                        file.write(sentence + "\n")


def normalize_texts(
    texts: Sequence[Path], tokens: SymbolTable, target: Path, transcripts: Sequence[Path] = ()
) -> Rules:
    """Writes their sentences in a pretrained model's alphabet, and returns the rules for that."""
    cleaner = cleaner_for_model(tokens, texts, transcripts)
    write_sentences(texts, transcripts, cleaner, target)
    return cleaner.rules


def clean_transcripts(transcripts: dict[str, list[str]], cleaner: "Cleaner | None") -> dict[str, list[str]]:
    """The words to score. A pretrained model writes no tags, so there they do not count."""
    if not cleaner:
        return transcripts
    counted = is_ordinary if cleaner.rules.alphabet else bool
    return {name: list(filter(counted, cleaner.sentence(words))) for name, words in transcripts.items()}


def read_references(path: str | Path, lang_dir: Path | None = None) -> dict[str, list[str]]:
    """A Kaldi text file or a trn file, cleaned by the lang dir's rules."""
    return clean_transcripts(read_utterances(path), load_cleaner(lang_dir))
