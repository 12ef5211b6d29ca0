"""The one reader of ARPA files. It checks them, mends what has only one meaning, and holds little of their text."""

import re
from collections.abc import Iterator
from itertools import dropwhile, islice, takewhile
from pathlib import Path

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import MAX_SIZE
from asr_fst.lang.reserved import BOS, EOS, MAX_WORD, some
from asr_fst.lang.word_table import WordTable
from asr_fst.lm.builder import Builder
from asr_fst.lm.ngrams import EOS_ID, MAX_ORDER, ZERO, NgramModel, in_blocks
from asr_fst.lm.scan import BAD, FULL, Lines, scan_ngrams
from asr_fst.textio import read_blocks, read_fields, split_fields

_COUNT = re.compile(r"ngram[ \t]+([0-9]{1,18})[ \t]*=[ \t]*([0-9]{1,18})")
_HEADING = re.compile(r"\\(?:([0-9]{1,9})-grams:|end\\)")
_NUMBER = re.compile(r"[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?)|-inf(inity)?", re.IGNORECASE)
_ROUNDING = 1e-3  # some tools write a log-probability just above 0


def read_arpa(path: str | Path) -> NgramModel:
    """Reads an ARPA file, gzipped or not. The model's `notes` say what was mended."""
    return _Parser(path).model()


def arpa_words(path: str | Path) -> list[str]:
    """The words of an ARPA file. It reads no further than the 1-grams, and leaves all checks to `read_arpa`."""
    rows = dropwhile(["\\1-grams:"].__ne__, (fields for _, fields in read_fields(path)))
    return [row[1] for row in takewhile(lambda row: len(row) > 1, islice(rows, 1, None))]


class _Cursor:
    """A place in a text file: `position` in `block`, which is the start of line number `line`."""

    def __init__(self, path: str | Path) -> None:
        self._blocks, self.block, self.position, self.line = read_blocks(path), b"", 0, 1

    def peek(self) -> str:
        """The next line that is not blank, stripped; nothing at the end of the file."""
        while True:
            if self.position >= len(self.block):
                if (block := next(self._blocks, None)) is None:
                    return ""
                self.block, self.position = block, 0
            elif text := self.block[self.position : self.line_end].strip(b" \t"):
                return text.decode()
            else:
                self.skip()

    @property
    def line_end(self) -> int:
        return self.block.find(b"\n", self.position) % (len(self.block) + 1)

    def skip(self) -> None:
        self.position, self.line = self.line_end + 1, self.line + 1

    def find_header(self) -> bool:
        """Goes to the n-gram counts below a \\data\\ line, if there are any."""
        while text := self.peek():
            self.skip()
            if text.endswith("\\data\\") and _COUNT.match(self.peek()):
                return True
        return False


class _Parser:
    def __init__(self, path: str | Path) -> None:
        self.path, self.cursor, self.table, self.words = path, _Cursor(path), WordTable([BOS, EOS]), [BOS, EOS]
        self.counts = self._header()
        self.builder, self.unlisted, self.total = Builder(self.words, len(self.counts), path), list[str](), 0

    def _fault(self, cause: str) -> InputError:
        return InputError(cause, self.path, self.cursor.line)

    def model(self) -> NgramModel:
        for order, declared in enumerate(self.counts, 1):
            heading, before = _HEADING.fullmatch(text := self.cursor.peek()), self.total
            if heading and int(heading[1] or 0) == order:
                self.cursor.skip()
                for block in self._blocks(order):
                    self._check_words(block)
                    self._check_values(block)
                    self.builder.add(block)
            elif declared and text:
                raise self._fault(f"expected \\{order}-grams:, found {text[:80]!r}")
            self._check_count(order, declared, self.total - before)
            self.builder.end_order()
        self._check_end()
        if names := self.unlisted:
            note = f"{len(names):,} word(s) occur in longer n-grams only, not as 1-grams: {some(names)}"
            self.builder.notes.append(note)
        model = self.builder.model()
        parts = ((level, part) for level in model.levels for part in in_blocks(len(level.keys)))
        if not any(((x.keys[part] & 0xFFFFFFFF == EOS_ID) & (x.prob[part] > ZERO)).any() for x, part in parts):
            raise InputError(f"{EOS} is missing or has no probability, so no sentence could end", self.path)
        return model

    def _header(self) -> list[int]:
        if not self.cursor.find_header():
            raise InputError("this is not an ARPA file: it has no \\data\\ line with n-gram counts below", self.path)
        counts = {}
        while count := _COUNT.fullmatch(self.cursor.peek()):
            if int(count[1]) > MAX_ORDER:
                raise self._fault(f"order {int(count[1])} is past the limit of {MAX_ORDER}")
            counts[int(count[1])] = int(count[2])
            self.cursor.skip()
        if self.cursor.peek().startswith("ngram") or sorted(counts) != list(range(1, max([1, *counts]) + 1)):
            raise self._fault("expected a line `ngram N=COUNT` for each order from 1")
        return [counts[order] for order in sorted(counts)]

    def _blocks(self, order: int) -> Iterator[Lines]:
        cursor = self.cursor
        while cursor.peek()[:1] not in "\\":
            text, room = self.table.ready(cursor.block), len(cursor.block) // (2 * order + 2) + 2
            prob, backoff = np.empty((2, room), np.float32)
            out = Lines(np.empty((room, order), np.int32), prob, backoff, np.empty(room, np.uint32))
            place = np.array([cursor.position, cursor.line, 0])
            while (status := scan_ngrams(self.table.table, text, len(cursor.block), out, place)) == FULL:
                self.table.grow()
            cursor.position, cursor.line, rows = place.tolist()
            if status == BAD:
                raise self._fault(self._describe(order))
            self.total += rows
            if self.total > MAX_SIZE:
                raise InputError(f"there are more than the limit of {MAX_SIZE:,} n-grams", self.path)
            yield out.take(slice(rows))

    def _describe(self, order: int) -> str:
        fields = split_fields(text := self.cursor.peek())
        if self.cursor.line_end == len(self.cursor.block):
            return f"the file ends early, in the middle of a {order}-gram"
        if any(len(field.encode()) > MAX_WORD for field in fields):
            return f"a word is longer than the limit of {MAX_WORD} bytes"
        if len(fields) in (order + 1, order + 2):
            number = fields[-1] if _NUMBER.fullmatch(fields[0]) else fields[0]
            return f"{number[:40]!r} is not a log10 probability or backoff weight, in {text[:80]!r}"
        return f"expected a log10 probability, {order} word(s) and perhaps a backoff weight, found {text[:80]!r}"

    def _check_words(self, block: Lines) -> None:
        new = self.table.words(first := len(self.words))
        self.words += new
        for index, word in enumerate(new if block.words.shape[1] > 1 else [], first):
            if _NUMBER.fullmatch(word) and not word.isdecimal():
                line = int(block.line[(block.words == index).any(1)][0])
                raise InputError(f"a word is missing: {word} stands in its place", self.path, line)
            self.unlisted.append(word)

    def _check_values(self, block: Lines) -> None:
        words, prob, backoff, line = block
        if len(wrong := np.flatnonzero((prob > _ROUNDING) | (backoff > -10 * ZERO))):
            row = wrong[0]
            cause = (
                f"log10 probability {prob[row]:g}, above 0" if prob[row] > _ROUNDING else "too large a backoff weight"
            )
            raise InputError(f"{self.builder.name(words[row])} has {cause}", self.path, int(line[row]))
        np.clip(prob, ZERO, 0, out=prob)
        np.maximum(backoff, ZERO, out=backoff)

    def _check_count(self, order: int, declared: int, found: int) -> None:
        if found < declared:
            cause = f"{found:,} of the {declared:,} declared {order}-grams were found"
            if not self.cursor.peek():
                raise InputError(f"the file ends early: {cause}", self.path)
            raise self._fault(f"the header is wrong or lines are lost: {cause}")
        if found > declared:
            self.builder.notes.append(f"the header declares {declared:,} {order}-grams; all {found:,} were read")

    def _check_end(self) -> None:
        text, line = self.cursor.peek(), self.cursor.line
        if text.startswith("\\end\\"):
            if self.cursor.find_header():
                raise InputError("a second model follows \\end\\; keep one model in a file", self.path, line)
        elif text:
            raise self._fault(f"expected \\end\\ after the {len(self.counts)}-grams, found {text[:80]!r}")
        elif self.cursor.block.endswith(b"\n"):
            self.builder.notes.append("\\end\\ is missing, but every declared n-gram is there")
        else:
            raise InputError("the file ends early: \\end\\ is missing, and the last line is not complete", self.path)
