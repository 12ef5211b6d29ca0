"""An n-gram model of graphones, as a backoff acceptor of the kind that `lm/scorer.py` reads."""

from contextlib import closing

import numpy as np

from asr_fst.fst.core import Fst
from asr_fst.g2p.align import Sequences
from asr_fst.io.spill import Spill
from asr_fst.lm.builder import in_memory
from asr_fst.lm.kneser_ney import Estimate
from asr_fst.lm.ngrams import BOS_ID, EOS_ID, NgramModel, make_keys

FIRST_LABEL = EOS_ID + 1  # the label of graphone 0


def graphone_ngram(entries: Sequences, order: int, backward: bool = False) -> NgramModel:
    """A Kneser-Ney model of the entries, read from either end. Every graphone up to the last must occur."""
    ends = entries.offsets[1:] + 2 * np.arange(1, len(entries.offsets))
    text = np.full(ends[-1], -1, np.int32)
    text[ends - 1], text[ends - 2 - np.diff(entries.offsets)] = (BOS_ID, EOS_ID) if backward else (EOS_ID, BOS_ID)
    text[text < 0] = entries.ids + FIRST_LABEL
    names = list(map(str, range(text.max() + 1)))
    with closing(Spill()) as spill:
        spill.add("text", text[::-1] if backward else text)
        return in_memory(Estimate(spill, names, [0] * order, np.ones(len(names), bool), quiet=True))


def acceptor(model: NgramModel) -> Fst:
    """The graph of a model that is not pruned, whose word ids are its labels.

    It is written straight from the model's arrays, as going through an ARPA file takes longer than all of learning.
    """
    # Each n-gram below the top order is a state, unless it ends the word. The empty history is state 1.
    histories, suffixes, size = np.ones(1, np.int32), np.zeros(1, np.int64), 2
    backoffs, arcs, endings = [], [], []
    for order, level in enumerate(model.levels, 1):
        history, word, cost = level.history, level.word, -np.log(10, dtype=np.float32) * level.prob
        if order == 1:
            suffixes = np.zeros(len(word), np.int64)
        else:
            suffixes = np.searchsorted(model.levels[order - 2].keys, make_keys(suffixes[history], word))
        src, lower = histories[history], histories[suffixes]
        is_state = (word != EOS_ID) & (order < len(model.levels))
        is_new = is_state & (word != BOS_ID)
        histories = np.where(is_state, size - 1 + is_new.cumsum(dtype=np.int32), lower)
        histories[word == BOS_ID], size = 0, size + int(is_new.sum())
        backoff = -np.log(10, dtype=np.float32) * level.backoff[is_state]
        backoffs.append((histories[is_state], lower[is_state], np.zeros(len(backoff), np.int32), backoff))
        arcs.append([column[word >= FIRST_LABEL] for column in (src, histories, word.astype(np.int32), cost)])
        endings.append((src[word == EOS_ID], cost[word == EOS_ID]))
    final = np.full(size, np.inf, np.float32)
    for states, costs in endings:
        final[states] = costs
    src, dst, label, cost = map(np.concatenate, zip(*backoffs, *arcs, strict=True))
    return Fst.from_arcs(src, dst, label, label, cost, final)
