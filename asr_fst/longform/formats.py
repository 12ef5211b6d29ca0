"""Writes alignments as CTM, JSON, TextGrid, SRT or WebVTT. Each function takes a name and an alignment."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from asr_fst.align.textgrid import textgrid
from asr_fst.io.ctm import ctm_line
from asr_fst.lattice.hypothesis import Word
from asr_fst.longform.alignment import AlignedWord, Alignment, Status
from asr_fst.recognize.subtitles import srt, webvtt


def as_ctm(name: str, alignment: Alignment) -> Iterable[str]:
    return (ctm_line(name, *word[:4]) for word in alignment.words)


def _word_fields(word: AlignedWord) -> dict[str, Any]:
    fields = {name: getattr(word, name) for name in ("word", "start", "end", "score", "status")}
    phones = [dict(zip(("phone", "start", "end", "score"), phone, strict=True)) for phone in word.phones]
    return fields | ({"phones": phones} if phones else {})


def as_json(name: str, alignment: Alignment) -> Iterable[str]:
    """One object on one line."""
    sentences, words = alignment.sentences, alignment.words
    numbers = {sentence.words[0].sentence: number for number, sentence in enumerate(sentences)}
    values = {
        "id": name,
        "duration": alignment.duration,
        "words": [_word_fields(word) | {"sentence": numbers.get(word.sentence)} for word in words],
        "sentences": [{"text": s.text, "start": s.start, "end": s.end, "score": s.score} for s in sentences],
    }
    return [json.dumps(values, ensure_ascii=False), "\n"]


def as_textgrid(name: str, alignment: Alignment) -> Iterable[str]:
    tiers = {
        "words": [Word(*word[:3]) for word in alignment.words if word.status != Status.UNSPOKEN],
        "phones": [phone for word in alignment.words for phone in word.phones],
        "sentences": [Word(*sentence[:3]) for sentence in alignment.sentences if sentence.start < sentence.end],
    }
    return [textgrid({name: tier for name, tier in tiers.items() if tier or name != "phones"}, alignment.duration)]


def _shown(alignment: Alignment) -> Iterator[list[Word]]:
    return ([Word(w.written, w.start, w.end) for w in s.words if w.is_timed] for s in alignment.sentences)


FORMATS: dict[str, Callable[[str, Alignment], Iterable[str]]] = {
    "ctm": as_ctm,
    "json": as_json,
    "TextGrid": as_textgrid,
    "srt": lambda _, alignment: srt(_shown(alignment)),
    "vtt": lambda _, alignment: webvtt(_shown(alignment)),
}
