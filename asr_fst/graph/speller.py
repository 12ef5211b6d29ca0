"""Open vocabulary: a token n-gram that spells out the LM's unknown word."""

import numpy as np

from asr_fst.fst.core import Fst
from asr_fst.graph.labels import BEGINS, ENDS
from asr_fst.graph.lg import SortedLexicon

UNKNOWN_COST = 4.5  # nats: one running word in ninety is unknown
_MAX_ARCS = 600_000


def with_unknown_cost(g: Fst, unigram: int, unknown: int, cost: float) -> tuple[Fst, int]:
    """G with the unknown word at this cost in its unigram state, and the state that the word then leads to."""
    first, last = g.offsets[unigram : unigram + 2]
    at = first + np.searchsorted(g.ilabel[first:last], unknown)
    if at < last and g.ilabel[at] == unknown:
        arcs, offsets = g.arcs.copy(), g.offsets
    else:
        arcs = np.insert(g.arcs, at, (unknown, unknown, cost, unigram))
        offsets = g.offsets + (np.arange(len(g.offsets)) > unigram)
    arcs["cost"][at] = cost
    return Fst(offsets, arcs, g.final), int(arcs["dst"][at])


def _probabilities(lexicon: SortedLexicon, base: int, depth: int, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lexicon's distinct labels, and the probability of each after every context (Witten-Bell smoothing).

    A context is the classes of the last `depth` tokens as digits in `base`, the latest lowest, and 0 before a word.
    """
    labels, symbol = np.unique(lexicon.labels, return_inverse=True)
    position = np.arange(len(symbol)) - np.repeat(lexicon.starts[:-1], np.diff(lexicon.starts))
    seen = np.bincount(symbol)
    begins = labels & BEGINS != 0
    # A word's first label has a distribution of its own, so the lowest order already knows where it stands.
    table = np.where((np.arange(base) == 0)[:, None] == begins, seen, 0.0)
    table /= np.maximum(table.sum(1, keepdims=True), 1)
    context = np.zeros(len(symbol), np.int64)
    for back in range(1, depth + 1):
        context += np.where(position >= back, classes[np.roll(lexicon.labels, back) >> 2], 0) * base ** (back - 1)
        counts = np.bincount(context * len(labels) + symbol, minlength=base**back * len(labels)).reshape(base**back, -1)
        kinds = np.maximum((counts > 0).sum(1, keepdims=True), 1)
        table = (counts + kinds * table[np.arange(base**back) % len(table)]) / (counts.sum(1, keepdims=True) + kinds)
    return labels, table


def build_speller(lexicon: SortedLexicon, num_tokens: int, first_olabel: int) -> Fst:
    """A token graph of any one word, which ends in its last state. Token `t` has output label `first_olabel + t`.

    It learns from the lexicon's words, each counted once, since rare words resemble those more than running text.
    Its order is the highest, up to 3, that fits in a fixed number of arcs.
    """
    width = len(np.unique(lexicon.labels))
    base, depth, classes = num_tokens, 1 + (num_tokens**2 * width <= _MAX_ARCS), np.arange(num_tokens)
    if num_tokens * width > _MAX_ARCS:
        base, classes = 2, np.minimum(classes, 1)
    labels, table = _probabilities(lexicon, base, depth, classes)
    size = len(table)
    following = np.where(labels & ENDS, size, (np.arange(size)[:, None] * base + classes[labels >> 2]) % size)
    reached = np.arange(size + 1) == 0
    for _ in range(depth + 1):
        reached[following[reached[:-1, None] & (table > 0)]] = True
    reached[size] = True
    src, symbol = np.nonzero(reached[:-1, None] & (table > 0))
    order = np.argsort(-table[src, symbol], kind="stable")
    src, symbol, number = src[order], symbol[order], reached.cumsum() - 1
    final = np.where(np.flatnonzero(reached) == size, 0, np.inf)
    olabels, costs = first_olabel + (labels[symbol] >> 2), -np.log(table[src, symbol])
    return Fst.from_arcs(number[src], number[following[src, symbol]], labels[symbol], olabels, costs, final)


def attach_speller(tokens: Fst, speller: Fst, after: int) -> Fst:
    """Appends the speller to a token graph, with its words leading to state `after`."""
    arcs = speller.arcs.copy()
    arcs["dst"] = np.where(speller.dst == speller.num_states - 1, after, speller.dst + tokens.num_states)
    offsets = np.concatenate([tokens.offsets, speller.offsets[1:-1] + tokens.num_arcs])
    return Fst(offsets, np.concatenate([tokens.arcs, arcs]), np.concatenate([tokens.final, speller.final[:-1]]))
