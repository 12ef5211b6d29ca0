"""The one reader of ARPA files. It checks them, and mends what has only one meaning."""

import gzip
import re
import zlib
from itertools import dropwhile, islice, takewhile
from pathlib import Path

import numpy as np

from asr_fst.errors import InputError
from asr_fst.lang.reserved import EOS, MAX_WORD, some
from asr_fst.lm.ngrams import MAX_ORDER, ZERO, Level, NgramModel, find, make_keys, score
from asr_fst.lm.scan import BOS_ID, EOS_ID, Scanner, Section
from asr_fst.textio import split_fields

DATA_MARK = re.compile(rb"\\data\\[ \t]*\n\s*(?=ngram[ \t]+[0-9]+[ \t]*=[ \t]*[0-9])")
_COUNT = re.compile(rb"ngram[ \t]+([0-9]{1,18})[ \t]*=[ \t]*([0-9]{1,18})[ \t]*\n(?:[ \t]*\n)*[ \t]*")
_HEADING = re.compile(rb"\\(?:([0-9]{1,9})-grams:|end\\)[ \t]*\n")
_NUMBER = re.compile(r"[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?)|-inf(inity)?", re.IGNORECASE)
_ROUNDING = 1e-3  # some tools write a log-probability just above 0


def read_arpa(path: str | Path) -> NgramModel:
    """Reads an ARPA file, gzipped or not. The model's `notes` say what was mended."""
    notes: list[str] = []
    sections, words = _Parser(Scanner(path), notes).parse()
    return _Builder(sections, words, path, notes).build()


def arpa_words(path: str | Path) -> list[str]:
    """The words of an ARPA file. It reads no further than the 1-grams, and leaves all checks to `read_arpa`."""
    with open(path, "rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    try:
        with (gzip.open if zipped else open)(path, "rt", encoding="utf-8-sig") as stream:
            rows = dropwhile(["\\1-grams:"].__ne__, filter(None, (split_fields(line.rstrip("\n")) for line in stream)))
            return [row[1] for row in takewhile(lambda row: len(row) > 1, islice(rows, 1, None))]
    except (UnicodeDecodeError, EOFError, gzip.BadGzipFile, zlib.error):
        return read_arpa(path).words  # which says what is wrong


class _Parser:
    """Splits the file into its header and sections."""

    def __init__(self, scanner: Scanner, notes: list[str]) -> None:
        self.scanner, self.data, self.path, self.notes = scanner, scanner.data, scanner.path, notes

    def parse(self) -> tuple[list[Section], list[str]]:
        counts, position = self._header()
        line, sections = self.scanner.line_number(position), []
        for order, declared in enumerate(counts, 1):
            heading = _HEADING.match(self.data, position)
            if heading and int(heading[1] or 0) == order:
                start, line = heading.end(), line + 1
                stop, position = self._next_heading(start)
            elif declared and position < len(self.data):
                raise InputError(f"expected \\{order}-grams:, found {self._text(position)[:80]!r}", self.path, line)
            else:
                start = stop = position
            section, reached, line = self.scanner.ngrams(start, stop, line, order)
            if reached < stop:
                raise InputError(self._describe(reached, order), self.path, line)
            self._check_count(order, declared, len(section.prob), position, line)
            sections.append(section)
        self._check_end(position, line, len(counts))
        return sections, self.scanner.words()

    def _text(self, position: int) -> str:
        return self.data[position : self.data.find(b"\n", position)].decode()

    def _header(self) -> tuple[list[int], int]:
        if not (mark := DATA_MARK.search(self.data)):
            raise InputError("this is not an ARPA file: it has no \\data\\ line with n-gram counts below", self.path)
        counts, position = {}, mark.end()
        while count := _COUNT.match(self.data, position):
            if int(count[1]) > MAX_ORDER:
                cause = f"order {int(count[1])} is past the limit of {MAX_ORDER}"
                raise InputError(cause, self.path, self.scanner.line_number(position))
            counts[int(count[1])], position = int(count[2]), count.end()
        if self.data.startswith(b"ngram", position) or sorted(counts) != list(range(1, max([1, *counts]) + 1)):
            cause = "expected a line `ngram N=COUNT` for each order from 1"
            raise InputError(cause, self.path, self.scanner.line_number(position))
        return [counts[order] for order in sorted(counts)], position

    def _next_heading(self, start: int) -> tuple[int, int]:
        """The start of the next line that begins with a backslash, and the place of that backslash."""
        while (at := self.data.find(b"\\", start)) >= 0:
            line_start = self.data.rfind(b"\n", 0, at) + 1
            if not self.data[line_start:at].strip(b" \t"):
                return line_start, at
            start = self.data.find(b"\n", at)
        return len(self.data), len(self.data)

    def _describe(self, position: int, order: int) -> str:
        text = self._text(position)
        fields = split_fields(text)
        if self.data.find(b"\n", position) == len(self.data) - 1:
            return f"the file ends early, in the middle of a {order}-gram"
        if any(len(field.encode()) > MAX_WORD for field in fields):
            return f"a word is longer than the limit of {MAX_WORD} bytes"
        if len(fields) in (order + 1, order + 2):
            number = fields[-1] if _NUMBER.fullmatch(fields[0]) else fields[0]
            return f"{number[:40]!r} is not a log10 probability or backoff weight, in {text[:80]!r}"
        return f"expected a log10 probability, {order} word(s) and perhaps a backoff weight, found {text[:80]!r}"

    def _check_count(self, order: int, declared: int, found: int, position: int, line: int) -> None:
        if found < declared:
            state = "the file ends early" if position == len(self.data) else "the header is wrong or lines are lost"
            cause = f"{state}: {found:,} of the {declared:,} declared {order}-grams were found"
            raise InputError(cause, self.path, None if position == len(self.data) else line)
        if found > declared:
            self.notes.append(f"the header declares {declared:,} {order}-grams; all {found:,} were read")

    def _check_end(self, position: int, line: int, order: int) -> None:
        if self.data.startswith(b"\\end\\", position):
            if DATA_MARK.search(self.data, position):
                raise InputError("a second model follows \\end\\; keep one model in a file", self.path, line)
        elif position < len(self.data):
            cause = f"expected \\end\\ after the {order}-grams, found {self._text(position)[:80]!r}"
            raise InputError(cause, self.path, line)
        elif self.data.endswith(b"\n\n"):
            self.notes.append("\\end\\ is missing, but every declared n-gram is there")
        else:
            raise InputError("the file ends early: \\end\\ is missing, and the last line is not complete", self.path)


class _Builder:
    """Sorts sections into the levels of a model."""

    def __init__(self, sections: list[Section], words: list[str], path: str | Path, notes: list[str]) -> None:
        self.sections, self.words, self.path, self.notes = sections, words, path, notes
        self.levels: list[Level] = []

    def build(self) -> NgramModel:
        self._add_unlisted_words()
        for order in range(len(self.sections), 0, -1):
            self._check_values(order)
        for order in range(1, len(self.sections) + 1):
            self._add_level(order)
        if not any(
            (level.word == EOS_ID).any() and level.prob[level.word == EOS_ID].max() > ZERO for level in self.levels
        ):
            raise InputError(f"{EOS} is missing or has no probability, so no sentence could end", self.path)
        model = NgramModel(self.words, self.levels, tuple(self.notes))
        for order, level in enumerate(self.levels, 1):
            if len(added := np.flatnonzero(np.isnan(level.prob))):
                rows = model.rows(order, added)
                weight = self.levels[order - 2].backoff[level.history[added]]
                level.prob[added] = weight + score(self.levels, rows[:, 1:])
        return model.truncated(len(self.levels))

    def _name(self, ids: np.ndarray) -> str:
        return " ".join(self.words[word] for word in ids)

    def _extend(self, order: int, rows: np.ndarray, prob: float, lines: np.ndarray) -> None:
        added = (rows, np.full(len(rows), prob, np.float32), np.zeros(len(rows), np.float32), lines)
        self.sections[order - 1] = Section(*map(np.concatenate, zip(self.sections[order - 1], added, strict=True)))

    def _add_unlisted_words(self) -> None:
        """A word that is no unigram has probability 0 outside its longer n-grams."""
        unlisted = np.setdiff1d(np.arange(len(self.words), dtype=np.int32), self.sections[0].words)
        names = [self.words[word] for word in unlisted if word > EOS_ID]
        for word in unlisted:
            if _NUMBER.fullmatch(self.words[word]) and not self.words[word].isdecimal():
                line = min(s.line[(s.words == word).any(1)].min(initial=2**32 - 1) for s in self.sections)
                raise InputError(f"a word is missing: {self.words[word]} stands in its place", self.path, int(line))
        if names:
            self.notes.append(f"{len(names):,} word(s) occur in longer n-grams only, not as 1-grams: {some(names)}")
        self._extend(1, unlisted[:, None], ZERO, np.zeros(len(unlisted), np.uint32))

    def _check_values(self, order: int) -> None:
        """Also leaves out what no sentence can hold, such as `</s> <s>`."""
        words, prob, backoff, line = section = self.sections[order - 1]
        if len(wrong := np.flatnonzero((prob > _ROUNDING) | (backoff > -10 * ZERO))):
            row = wrong[0]
            cause = (
                f"log10 probability {prob[row]:g}, above 0" if prob[row] > _ROUNDING else "too large a backoff weight"
            )
            raise InputError(f"{self._name(words[row])} has {cause}", self.path, int(line[row]))
        np.clip(prob, ZERO, 0, out=prob)
        np.maximum(backoff, ZERO, out=backoff)
        impossible = np.zeros(len(words), bool)
        for column in range(1, order):
            impossible |= (words[:, column] == BOS_ID) | (words[:, column - 1] == EOS_ID)
        if impossible.any():
            self.sections[order - 1] = Section(*(column[~impossible] for column in section))

    def _add_level(self, order: int) -> None:
        words, prob, backoff, line = self.sections[order - 1]
        history = find(self.levels, words[:, :-1])
        if len(orphans := np.flatnonzero(history < 0)):
            self._add_histories(order, orphans)
            history = find(self.levels, words[:, :-1])
        keys = make_keys(history, words[:, -1])
        rank = np.argsort(keys)
        keys = keys[rank]
        if len(again := np.flatnonzero(keys[1:] == keys[:-1])):
            first, second = rank[again], rank[again + 1]
            unequal = (prob[first] != prob[second]) | (
                (backoff[first] != backoff[second]) & (order < len(self.sections))
            )
            if unequal.any():
                rows = sorted((first[unequal][0], second[unequal][0]))
                cause = f"{self._name(words[rows[0]])} is repeated from line {line[rows[0]]}, with another value"
                raise InputError(cause, self.path, int(line[rows[1]]))
            keys, rank = np.delete(keys, again), np.delete(rank, again)
        self.levels.append(Level(keys, prob[rank], backoff[rank]))

    def _add_histories(self, order: int, orphans: np.ndarray) -> None:
        """Pruning may remove a history. It comes back with no backoff weight, and NaN until it can be scored."""
        words, _, _, line = self.sections[order - 1]
        histories, first = np.unique(words[orphans, :-1], axis=0, return_index=True)
        example = f"{self._name(words[orphans[0]])} on line {line[orphans[0]]}"
        self.notes.append(f"restored {len(histories):,} missing histories of {order}-grams, as for {example}")
        self._extend(order - 1, histories, np.nan, line[orphans[first]])
        self.levels.pop()
        self._add_level(order - 1)
