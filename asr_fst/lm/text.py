"""Reads a text with a sentence a line as word ids."""

import logging
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from asr_fst.errors import InputError
from asr_fst.jit import hot_kernel
from asr_fst.lang.reserved import BOS, EOS, MAX_WORD
from asr_fst.lang.word_table import LINE_END, WordTable
from asr_fst.lm.ngrams import BOS_ID, EOS_ID
from asr_fst.textio import read_blocks, split_fields

if TYPE_CHECKING:
    from asr_fst.lang.cleaning import Cleaner


@hot_kernel
def _write(fields: np.ndarray, starts: np.ndarray, words: np.ndarray, uses: np.ndarray, out: np.ndarray) -> int:
    """Field `f` stands for `words[starts[f]:starts[f + 1]]`. A sentence ends with its line, or at <s> or </s>."""
    count, inside = 0, False
    for field in fields:
        field = EOS_ID if field == LINE_END else field
        uses[field] += 1
        for index in range(starts[field], starts[field + 1]):
            is_word = words[index] > EOS_ID
            if is_word != inside:
                out[count], inside = BOS_ID if is_word else EOS_ID, is_word
                count += 1
            out[count] = words[index]
            count += is_word
    return count


class Sentences:
    """Gives blocks with the ids of `<s> word ... </s>` for each line with words, once. `words` grows as it goes.

    Each sentence of `held_out` takes one line out that is equal to it when clean.
    """

    def __init__(
        self,
        path: str | Path,
        utterance_ids: bool = False,
        cleaner: "Cleaner | None" = None,
        held_out: Iterable[Sequence[str]] = (),
    ) -> None:
        self.path, self._skips, self._cleaner = path, utterance_ids, cleaner
        self._unwanted, self._fields = Counter(map(tuple, held_out)), WordTable([BOS, EOS])
        self._ids: dict[str, int] = {}
        self._starts, self._words, self._uses, self._most = array("q", [0]), array("i"), array("q"), 1

    @property
    def words(self) -> list[str]:
        return list(self._ids)

    def __iter__(self) -> Iterator[np.ndarray]:
        line, total, held_out = 1, 0, self._unwanted.total()
        for block in read_blocks(self.path):
            block = self._cleaner.in_context(block.decode()).encode() if self._cleaner else block
            block = self._without_unwanted(block) if self._unwanted else block
            fields = self._fields.ids(block, self._skips)
            self._learn_fields(fields, line)
            starts, words, uses = (np.frombuffer(a, a.typecode) for a in (self._starts, self._words, self._uses))
            out = np.empty((self._most + 2) * len(fields) + 1, np.int32)
            size = _write(fields, starts, words, uses, out)
            del starts, words, uses  # An array cannot grow while it is viewed.
            line, total = line + int(np.count_nonzero(fields == LINE_END)), total + size
            yield out[:size]
        if held_out:
            message = "%s: left out %d of the %d held-out sentences"
            logging.getLogger(__name__).info(message, self.path, held_out - self._unwanted.total(), held_out)
        if not total:
            raise InputError("the text has no words", self.path)
        if self._cleaner:
            self._cleaner.log_changes(dict(zip(self._fields.words(2), self._uses[2:], strict=True)), self.path)

    def _learn_fields(self, fields: np.ndarray, line: int) -> None:
        for field in self._fields.words(len(self._uses)):
            if len(field.encode()) > MAX_WORD:
                line += fields[: np.argmax(fields == len(self._uses))].tolist().count(LINE_END)
                cause = f"a word is longer than the limit of {MAX_WORD} bytes; put spaces between words"
                raise InputError(cause, self.path, line)
            words = self._cleaner.lm_words(field) if self._cleaner else (field,)
            self._words.extend([self._ids.setdefault(word, len(self._ids)) for word in words])
            self._starts.append(len(self._words))
            self._uses.append(0)
            self._most = max(self._most, len(words))

    def _without_unwanted(self, block: bytes) -> bytes:
        """Blanks those lines, so that the others keep their numbers."""
        lines, cleaner = block.decode().split("\n"), self._cleaner
        for index, line in enumerate(lines):
            fields = split_fields(line)[self._skips :]
            words = tuple(chain.from_iterable(map(cleaner.words, fields)) if cleaner else fields)
            if words and self._unwanted[words]:
                self._unwanted[words] -= 1
                lines[index] = ""
        return "\n".join(lines).encode()


def count_words(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """How often each id occurs, up to the highest."""
    counts = np.zeros(0, np.int64)
    for ids in blocks:
        if (more := ids.max(initial=-1) + 1 - len(counts)) > 0:
            counts = np.pad(counts, (0, max(more, len(counts))))
        np.add.at(counts, ids, 1)
    return np.trim_zeros(counts, "b")
