"""Writes timed words as text, CTM, JSON or SRT, a piece at a time."""

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_CUE_CHARACTERS, _CUE_SECONDS, _CUE_GAP = 42, 6.0, 0.7


class Word(NamedTuple):
    """Times are seconds from the start of the recording."""

    word: str
    start: float
    end: float
    confidence: float | None = None


Pieces = Iterable[list[Word]]


def _text(words: list[Word]) -> str:
    return " ".join(word.word for word in words)


def as_text(name: str, pieces: Pieces) -> Iterator[str]:
    """One line of a Kaldi text file."""
    yield name
    yield from (" " + _text(words) for words in pieces)
    yield "\n"


def as_lines(name: str, pieces: Pieces) -> Iterator[str]:
    """A line for each piece, and no name."""
    return (_text(words) + "\n" for words in pieces)


def as_ctm(name: str, pieces: Pieces) -> Iterator[str]:
    for words in pieces:
        for word, start, end, confidence in words:
            yield f"{name} 1 {start:.3f} {end - start:.3f} {word}" + (
                "\n" if confidence is None else f" {confidence:.3f}\n"
            )


def as_json(name: str, pieces: Pieces) -> Iterator[str]:
    """One object on one line. Its text comes last, so only that is held in memory."""
    yield f'{{"id": {json.dumps(name, ensure_ascii=False)}, "words": ['
    texts: list[str] = []
    for words in pieces:
        yield ", " * bool(texts) + json.dumps([word._asdict() for word in words], ensure_ascii=False)[1:-1]
        texts.append(_text(words))
    yield f'], "text": {json.dumps(" ".join(texts), ensure_ascii=False)}}}\n'


def as_json_lines(name: str, pieces: Pieces) -> Iterator[str]:
    """An object for each piece."""
    return ("".join(as_json(name, [words])) for words in pieces)


def as_srt(name: str, pieces: Pieces) -> Iterator[str]:
    for number, cue in enumerate((cue for words in pieces for cue in _cues(words)), 1):
        yield f"{number}\n{_clock(cue[0].start)} --> {_clock(cue[-1].end)}\n{_text(cue)}\n\n"


def _cues(words: list[Word]) -> Iterator[list[Word]]:
    cue = words[:1]
    for word in words[1:]:
        long = len(_text([*cue, word])) > _CUE_CHARACTERS or word.end - cue[0].start > _CUE_SECONDS
        if long or word.start - cue[-1].end > _CUE_GAP:
            yield cue
            cue = []
        cue.append(word)
    yield cue


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds // 1000:02},{milliseconds % 1000:03}"


# Each takes a recording's name and its pieces, none of them empty.
FILE_FORMATS = {"text": as_text, "ctm": as_ctm, "json": as_json, "srt": as_srt}
LIVE_FORMATS = FILE_FORMATS | {"text": as_lines, "json": as_json_lines}
