"""Turns the n-gram lines of an ARPA file into word ids and numbers."""

from typing import NamedTuple

import numpy as np

from asr_fst.jit import hot_kernel, inline, load_eight, u64
from asr_fst.lang.reserved import MAX_WORD
from asr_fst.lang.word_table import EACH_BYTE, NEWLINE, Table, has_room, intern, next_field

DONE, FULL, BAD = 0, 1, 2
_BACKSLASH, _ZERO = 92, 48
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
def _digits(text: np.ndarray, at: int, count: int) -> int:
    """One to eight digits, read at once; -1 if any is no digit."""
    x = (load_eight(text, at) ^ _ZERO * EACH_BYTE) << (64 - 8 * count)
    if (x + (127 - 9) * EACH_BYTE | x) & (EACH_BYTE << 7):
        return -1
    x = (x * 10 + (x >> 8)) & 0x00FF00FF00FF00FF  # pairs of digits, then fours, then all
    x = (x * 100 + (x >> 16)) & 0x0000FFFF0000FFFF
    return (x * 10_000 + (x >> 32)) & 0xFFFFFFFF


@inline
def _number(text: np.ndarray, at: int, end: int) -> float:
    """A decimal number, or minus infinity; NaN for anything else."""
    decimals = end - at - 3
    if 0 < decimals <= 8 and text[u64(at)] == 45 and text[u64(at + 2)] == 46:  # Nearly all are like -1.234567.
        whole, fraction = _digits(text, at + 1, 1), _digits(text, at + 3, decimals)
        if whole >= 0 and fraction >= 0:
            return -(whole * _POWERS[u64(300 + decimals)] + fraction) * _POWERS[u64(300 - decimals)]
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
    order, position, line, row, status = out.words.shape[1], cursor[0], cursor[1], cursor[2], DONE
    while position < stop:
        start, end = next_field(text, position)
        if text[u64(start)] == _BACKSLASH or not has_room(table, order):
            status = DONE if has_room(table, order) else FULL
            break
        if start < end:
            prob, backoff = _number(text, start, end), 0.0
            for column in range(order):
                start, end = next_field(text, end + (text[u64(end)] != NEWLINE))
                if not 0 < end - start <= MAX_WORD:
                    prob = np.nan
                    break
                out.words[u64(row), u64(column)] = intern(table, text, start, end)
            if text[u64(end)] != NEWLINE:
                start, end = next_field(text, end + 1)
                backoff = _number(text, start, end) if start < end else 0.0
                start, end = next_field(text, end)
                backoff = np.nan if start < end else backoff
            if np.isnan(prob + backoff):
                status = BAD
                break
            out.prob[u64(row)], out.backoff[u64(row)], out.line[u64(row)] = prob, backoff, line
            row += 1
        position, line = end + 1, line + 1
    cursor[0], cursor[1], cursor[2] = position, line, row
    return status
