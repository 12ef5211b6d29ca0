"""Open vocabulary: a token n-gram that spells out the LM's unknown word."""

import numpy as np

from asr_fst.fst.core import Fst
from asr_fst.graph.lg import SortedLexicon
from asr_fst.hmm.labels import BEGINS, ENDS
from asr_fst.lang.lang import Lang
from asr_fst.lang.spelling import token_text

UNKNOWN_COST = 4.5  # nats: one running word in ninety is unknown
_DISCOUNTED = 0.7  # the share of their probability that rare words give up for new ones
_MAX_ARCS = 600_000


def estimate_unknown_cost(g: Fst, unigram: int) -> float:
    """As Good and Turing would: a new word needs a new bigram, and is then as common as the rarest words together."""
    own = g.arcs[g.offsets[unigram] : g.offsets[unigram + 1]]
    chances, first = np.exp(-own["cost"]), g.arcs[g.offsets[own["dst"]].clip(max=g.num_arcs - 1)]
    backoffs = np.where(first["ilabel"] == 0, np.exp(-first["cost"]), own["dst"] == unigram)
    rarest = chances[chances <= 1.001 * np.quantile(chances, 0.3)].sum() if len(own) else 0
    return float(np.clip(-np.log(1e-9 + _DISCOUNTED * rarest * (chances @ backoffs)), 0, UNKNOWN_COST))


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


def _spelling_labels(lang: Lang) -> np.ndarray:
    """The token-graph labels that a written word can have, given how the lang dir marks a word's start or end."""
    assert lang.speller is not None
    start, end = lang.speller.start, lang.speller.end
    labels = []
    for index, token in enumerate(lang.tokens.symbols[1 : lang.num_tokens], 1):
        written = bool(token_text(token)) and index != lang.silence
        if token and (written or token in (start, end)):
            begins = [BEGINS * token.startswith(start)] if start else [0, BEGINS][: 1 + written]
            ends = [ENDS * (token == end)] if end else [0, ENDS][: 1 + written]
            labels += [4 * index + first + last for first in begins for last in ends]
    return np.sort(labels)


def _probabilities(
    lexicon: SortedLexicon, labels: np.ndarray, base: int, depth: int, classes: np.ndarray
) -> np.ndarray:
    """The probability of each label after every context, with Witten-Bell smoothing.

    A context is the classes of the last `depth` tokens as digits in `base`, the latest lowest, and 0 before a word.
    """
    known, width = np.isin(lexicon.labels, labels), len(labels)
    symbol = np.searchsorted(labels, lexicon.labels[known])
    position = np.arange(len(known)) - np.repeat(lexicon.starts[:-1], np.diff(lexicon.starts))
    # A word's first label has a distribution of its own, so the lowest order already knows where it stands.
    table = np.where(
        (np.arange(base) == 0)[:, None] == (labels & BEGINS != 0), np.bincount(symbol, None, width) + 0.5, 0
    )
    table /= np.maximum(table.sum(1, keepdims=True), 0.5)
    context = np.zeros(len(known), np.int64)
    for back in range(1, depth + 1):
        context += np.where(position >= back, classes[np.roll(lexicon.labels, back) >> 2], 0) * base ** (back - 1)
        counts = np.bincount(context[known] * width + symbol, None, base**back * width).reshape(-1, width)
        lower = table[np.arange(len(counts)) % len(table)]
        kinds = np.maximum((counts > 0).sum(1, keepdims=True), 1)
        table = (counts + kinds * lower) / (counts.sum(1, keepdims=True) + kinds)
    return table


def build_speller(lang: Lang, lexicon: SortedLexicon, first_olabel: int) -> Fst:
    """A token graph of any one word, which ends in its last state. Token `t` has output label `first_olabel + t`.

    It learns from the lexicon's words, each counted once, since rare words resemble those more than running text.
    Its order is the highest, up to 3, that fits in a fixed number of arcs.
    """
    labels, base = _spelling_labels(lang), lang.num_tokens
    depth, classes = 1 + (base**2 * len(labels) <= _MAX_ARCS), np.arange(base)
    if base * len(labels) > _MAX_ARCS:
        base, classes = 2, np.minimum(classes, 1)
    table = _probabilities(lexicon, labels, base, depth, classes)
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
