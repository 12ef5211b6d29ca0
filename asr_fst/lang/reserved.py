"""Symbols with a fixed meaning in word and token tables."""

import re
from collections.abc import Container

EPS, BOS, EOS, BACKOFF, UNKNOWN, BLANK = "<eps>", "<s>", "</s>", "#0", "<unk>", "<blk>"
NOT_WORDS = frozenset({EPS, BOS, EOS, BACKOFF})
UNKNOWN_SPELLINGS = (UNKNOWN, "<UNK>", "<Unk>", "[unk]", "[UNK]", "<oov>", "<OOV>")
DISAMBIGUATION = re.compile(r"#[0-9]+")


def find_unknown(words: Container[str]) -> str | None:
    """How `words` spell the unknown word, if they have one."""
    return next((word for word in UNKNOWN_SPELLINGS if word in words), None)


def is_ordinary(word: str) -> bool:
    """Whether a symbol of a word table is a word that someone can say."""
    return bool(word) and word not in NOT_WORDS and word not in UNKNOWN_SPELLINGS


def some(words: list[str]) -> str:
    """The first few words, for a message."""
    return ", ".join(word[:40] for word in words[:5]) + (", ..." if len(words) > 5 else "")
