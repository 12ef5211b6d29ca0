"""Writes timed words as text, CTM, JSON or subtitles, a piece at a time."""

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from asr_fst.io.ctm import ctm_line
from asr_fst.lattice.hypothesis import Transcript, Word
from asr_fst.recognize.subtitles import srt, webvtt

NO_MATCH = "[no match]"


class Source(NamedTuple):
    """A recording, or one channel of it, counted from 0."""

    recording: str
    channel: int | None = None

    @property
    def name(self) -> str:
        return self.recording if self.channel is None else f"{self.recording}-ch{self.channel}"


Pieces = Iterable[Transcript]


def as_text(source: Source, pieces: Pieces) -> Iterator[str]:
    """One line of a Kaldi text file."""
    yield source.name
    yield from (" " + piece.text for piece in pieces if piece)
    yield "\n"


def as_lines(source: Source, pieces: Pieces) -> Iterator[str]:
    """A line for each piece, and no name."""
    return ((piece.text or NO_MATCH) + "\n" for piece in pieces)


def as_ctm(source: Source, pieces: Pieces) -> Iterator[str]:
    """The channel has a field of its own, which counts from 1, so it is not in the name."""
    channel = (source.channel or 0) + 1
    return ("".join(ctm_line(source.recording, *word, channel) for word in piece.words) for piece in pieces)


def as_json(source: Source, pieces: Pieces) -> Iterator[str]:
    """One object on one line. Its text comes last, so only that is held in memory."""
    yield f'{{"id": {json.dumps(source.name, ensure_ascii=False)}, "words": ['
    texts, rejected = list[str](), False
    for piece in pieces:
        rejected |= piece.no_match
        if not piece:
            continue
        yield ", " * bool(texts) + json.dumps([word._asdict() for word in piece.words], ensure_ascii=False)[1:-1]
        texts.append(piece.text)
    mark = '"no_match": true, ' * (rejected and not texts)
    yield f'], {mark}"text": {json.dumps(" ".join(texts), ensure_ascii=False)}}}\n'


def as_json_lines(source: Source, pieces: Pieces) -> Iterator[str]:
    """An object for each piece."""
    return ("".join(as_json(source, [piece])) for piece in pieces)


def _spaced(pieces: Pieces) -> Iterator[list[Word]]:
    return ([word._replace(word=f"{word.word} ") for word in piece.words] for piece in pieces)


def as_srt(source: Source, pieces: Pieces) -> Iterator[str]:
    return srt(_spaced(pieces))


def as_webvtt(source: Source, pieces: Pieces) -> Iterator[str]:
    return webvtt(_spaced(pieces))


# Each takes a source and its pieces, each of which has words or is no match.
FILE_FORMATS = {"text": as_text, "ctm": as_ctm, "json": as_json, "srt": as_srt, "vtt": as_webvtt}
LIVE_FORMATS = FILE_FORMATS | {"text": as_lines, "json": as_json_lines}
