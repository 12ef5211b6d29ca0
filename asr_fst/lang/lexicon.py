"""Reads and writes lexicons: Kaldi's, Sphinx's, cmudict, the Montreal Forced Aligner's and ipa-dict."""

import logging
import re
import unicodedata
from collections.abc import Container, Iterable
from itertools import dropwhile, takewhile
from pathlib import Path
from typing import NamedTuple

from asr_fst.errors import InputError
from asr_fst.lang.reserved import DISAMBIGUATION, MAX_WORD, NOT_WORDS, is_ordinary, some, warn_of_odd_spaces
from asr_fst.textio import read_lines, split_fields

MAX_PRONUNCIATION = 1000  # tokens

_NUMBER = re.compile(r"[-+\u2212]?(\d+([.,\uff0e]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_NO_VALUE = frozenset({"NaN", "inf", "-inf", "Infinity", "n/a", "N/A", "None", "NULL"})
_SPREADSHEET = re.compile(r'[^\s,;]+[,;]\S.*|"[^"]+"[\t,;].*')
_VARIANT = re.compile(r"(.+?)(?:\([0-9]+\))+")
_COMMENT = re.compile(r"#(?![#0-9]).*|//.*|;;;.*")
_SLASHED = re.compile(r"/[^/]+/(?:[ \t]*,[ \t]*/[^/]+/)*")
_PROSODY = "ˈˌ. \t"
_TIES = "\u0361\u035c"


class Entry(NamedTuple):
    """One pronunciation of a word."""

    word: str
    tokens: tuple[str, ...]
    probability: float = 1.0
    line: int = 0


def read_lexicon(path: str | Path, tokens: Container[str] | None = None, case: str | None = None) -> list[Entry]:
    """The distinct pronunciations of a lexicon, in the file's order.

    `tokens`, where they are known, settle whether a field such as `1` or `#` is a token. `case` turns the words
    to "upper" or "lower" case.
    """
    lines = list(read_lines(path))
    rows = [(number, split_fields(line)) for number, line in lines]
    if lines and all(_SPREADSHEET.fullmatch(line) for _, line in lines):
        raise InputError("this looks like CSV; separate fields with spaces or tabs, with no quotes", path, lines[0][0])
    _check_words_have_no_spaces(lines, path)
    rows = _without_comment_lines(rows, tokens)
    known = tokens or _numeric_tokens(rows)
    weighted = _is_weighted(rows, known)
    entries: dict[tuple[str, tuple[str, ...]], Entry] = {}
    for number, fields in rows:
        if case and is_ordinary(fields[0]):
            fields[0] = fields[0].upper() if case == "upper" else fields[0].lower()
        for entry in _parse(fields, known, weighted, path, number):
            first = entries.setdefault(entry[:2], entry)
            if entry.probability > first.probability:
                entries[entry[:2]] = entry
    if marks := sorted({word for word, _ in entries if word in NOT_WORDS}):
        logging.getLogger(__name__).info("%s: left out %s, which are marks and not words", path, some(marks))
    kept = [entry for entry in entries.values() if entry.word not in NOT_WORDS]
    if not kept:
        raise InputError("the lexicon has no words", path)
    warn_of_odd_spaces({symbol for entry in kept for symbol in (entry.word, *entry.tokens)}, path)
    return kept


def write_lexicon(entries: Iterable[Entry], path: Path) -> None:
    """Writes `word [probability] token ...`, leaving out a probability of 1."""
    with path.open("w", encoding="utf-8") as file:
        for word, tokens, probability, _ in entries:
            plain = probability == 1 and not _NUMBER.fullmatch(tokens[0])
            file.write(" ".join((word, *tokens) if plain else (word, repr(probability), *tokens)) + "\n")


def _check_words_have_no_spaces(lines: list[tuple[int, str]], path: str | Path) -> None:
    """Where one tab ends each word, `NEW YORK<tab>...` must not be read as NEW with a token YORK."""
    heads = [(number, split_fields(line.partition("\t")[0])) for number, line in lines if line.count("\t") == 1]
    spaced = [(n, head) for n, head in heads if len(head) > 1 and not (_NUMBER.fullmatch(head[1]) or "#" in head)]
    if spaced and 2 * (len(heads) - len(spaced)) >= len(lines):
        number, head = spaced[0]
        raise InputError(
            f"the word {' '.join(head)[:80]!r} has a space in it; write {'_'.join(head)[:80]}", path, number
        )


def _without_comment_lines(
    rows: list[tuple[int, list[str]]], tokens: Container[str] | None
) -> list[tuple[int, list[str]]]:
    """A line that starts like a comment is one, unless tokens follow: `#HASH-MARK HH AE SH ...` is a word."""
    doubtful = {number for number, fields in rows if fields[0].startswith(("#", ";;", "//"))}
    if not doubtful:
        return rows
    known = tokens or {field for number, fields in rows if number not in doubtful for field in fields[1:]}

    def is_entry(word: str, *rest: str) -> bool:
        return bool(rest) and all(f in known or f in word or _is_probability(f) for f in rest) and word != ";;;"

    return [(number, fields) for number, fields in rows if number not in doubtful or is_entry(*fields)]


def _is_probability(field: str) -> bool:
    return bool(_NUMBER.fullmatch(field)) and 0 < _value(field) <= 1


def _value(number: str) -> float:
    return float(unicodedata.normalize("NFKC", number).replace(",", ".").replace("\u2212", "-"))


def _parse(fields: list[str], known: Container[str], weighted: bool, path: str | Path, line: int) -> list[Entry]:
    """The entries of one line. In a `weighted` file every line has a probability."""
    word, *rest = fields
    if len(word.encode()) > MAX_WORD:
        raise InputError(f"the word is longer than the limit of {MAX_WORD} bytes", path, line)
    if word[-1] == ")" and (variant := _VARIANT.fullmatch(word)) and ")" not in "".join(rest):
        word = variant[1]
    joined = " ".join(rest)
    if "#" in joined or "//" in joined or ";;;" in joined:
        rest = _without_comment(word, rest, known)
    count = _count_numbers(word, rest, known, weighted)
    if count not in (0, 1, 4):
        raise InputError(f"{word} has {count} numbers; expected a probability, or the aligner's four", path, line)
    if count and not _is_probability(rest[0]):
        raise InputError(f"the probability of {word} is {rest[0]}; it must be above 0 and at most 1", path, line)
    probability, rest = _value(rest[0]) if count else 1.0, rest[count:]
    prons = [tuple(rest)]
    if rest and rest[0][0] == "/" and "/" not in word and _SLASHED.fullmatch(" ".join(rest)):
        prons = [_split_ipa(text) for text in " ".join(rest).split("/")[1::2]]
    if not all(prons):
        raise InputError(
            f"{word[:80]} has no pronunciation (spaces or tabs separate a word and its tokens)", path, line
        )
    if max(map(len, prons)) > MAX_PRONUNCIATION:
        raise InputError(f"{word[:80]} has more than the limit of {MAX_PRONUNCIATION} tokens", path, line)
    return [Entry(word, pron, probability, line) for pron in prons]


def _without_comment(word: str, fields: list[str], known: Container[str]) -> list[str]:
    """Drops a trailing comment, and disambiguation symbols."""
    for index, field in enumerate(fields):
        if _COMMENT.fullmatch(field) and field not in word and (field not in known or "#" not in word):
            fields = fields[:index]
            break
    return [field for field in fields if not DISAMBIGUATION.fullmatch(field)]


def _numeric_tokens(rows: list[tuple[int, list[str]]]) -> set[str]:
    """The whole numbers that are evidently tokens: all if most lines end in one, else those after another token."""
    if 2 * sum(len(fields) > 1 and fields[-1].isdecimal() for _, fields in rows) > len(rows):
        return {field for _, fields in rows for field in fields[1:] if field.isdecimal()}
    rests = (dropwhile(_NUMBER.fullmatch, takewhile("#".__ne__, fields[1:])) for _, fields in rows)
    return {field for rest in rests for field in rest if field.isdecimal()}


def _is_weighted(rows: list[tuple[int, list[str]]], known: Container[str]) -> bool:
    """Whether every line has a probability, so that a bare `1` is one too."""
    return all(len(fields) > 2 and _is_probability(fields[1]) for _, fields in rows) and any(
        _count_numbers(word, rest[:1], known, weighted=False) for _, (word, *rest) in rows
    )


def _count_numbers(word: str, fields: list[str], known: Container[str], weighted: bool) -> int:
    """How many leading fields are numbers and not tokens. Whole numbers can be either, as in `1ST 1 S T`."""
    count = int(weighted)
    for field in fields[count:]:
        if (
            not (_NUMBER.fullmatch(field) or field in _NO_VALUE)
            or field in known
            or (field.isdecimal() and field in word)
        ):
            break
        count += 1
    return count


def _split_ipa(text: str) -> tuple[str, ...]:
    """One token for each IPA letter with its diacritics; stress and syllable marks are dropped."""
    sounds: list[str] = []
    for letter in text:
        if letter in _PROSODY:
            continue
        if sounds and (unicodedata.category(letter) in ("Mn", "Lm", "Sk") or sounds[-1][-1] in _TIES):
            sounds[-1] += letter
        else:
            sounds.append(letter)
    return tuple(sounds)
