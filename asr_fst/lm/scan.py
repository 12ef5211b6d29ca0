"""Turns the bytes of large text files into word ids and numbers."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import MAX_SIZE, frozen
from asr_fst.fst.symbols import MAX_SYMBOLS
from asr_fst.jit import hot_kernel, inline
from asr_fst.lang.reserved import MAX_WORD
from asr_fst.lm.ngrams import MAX_ORDER
from asr_fst.textio import read_text

BOS_ID, EOS_ID = 0, 1
_PREFIX = b"<s> </s>\n"
_NEWLINE, _SPACE, _TAB = 10, 32, 9
_DONE, _FULL, _BAD = 0, 1, 2
_POWERS = 10.0 ** np.arange(-300, 301)

# A word's first 8 bytes settle most look-ups without a visit to the text. An empty slot has length 0.
_SLOT = np.dtype([("head", np.uint64), ("length", np.int32), ("id", np.int32)], align=True)


class _Table(NamedTuple):
    """A hash table of words. Word `w` is the bytes `spans[w, 0]:spans[w, 1]` of the text."""

    slots: np.ndarray
    spans: np.ndarray
    size: np.ndarray


class Section(NamedTuple):
    """The lines of one order of an ARPA file."""

    words: np.ndarray
    prob: np.ndarray
    backoff: np.ndarray
    line: np.ndarray


@inline
def _field(text: np.ndarray, position: int) -> tuple[int, int]:
    """The start and end of the next field; empty at the end of a line. The text ends with a newline."""
    while text[position] == _SPACE or text[position] == _TAB:
        position += 1
    end = position
    while text[end] > _SPACE or (text[end] != _SPACE and text[end] != _TAB and text[end] != _NEWLINE):
        end += 1
    return position, end


@inline
def _intern(table: _Table, text: np.ndarray, start: int, end: int) -> int:
    head = code = np.uint64(0)
    for at in range(start, min(end, start + 8)):
        head = head << np.uint64(8) | np.uint64(text[at])
    for at in range(start + 8, end):
        code = (code ^ np.uint64(text[at])) * np.uint64(0x100000001B3)
    code = (code + head) * np.uint64(0x9E3779B97F4A7C15)
    code = (code ^ code >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    mask = len(table.slots) - 1
    index = np.int64(code >> np.uint64(32)) & mask
    while table.slots[index].length:
        slot = table.slots[index]
        if slot.head == head and slot.length == end - start:
            at = 8
            while at < end - start and text[start + at] == text[table.spans[slot.id, 0] + at]:
                at += 1
            if at >= end - start:
                return slot.id
        index = (index + 1) & mask
    word, slot = table.size[0], table.slots[index]
    slot.head, slot.length, slot.id = head, end - start, word
    table.spans[word, 0], table.spans[word, 1] = start, end
    table.size[0] += 1
    return word


@hot_kernel
def _add_spans(table: _Table, text: np.ndarray, spans: np.ndarray) -> None:
    for word in range(len(spans)):
        _intern(table, text, spans[word, 0], spans[word, 1])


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
def _scan_ngrams(table: _Table, text: np.ndarray, stop: int, out: Section, cursor: np.ndarray) -> int:
    """Reads lines of `prob word ... [backoff]`. `cursor` is the position, the line's number and the row."""
    while cursor[0] < stop:
        if table.size[0] + MAX_ORDER > len(table.spans):
            return _FULL
        start, end = _field(text, cursor[0])
        if start < end:
            row = cursor[2]
            prob = _number(text, start, end)
            for column in range(out.words.shape[1]):
                start, end = _field(text, end)
                if not 0 < end - start <= MAX_WORD:
                    return _BAD
                out.words[row, column] = _intern(table, text, start, end)
            start, end = _field(text, end)
            backoff = _number(text, start, end) if start < end else 0.0
            start, end = _field(text, end)
            if start < end or np.isnan(prob + backoff):
                return _BAD
            out.prob[row], out.backoff[row], out.line[row] = prob, backoff, cursor[1]
            cursor[2] += 1
        cursor[0], cursor[1] = end + 1, cursor[1] + 1
    return _DONE


@hot_kernel
def _scan_sentences(table: _Table, text: np.ndarray, skip: bool, out: np.ndarray, cursor: np.ndarray) -> int:
    """Writes `<s> word ... </s>` for each line with words. `cursor` is the position and the ids written."""
    position, count, status = cursor[0], cursor[1], _DONE
    while position < len(text):
        start, end = _field(text, position)
        if table.size[0] == len(table.spans) or count + 2 > len(out) or end - start > MAX_WORD:
            status = _BAD if end - start > MAX_WORD else _FULL
            break
        inside = count > 0 and out[count - 1] != EOS_ID
        if start < end and not (skip and text[position - 1] == _NEWLINE):
            word = _intern(table, text, start, end)
            if word > EOS_ID:
                out[count] = BOS_ID
                count += not inside
                out[count] = word
                count += 1
            elif inside:
                out[count] = EOS_ID
                count += 1
        elif start == end and inside:
            out[count] = EOS_ID
            count += 1
        position = end + (start == end)
    cursor[0], cursor[1] = position, count
    return status


class Scanner:
    """Reads one file, and numbers its words in the order they come, after `<s>` and `</s>`.

    `text`, if given, stands for the file's content.
    """

    def __init__(self, path: str | Path, text: str | None = None) -> None:
        self.path, self.start = path, len(_PREFIX)
        self.data = b"".join((_PREFIX, (read_text(path) if text is None else text).encode(), b"\n"))
        self._text = frozen(np.frombuffer(self.data, np.uint8))
        self._grow(np.array([[0, 3], [4, 8]]), 1 << 12)

    def _grow(self, spans: np.ndarray, capacity: int) -> None:
        if capacity > MAX_SYMBOLS:
            raise InputError(f"the file has more than the limit of {MAX_SYMBOLS:,} different words", self.path)
        self._table = _Table(np.zeros(2 * capacity, _SLOT), np.empty((capacity, 2), np.int64), np.zeros(1, np.int64))
        _add_spans(self._table, self._text, spans)

    def _make_room(self) -> None:
        if self.num_words + MAX_ORDER > len(self._table.spans):
            self._grow(self._table.spans[: self.num_words], 2 * len(self._table.spans))

    @property
    def num_words(self) -> int:
        return int(self._table.size[0])

    def words(self) -> list[str]:
        return [self.data[start:end].decode() for start, end in self._table.spans[: self.num_words].tolist()]

    def line_number(self, position: int) -> int:
        return self.data.count(b"\n", 0, position)

    def ngrams(self, start: int, stop: int, line: int, order: int) -> tuple[Section, int, int]:
        """The n-grams between two line starts, the first numbered `line`.

        Also returns where reading ended, which is before `stop` at a faulty line, and that line's number.
        """
        size = min(self.data.count(b"\n", start, stop), (stop - start) // (2 * order + 2)) + 1
        if size > MAX_SIZE:
            raise InputError(f"there are more than the limit of {MAX_SIZE:,} {order}-grams", self.path)
        values = (np.empty(size, dtype) for dtype in (np.float32, np.float32, np.uint32))
        out, cursor = Section(np.empty((size, order), np.int32), *values), np.array([start, line, 0])
        while _scan_ngrams(self._table, self._text, stop, out, cursor) == _FULL:
            self._make_room()
        return Section(*(column[: cursor[2]] for column in out)), int(cursor[0]), int(cursor[1])

    def sentences(self, utterance_ids: bool = False) -> np.ndarray:
        """The ids of `<s> word ... </s>` for each line with words. `<s>` or `</s>` in a line ends a sentence."""
        out, cursor = np.empty(len(self.data) // 4 + 2, np.int32), np.array([self.start, 0])
        while status := _scan_sentences(self._table, self._text, utterance_ids, out, cursor):
            if status == _BAD:
                cause = f"a word is longer than the limit of {MAX_WORD} bytes; put spaces between words"
                raise InputError(cause, self.path, self.line_number(cursor[0]))
            self._make_room()
            if cursor[1] + 2 > len(out):
                out = np.resize(out, 2 * len(out))
        if not 0 < cursor[1] <= MAX_SIZE:
            cause = f"more than the limit of {MAX_SIZE:,} words" if cursor[1] else "no words"
            raise InputError(f"the text has {cause}", self.path)
        return out[: cursor[1]]
