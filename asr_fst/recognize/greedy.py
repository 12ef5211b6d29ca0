"""Reads a CTC model's output with no lexicon or LM."""

import numpy as np

from asr_fst.fst.symbols import SymbolTable
from asr_fst.lang.spelling import WORD_START, Speller, token_text
from asr_fst.lattice.hypothesis import Hypothesis


def greedy_words(log_probs: np.ndarray, tokens: SymbolTable, confidences: bool = False) -> Hypothesis:
    """The words of each frame's best token. Where the tokens mark no boundaries, each is a word.

    A word's confidence is the least certainty of the frames within and beside it.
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
    least = None
    if confidences and words:
        middles = [0, *((end + start) // 2 for end, start in zip(ends, starts[1:], strict=False))]
        least = np.minimum.reduceat(_certainties(log_probs, edges), middles).round(3).tolist()
    return Hypothesis(words, starts, ends, -float(log_probs.max(1).sum()), confidences=least)


def _certainties(log_probs: np.ndarray, edges: list[int]) -> np.ndarray:
    """For each frame, the chance that no token is added there, or that of its own token, at its peak, if that is less.

    Between the blank and the tokens beside it, doubt is only about time.
    """
    chances, best, frames = np.exp(log_probs, dtype=float), log_probs.argmax(1), np.arange(len(log_probs))
    before = best[np.maximum.accumulate(frames * (best > 0))]
    after = best[np.minimum.accumulate(np.where(best > 0, frames, frames[-1])[::-1])[::-1]]
    peaks = np.maximum.reduceat(chances.max(1), edges[:-1]).repeat(np.diff(edges))
    chances[:, 0] = chances[frames, before] = chances[frames, after] = 0
    return np.minimum(1 - chances.sum(1), np.where(best > 0, peaks, 1))
