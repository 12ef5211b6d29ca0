"""How well an n-gram model predicts a text."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from asr_fst.errors import InputError
from asr_fst.lang.reserved import is_ordinary, some
from asr_fst.lm.ngrams import BOS_ID, EOS_ID, NgramModel, score
from asr_fst.lm.text import Sentences

if TYPE_CHECKING:
    from asr_fst.lang.cleaning import Cleaner

_BLOCK = 1 << 20


class Perplexity(NamedTuple):
    """`log10` sums over the known words and the sentence ends."""

    sentences: int
    words: int
    unknown: int
    log10: float

    @property
    def value(self) -> float:
        return 10 ** min(-self.log10 / (self.words - self.unknown + self.sentences), 300)


def perplexity(
    model: NgramModel, path: str | Path, utterance_ids: bool = False, cleaner: "Cleaner | None" = None
) -> Perplexity:
    """Scores a text with a sentence a line. An unknown word is not scored, and the next word backs off past it."""
    reader = Sentences(path, utterance_ids, cleaner)
    text, words = np.concatenate(list(reader)), reader.words
    ids = {word: index for index, word in enumerate(model.words) if index <= EOS_ID or is_ordinary(word)}
    text = np.array([ids.get(word, -1) for word in words], np.int32)[text]
    if text.max() <= EOS_ID:
        raise InputError(f"the model knows none of its words ({some(words[EOS_ID + 1 :])})", path)
    order = len(model.levels)
    # No n-gram holds `</s> <s>`, so a window may reach into the sentence before.
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(text, (order - 1, 0), constant_values=-1), order)
    blocks = (windows[first : first + _BLOCK] for first in range(0, len(text), _BLOCK))
    total = sum(score(model.levels, block[block[:, -1] > BOS_ID]).sum() for block in blocks)
    sentences = int((text == BOS_ID).sum())
    return Perplexity(sentences, len(text) - 2 * sentences, int((text < 0).sum()), float(total))
