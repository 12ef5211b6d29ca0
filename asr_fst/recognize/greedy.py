"""Reads a CTC model's output with no lexicon or LM."""

import numpy as np

from asr_fst.fst.symbols import SymbolTable
from asr_fst.lang.spelling import WORD_START, Speller, token_text
from asr_fst.lattice.hypothesis import Hypothesis


def greedy_words(log_probs: np.ndarray, tokens: SymbolTable, confidences: bool = False) -> Hypothesis:
    """The words of each frame's best token. Where the tokens mark no boundaries, each is a word.

    A word's confidence is the least probability of those tokens, and of the blanks within and beside it.
    """
    marks, best = Speller.for_tokens(tokens), log_probs.argmax(1)
    edges = np.flatnonzero(np.diff(best, prepend=-1, append=-1)).tolist()
    words: list[str] = []
    starts: list[int] = []
    ends: list[int] = []
    inside = False
    for start, end in zip(edges, edges[1:], strict=False):
        token = tokens[best[start]]
        if token == marks.end or token.startswith(WORD_START):
            inside = False
        if best[start] and (text := token_text(token)):
            if inside:
                words[-1], ends[-1] = words[-1] + text, end
            else:
                words.append(text)
                starts.append(start)
                ends.append(end)
            inside = bool(marks.start or marks.end)
    peaks = log_probs.max(1)
    middles = [0, *((end + start) // 2 for end, start in zip(ends, starts[1:], strict=False))]
    least = (
        np.exp(np.minimum.reduceat(peaks, middles), dtype=float).round(3).tolist() if confidences and words else None
    )
    return Hypothesis(words, starts, ends, -float(peaks.sum()), confidences=least)
