"""Breaks timed words into subtitles, at sentences, phrases and pauses, and writes them as SRT or WebVTT."""

import html
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import regex

from asr_fst.lattice.hypothesis import Word

_LINE, _SECONDS, _GAP = 42, 7.0, 0.7  # the most characters in a line; the longest cue, and pause within one
_ENDS_PHRASE = regex.compile(r"[\p{Terminal_Punctuation}\p{Pd}\p{Pe}…][\p{Quotation_Mark}\s]*$")
_PHRASE_SECONDS, _BALANCE_SECONDS = 0.5, 0.5  # the pauses that punctuation, and parts of equal length, are worth


def break_up(words: Sequence[Word], fits: Callable[[Sequence[Word]], bool]) -> list[Sequence[Word]]:
    """Cuts words at their best break, and so on, until each part fits or is one word."""
    parts, waiting = [], [words]
    while waiting:
        if len(part := waiting.pop()) < 2 or fits(part):
            parts.append(part)
            continue
        lengths = np.cumsum([len(word.word) for word in part])
        pauses = [b.start - a.end + _PHRASE_SECONDS * bool(_ENDS_PHRASE.search(a.word)) for a, b in pairwise(part)]
        imbalance = (2 * lengths[:-1] / lengths[-1] - 1) ** 2
        cut = int(np.argmax(np.minimum(pauses, 1) - _BALANCE_SECONDS * imbalance)) + 1
        waiting += [part[cut:], part[:cut]]
    return parts


def joined(words: Iterable[Word]) -> str:
    """Here each word ends with the space that follows it, if any."""
    return "".join(word.word for word in words).strip()


def _lines(words: Sequence[Word]) -> list[str]:
    return [joined(line) for line in break_up(words, lambda line: len(joined(line)) <= _LINE)]


def _fits(cue: Sequence[Word]) -> bool:
    is_quick = cue[-1].end - cue[0].start <= _SECONDS and all(b.start - a.end <= _GAP for a, b in pairwise(cue))
    return is_quick and len(joined(cue)) <= 2 * _LINE + 1 and len(_lines(cue)) <= 2


def _clock(seconds: float, mark: str) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds // 1000:02}{mark}{milliseconds % 1000:03}"


def _cues(sentences: Iterable[Sequence[Word]], mark: str) -> Iterator[tuple[str, str]]:
    for cue in (cue for sentence in sentences if sentence for cue in break_up(sentence, _fits)):
        yield f"{_clock(cue[0].start, mark)} --> {_clock(cue[-1].end, mark)}", "\n".join(_lines(cue))


def srt(sentences: Iterable[Sequence[Word]]) -> Iterator[str]:
    return (f"{number}\n{times}\n{text}\n\n" for number, (times, text) in enumerate(_cues(sentences, ","), 1))


def webvtt(sentences: Iterable[Sequence[Word]]) -> Iterator[str]:
    yield "WEBVTT\n\n"
    yield from (f"{times}\n{html.escape(text, quote=False)}\n\n" for times, text in _cues(sentences, "."))
