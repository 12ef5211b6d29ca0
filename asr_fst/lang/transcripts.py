"""Millions of transcripts, as arrays."""

import re
import zlib
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from asr_fst.fst.core import frozen
from asr_fst.jit import hot_kernel, u64
from asr_fst.lang.word_table import LINE_END, WordTable
from asr_fst.textio import read_blocks, read_transcripts

if TYPE_CHECKING:
    from asr_fst.lang.cleaning import Cleaner

_FIRST_FIELD = re.compile(rb"[ \t]*([^ \t\n]*).*\n")
_LINES = 10_000  # that are joined into a block
_BASE = 0x100000001B3


@hot_kernel
def _fold(fields: np.ndarray, spans: np.ndarray, factors: np.ndarray, terms: np.ndarray, out: np.ndarray) -> None:
    for line in range(len(spans)):
        value = 0
        for at in range(spans[line, 0], spans[line, 1]):
            value = value * factors[u64(fields[at])] + terms[u64(fields[at])]
        out[line] = value


@hot_kernel
def _count(fields: np.ndarray, spans: np.ndarray, out: np.ndarray) -> None:
    for line in range(len(spans)):
        for at in range(spans[line, 0], spans[line, 1]):
            out[u64(fields[at])] += 1


@dataclass(frozen=True, eq=False, repr=False)
class Transcripts:
    """Line `i` has the `fields` from `spans[i, 0]` up to `spans[i, 1]`. Field `f` means the words `meanings[f]`."""

    meanings: Sequence[tuple[str, ...]]
    fields: np.ndarray
    spans: np.ndarray

    @classmethod
    def of_blocks(cls, blocks: Iterable[bytes], skip_first: bool = False) -> "Transcripts":
        """From blocks of whole lines."""
        table, held, ends = WordTable(), array("i"), [np.array([-1])]
        for block in blocks:
            ids = table.ids(block, skip_first)
            ends.append(np.flatnonzero(ids == LINE_END) + len(held))
            held.frombytes(ids.view(np.uint8).data)
        edges = np.concatenate(ends)
        spans = np.column_stack([edges[:-1] + 1, edges[1:]])
        return cls([(word,) for word in table.words()], frozen(np.frombuffer(held, np.int32)), spans)

    @classmethod
    def read(cls, path: Path) -> tuple[np.ndarray, "Transcripts"]:
        """The sorted utterance ids of a Kaldi text file, as bytes, and their transcripts."""
        found = [np.empty(0, "S1")]

        def with_ids_noted(block: bytes) -> bytes:
            block += b"\n" * (not block.endswith(b"\n"))
            found.append(np.array(_FIRST_FIELD.findall(block), "S"))
            return block

        lines = cls.of_blocks(map(with_ids_noted, read_blocks(path)), skip_first=True)
        named = np.flatnonzero((every := np.concatenate(found)) != b"")
        ids, first = np.unique(every[named], return_index=True)
        if len(ids) < len(named):
            read_transcripts(path)  # which refuses an id with two transcripts
        return ids, lines.take(named[first])

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, line: int) -> tuple[str, ...]:
        start, end = self.spans[line].tolist()
        return tuple(word for field in self.fields[start:end].tolist() for word in self.meanings[field])

    def take(self, lines: np.ndarray) -> "Transcripts":
        return replace(self, spans=self.spans[lines])

    def replaced(self, lines: np.ndarray, other: "Transcripts") -> "Transcripts":
        """With those of `other` in place of these lines, which are in order."""
        if len(lines) == len(self):
            return other
        spans, fields = self.spans.copy(), np.concatenate([self.fields, other.fields])
        spans[lines] = other.spans + len(self.fields)
        fields[len(self.fields) :] += len(self.meanings)
        return Transcripts([*self.meanings, *other.meanings], frozen(fields), spans)

    def _folded(self, factors: np.ndarray, terms: np.ndarray) -> np.ndarray:
        _fold(self.fields, self.spans, factors, terms, out := np.empty(len(self), np.int64))
        return out

    def sums(self, value: Callable[[str], int]) -> np.ndarray:
        """For each line, the sum of its words' values."""
        terms = np.array([sum(map(value, words)) for words in self.meanings], np.int64)
        return self._folded(np.ones_like(terms), terms)

    def hashes(self) -> np.ndarray:
        """A number for each line that depends only on its words."""
        pairs = np.empty((2, len(self.meanings)), np.uint64)
        for field, words in enumerate(self.meanings):
            factor, term = 1, 0
            for word in words:
                factor, term = factor * _BASE % 2**64, (term * _BASE + zlib.crc32(word.encode()) + 1) % 2**64
            pairs[:, field] = factor, term
        return self._folded(*pairs.view(np.int64))

    def counts(self) -> Counter[str]:
        _count(self.fields, self.spans, uses := np.zeros(len(self.meanings), np.int64))
        counts = Counter[str]()
        for field, count in zip(uses.nonzero()[0].tolist(), uses[uses > 0].tolist(), strict=True):
            for word in self.meanings[field]:
                counts[word] += count
        return counts

    def cleaned(self, cleaner: "Cleaner") -> "Transcripts":
        """As `cleaner.sentence` gives each. Most fields can be cleaned once, by themselves."""
        lines = np.flatnonzero(self.sums(cleaner.needs_context))
        parts = (lines[first : first + _LINES].tolist() for first in range(0, len(lines), _LINES))
        blocks = ("".join(cleaner.in_context(" ".join(self[i])) + "\n" for i in part).encode() for part in parts)
        result = self.replaced(lines, Transcripts.of_blocks(blocks)) if len(lines) else self
        return replace(result, meanings=[sum(map(cleaner.words, fields), ()) for fields in result.meanings])
