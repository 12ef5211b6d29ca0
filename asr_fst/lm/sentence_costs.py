"""Perplexity under a loaded LM, which is memory-mapped and so quick however large the ARPA file is."""

import math
from collections.abc import Sequence

import numpy as np

from asr_fst.fst.core import frozen
from asr_fst.jit import hot_kernel
from asr_fst.lang.reserved import is_ordinary
from asr_fst.lm.scorer import end_cost, word_cost
from asr_fst.lm.trie import MappedNgrams, Trie

_END = -1


@hot_kernel
def _total(trie: Trie, labels: np.ndarray) -> tuple[float, int]:
    """The cost and the number of the words that the LM has."""
    total, known, state = 0.0, 0, 0
    for label in labels:
        if label == _END:
            total, state = total + end_cost(trie, state), 0
            continue
        cost, after, lowest = word_cost(trie, state, label)
        if after >= 0:
            total, known, state = total + cost, known + 1, after
        else:
            state = lowest
    return total, known


def sentences_perplexity(lm: MappedNgrams, sentences: Sequence[Sequence[str]]) -> float | None:
    """Counted as `perplexity` counts it. None if the LM knows none of the words."""
    ids = lm.words.ids
    labels = [label for words in sentences for label in (*(ids.get(w, 0) * is_ordinary(w) for w in words), _END)]
    total, known = _total(lm.trie, frozen(labels, np.int32))
    return math.exp(min(total / (known + len(sentences)), 50)) if known else None
