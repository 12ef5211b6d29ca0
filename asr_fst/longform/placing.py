"""Gives each written word its times and status, from the units of an alignment."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from asr_fst.align.aligner import NO_WORD
from asr_fst.align.boundaries import LOUDNESS, STEP
from asr_fst.align.words import word_spans
from asr_fst.lattice.hypothesis import Word
from asr_fst.longform.alignment import UNTRANSCRIBED, AlignedWord, Status
from asr_fst.longform.prose import Written

_FEW_WORDS, _SLACK = 8, 0.8  # that may share speech which fits none of them; the seconds by which it may be longer
_DIGIT = 6  # letters that take as long to say
_MOST_DROWNED, _SHORTEST_NOISE = 40, 0.3  # words that may share a sound in which the model hears little; its seconds
_LETTER_SECONDS = (0.03, 0.2)  # the usual range
_LONGEST_PAUSE = 2.0  # within one stretch of speech that has no text

Span = tuple[float, float]


def placed_words(
    written: Sequence[Written],
    is_missed: np.ndarray,
    units: np.ndarray,
    times: np.ndarray,
    phones: Sequence[Word],
    cues: np.ndarray,
) -> Iterator[AlignedWord]:
    """A word `is_missed` if the path lacks any word that is said for it. `times` and any `phones` are the units'."""
    first, last, scores = (column.tolist() for column in word_spans(units, len(written)))
    (starts, ends), is_speech = times.tolist(), (units["word"] != NO_WORD).tolist()
    position, row, time = 0, 0, 0.0
    for index in [*np.flatnonzero(~is_missed).tolist(), None]:
        own = slice(len(units), None) if index is None else slice(first[index], last[index])
        speech = [(starts[row], ends[row]) for row in range(row, own.start) if is_speech[row]]
        if (skipped := written[position:index]) or speech:
            frames = slice(round(time / STEP), None if index is None else round(starts[own.start] / STEP))
            loud = (np.flatnonzero(cues[frames, LOUDNESS] > 0.5) + frames.start) * STEP
            yield from _between(skipped, speech, loud, time)
        if index is not None:
            position, row, time = index + 1, own.stop, ends[own.stop - 1]
            said = tuple(compress(phones[own], is_speech[own]))
            yield _placed(written[index], (starts[own.start], time), Status.SPOKEN, scores[index], said)


def _placed(word: Written, span: Span, status: Status, score: float = 0.0, phones: Sequence[Word] = ()) -> AlignedWord:
    written = word.before + word.text + word.after
    return AlignedWord(word.text, *span, round(score, 3), status, word.sentence, written, phones)


def _length(text: str) -> int:
    """In letters. A digit stands for several, and an ideograph for half as many."""
    return sum(_DIGIT if c.isdigit() else _DIGIT // 2 if c.isalpha() and c > "\u2e80" else 1 for c in text)


def _shared_span(words: int, letters: int, speech: list[Span], loud: np.ndarray) -> Span | None:
    """The time in which words were perhaps said, though the model did not hear them."""
    if speech and words <= _FEW_WORDS and speech[-1][1] - speech[0][0] <= _LETTER_SECONDS[1] * letters + _SLACK:
        return speech[0][0], speech[-1][1]
    if len(loud) * STEP < max(_LETTER_SECONDS[0] * letters, _SHORTEST_NOISE) or words > _MOST_DROWNED:
        return None
    start, end = np.percentile(loud, [2, 98])  # A neighbour's edge may be loud too.
    return (start, end) if end - start <= _LETTER_SECONDS[1] * letters else None


def _between(words: Sequence[Written], speech: list[Span], loud: np.ndarray, time: float) -> Iterator[AlignedWord]:
    """What lies between two spoken words, the first of which ends at `time`. `loud` has the times of loud frames."""
    letters = np.cumsum([0, *(_length(word.text) for word in words)])
    if words and (span := _shared_span(len(words), letters[-1], speech, loud)):
        edges = np.interp(letters, [0, letters[-1]], span).clip(time).round(3).tolist()
        yield from (_placed(word, (edges[k], edges[k + 1]), Status.UNSURE) for k, word in enumerate(words))
        return
    yield from (_placed(word, (time, time), Status.UNSPOKEN) for word in words)
    begins = 0
    for index, (_, end) in enumerate(speech, 1):
        if index == len(speech) or speech[index][0] - end > _LONGEST_PAUSE:
            yield AlignedWord(UNTRANSCRIBED, speech[begins][0], end, 0.0, Status.UNTRANSCRIBED)
            begins = index
