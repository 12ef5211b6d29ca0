"""Symbols with a fixed meaning in word and token tables, and messages about words."""

import logging
import re
from collections.abc import Container, Iterable
from pathlib import Path

EPS, BOS, EOS, BACKOFF, UNKNOWN, BLANK = "<eps>", "<s>", "</s>", "#0", "<unk>", "<blk>"
NOT_WORDS = frozenset({EPS, BOS, EOS, BACKOFF})
UNKNOWN_SPELLINGS = (UNKNOWN, "<UNK>", "<Unk>", "[unk]", "[UNK]", "<oov>", "<OOV>")
DISAMBIGUATION = re.compile(r"#[0-9]+")
MAX_WORD = 1000  # bytes


def find_unknown(words: Container[str]) -> str | None:
    """How `words` spell the unknown word, if they have one."""
    return next((word for word in UNKNOWN_SPELLINGS if word in words), None)


def is_ordinary(word: str) -> bool:
    """Whether a symbol of a word table is a word that someone can say."""
    return bool(word) and word not in NOT_WORDS and word not in UNKNOWN_SPELLINGS


def some(words: list[str]) -> str:
    """The first few words, for a message."""
    return ", ".join(word[:40] for word in words[:5]) + (", ..." if len(words) > 5 else "")


def warn_of_odd_spaces(symbols: Iterable[str], path: str | Path) -> None:
    """A no-break space looks like a separator, and is none."""
    if odd := sorted(repr(symbol) for symbol in symbols if not symbol.isascii() and len(symbol.split()) > 1):
        message = "%s: only ASCII spaces and tabs separate fields, so each of these is one symbol: %s"
        logging.getLogger(__name__).warning(message, path, some(odd))
