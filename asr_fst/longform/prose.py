"""Reads prose or subtitles as sentences of words, each as it is written."""

import html
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import regex
from icu4py.breakers import SentenceBreaker

from asr_fst.errors import InputError
from asr_fst.lang.cleaning import UNSPACED
from asr_fst.textio import read_text

_TIME = r"-?(?:\d+:)?\d+:\d+(?:[,.:]\d+)?"
_TIMES = regex.compile(rf"(?m)^[ \t]*{_TIME}[ \t]*-+>[ \t]*{_TIME}.*")
_PARAGRAPH = regex.compile(r"\n\s*\n")
_MARKUP = regex.compile(r"(?i)</?(?:[ibucv]|font|lang|ruby|rt)(?:[ .][^<>\n]*)?>|<[\d:.]+>|\{\\[^{}\n]*\}")
_STOP = regex.compile(r"\p{Sentence_Terminal}")
_TITLE = regex.compile(r"(?r)\b(?:\p{Lu}[b-df-hj-np-tv-xz]{1,3}|[A-HJ-Z]|Prof)\. $")  # or an initial; ICU knows few
_FIELD = regex.compile(r"\S+?(?:(?:—|–|--+|…|\.\.\.)(?=\pL)|(?=\s|$)) ?")  # A dash also parts words.
_WORDS_TO_A_STOP = 100  # A text with fewer stops has a sentence on each line.


class Written(NamedTuple):
    """A word of a text. `before` and `after` are the spaces and lone signs around it, and `said` its clean words."""

    text: str
    sentence: int
    said: Sequence[str]
    before: str = ""
    after: str = ""


def read_prose(path: Path) -> str:
    """The text of a file. Of SRT or WebVTT, it is the cues' text alone, in the order of the file."""
    text = read_text(path)
    if _TIMES.search(text):
        head, *cues = _TIMES.split(text)
        if not regex.fullmatch(r"(?s)\s*(?:WEBVTT.*|\d*\s*)", head):
            raise InputError("this has the times of subtitles, but text before its first cue", path, 1)
        # A cue's number, or in WebVTT its name and any notes, come before its times.
        if "WEBVTT" in head:
            cues = [_PARAGRAPH.split(cue)[0] for cue in cues]
        else:
            cues[:-1] = [regex.sub(r"\n[ \t]*\d+[ \t]*\n$", "", cue) for cue in cues[:-1]]
        text = "\n".join(filter(None, (" ".join(html.unescape(_MARKUP.sub("", cue)).split()) for cue in cues)))
    if not text.strip():
        raise InputError("there is no text here", path)
    return text


def _sentences(text: str, language: str) -> Iterator[str]:
    punctuated = len(_STOP.findall(text)) * _WORDS_TO_A_STOP > len(text.split())
    for paragraph in _PARAGRAPH.split(text) if punctuated else text.split("\n"):
        line = " ".join(paragraph.split()) + " "
        begun = ""
        for part in SentenceBreaker(line, f"{language or 'en'}@ss=standard") if _STOP.search(line) else [line]:
            begun += part
            if not _TITLE.search(part):
                yield begun
                begun = ""
        yield from filter(None, [begun])


def _pieces(field: str, clean: Callable[[str], Sequence[str]]) -> list[str]:
    """Cuts a script without spaces into words. Punctuation stays with the word before it."""
    pieces: list[str] = []
    for index, part in enumerate(UNSPACED.split(field) if not field.isascii() else [field]):
        if index % 2:
            pieces += words if "".join(words := clean(part)) == part else [part]
        elif pieces and not any(map(str.isalnum, part)):
            pieces[-1] += part
        elif part:
            pieces.append(part)
    return pieces


def written_words(text: str, clean: Callable[[str], Sequence[str]], language: str = "") -> list[Written]:
    """`clean` gives the words that are said for a written one. A sign that has none joins its neighbour."""
    words: list[Written] = []
    for number, sentence in enumerate(_sentences(text, language)):
        before, first = "", len(words)
        for piece in (piece for field in _FIELD.findall(sentence) for piece in _pieces(field, clean)):
            if said := clean(bare := piece.strip()):
                words.append(Written(bare, number, said, before, piece[len(bare) :]))
                before = ""
            elif len(words) > first:
                words[-1] = words[-1]._replace(after=words[-1].after + piece)
            else:
                before += piece
    return words
