"""Turns the n-gram lines of an ARPA file into word ids and numbers."""

from typing import NamedTuple

import numpy as np

from asr_fst.jit import hot_kernel, inline, u64
from asr_fst.lang.reserved import MAX_WORD
from asr_fst.lang.word_table import Table, has_room, intern, next_field

DONE, FULL, BAD = 0, 1, 2
_BACKSLASH = 92
_POWERS = 10.0 ** np.arange(-300, 301)


class Lines(NamedTuple):
    """N-grams of one order, with the number of each one's line."""

    words: np.ndarray
    prob: np.ndarray
    backoff: np.ndarray
    line: np.ndarray

    def take(self, chosen: np.ndarray | slice) -> "Lines":
        return Lines(*(column[chosen] for column in self))


@inline
def _number(text: np.ndarray, at: int, end: int) -> float:
    """A decimal number, or minus infinity; NaN for anything else."""
    sign = -1.0 if text[at] == 45 else 1.0
    at += text[at] == 45 or text[at] == 43
    if (end - at == 3 or end - at == 8) and text[at] | 32 == 105 and text[at + 1] | 32 == 110:  # inf, infinity
        return -np.inf if sign < 0 and text[at + 2] | 32 == 102 else np.nan
    value, digits, point = 0.0, 0, -1
    while at < end and (48 <= text[at] <= 57 or (text[at] == 46 and point < 0)):
        if text[at] == 46:
            point = digits
        else:
            value, digits = value * 10 + (text[at] - 48), digits + 1
        at += 1
    power = 0
    if at + 1 < end and text[at] | 32 == 101:
        negative = text[at + 1] == 45
        at += 1 + (at + 2 < end and (negative or text[at + 1] == 43))
        while at < end and 48 <= text[at] <= 57 and power < 1000:
            power, at = power * 10 + (text[at] - 48), at + 1
        power = -power if negative else power
    if at < end or not 0 < digits < 100:
        return np.nan
    return sign * value * _POWERS[300 + max(-300, min(300, power - (digits - point if point >= 0 else 0)))]


@hot_kernel
def scan_ngrams(table: Table, text: np.ndarray, stop: int, out: Lines, cursor: np.ndarray) -> int:
    """Reads lines of `prob word ... [backoff]`, up to a heading. `cursor` is the position, the line and the row."""
    order = out.words.shape[1]
    while cursor[0] < stop:
        if not has_room(table, order):
            return FULL
        start, end = next_field(text, cursor[0])
        if text[start] == _BACKSLASH:
            break
        if start < end:
            row = u64(cursor[2])
            prob = _number(text, start, end)
            for column in range(order):
                start, end = next_field(text, end)
                if not 0 < end - start <= MAX_WORD:
                    return BAD
                out.words[row, column] = intern(table, text, start, end)
            start, end = next_field(text, end)
            backoff = _number(text, start, end) if start < end else 0.0
            start, end = next_field(text, end)
            if start < end or np.isnan(prob + backoff):
                return BAD
            out.prob[row], out.backoff[row], out.line[row] = prob, backoff, cursor[1]
            cursor[2] += 1
        cursor[0], cursor[1] = end + 1, cursor[1] + 1
    return DONE
