"""An n-gram model as a memory-mapped trie, which scores lattices with no G.

Its *nodes* are the n-grams, order by order. A unigram's node is its word's id, so node 0 is <s>, where sentences start.
A *state* is a node below the top order, or the number after those: the empty history.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import offsets_of
from asr_fst.fst.symbols import SymbolTable
from asr_fst.io.store import load_arrays, save_arrays
from asr_fst.jit import i64, implements, inline, load_eight
from asr_fst.lang.reserved import EPS, find_unknown
from asr_fst.lm.ngrams import EOS_ID, MAX_ORDER, NgramModel, in_blocks
from asr_fst.lm.scorer import end_cost, word_cost

VERSION = 1
_MEMO = 1 << 18
_COST = -math.log(10)  # times a log10


class Trie(NamedTuple):
    """The children of node `n` are those from `first[n]` up to `first[n + 1]`, in order of their words.

    To check a large file would take longer than to use it, so kernels keep every index in bounds themselves.
    """

    words: np.ndarray  # each node's last word, in `width` bytes; then eight more bytes
    prob: np.ndarray
    backoff: np.ndarray  # of each node below the top order
    first: np.ndarray
    width: int
    unigrams: int
    memo: np.ndarray  # some states, each beside the one that it backs off to; threads may share it


@inline
def _word(trie: Trie, node: int) -> int:
    return load_eight(trie.words, node * trie.width) & ((1 << 8 * trie.width) - 1)


@inline
def _child(trie: Trie, state: int, word: int) -> int:
    """The node of a state's history and one more word, or -1."""
    if state >= len(trie.backoff):
        return word if word < trie.unigrams else -1
    low, end = i64(trie.first[state]), min(i64(trie.first[state + 1]), len(trie.prob))
    size = end - low
    while size > 1:
        low += (size >> 1) * (_word(trie, low + (size >> 1)) <= word)
        size -= size >> 1
    return low if size == 1 and _word(trie, low) == word else -1


@inline
def _parent(trie: Trie, node: int) -> int:
    low, size = 0, len(trie.backoff)
    while size > 1:
        low += (size >> 1) * (trie.first[low + (size >> 1)] <= node)
        size -= size >> 1
    return low


@inline
def _longest_suffix(trie: Trie, node: int) -> int:
    """The longest n-gram that a node's words end in, other than itself. The file keeps no link to it."""
    length, ancestor = 1, node
    while ancestor >= trie.unigrams and length < MAX_ORDER:
        length, ancestor = length + 1, _parent(trie, ancestor)
    for size in range(length - 1, 0, -1):
        found = len(trie.backoff)
        for back in range(size - 1, -1, -1):
            ancestor = node
            for _ in range(back):
                ancestor = _parent(trie, ancestor)
            found = _child(trie, found, _word(trie, ancestor))
            if found < 0:
                break
        if 0 <= found < node:
            return found
    return len(trie.backoff)


@inline
def _lower(trie: Trie, state: int) -> int:
    """The state that one backs off to."""
    if state < trie.unigrams:
        return len(trie.backoff)
    known = trie.memo[state & (_MEMO - 1)]
    if known >> 32 != state:
        known = trie.memo[state & (_MEMO - 1)] = state << 32 | _longest_suffix(trie, state)
    return known & 0xFFFFFFFF


@inline
def _find(trie: Trie, state: int, word: int) -> tuple[float, int, int]:
    """Backs off until the word is there. Gives the cost of that, the word's node or -1, and the state reached."""
    cost = 0.0
    while True:
        node = _child(trie, state, word) if word > 0 else -1
        if node >= 0 or state >= len(trie.backoff):
            return cost, node, state
        cost, state = cost + _COST * trie.backoff[state], _lower(trie, state)


@implements(word_cost, Trie)
def _word_cost(trie: Trie, state: int, word: int) -> tuple[float, int, int]:
    cost, node, found = _find(trie, i64(state), i64(word))
    if node < 0:
        return cost, -1, found
    cost, state, empty = cost + _COST * trie.prob[node], found, len(trie.backoff)
    # A history that nothing follows is no state to stay in: its backoff is paid at once, so that more paths meet.
    while node >= empty or trie.first[node] == trie.first[node + 1]:
        cost += _COST * trie.backoff[node] if node < empty else 0.0
        if state == empty:
            return cost, empty, found
        _, node, state = _find(trie, _lower(trie, state), i64(word))
        node = max(node, 0)
    return cost, node, found


@implements(end_cost, Trie)
def _end_cost(trie: Trie, state: int) -> float:
    cost, node, _ = _find(trie, i64(state), EOS_ID)
    return cost + _COST * trie.prob[node]


@dataclass(frozen=True, eq=False, repr=False)
class MappedNgrams:
    """As a `LanguageModel`, its `words` have no sentence marks, and `unknown` is an id or 0."""

    trie: Trie
    words: SymbolTable
    unknown: int
    notes: list[str]

    @property
    def unigram_costs(self) -> np.ndarray:
        return _COST * self.trie.prob[EOS_ID + 1 : self.trie.unigrams]

    @classmethod
    def load(cls, path: Path) -> "MappedNgrams":
        meta, arrays = load_arrays(path, "n-gram", VERSION)
        words = SymbolTable.from_array(arrays.pop("names"))
        trie = Trie(**arrays, width=_width(len(words)), unigrams=len(words), memo=np.zeros(_MEMO, np.int64))
        sizes = len(trie.words), len(trie.first), trie.first.dtype
        if sizes != (len(trie.prob) * trie.width + 8, len(trie.backoff) + 1, np.uint32) or len(words) > len(trie.prob):
            raise InputError("the file is damaged", path)
        return cls(trie, words, meta["unknown"], meta["notes"])


def _width(words: int) -> int:
    return (words.bit_length() + 7) // 8


def write_trie(model: NgramModel, path: Path) -> None:
    starts, width = offsets_of(model.counts), _width(len(model.words))
    words, first = np.zeros(starts[-1] * width + 8, np.uint8), np.zeros(starts[-2] + 1, np.uint32)
    for order, level in enumerate(model.levels):
        for part in in_blocks(len(level.keys)):
            keys, at = level.keys[part], (starts[order] + part.start) * width
            for byte in range(width):
                words[at + byte : at + len(keys) * width : width] = keys.view(np.uint8)[byte::8]
            if order:
                children = np.bincount((keys >> 32) - (parent := keys[0] >> 32)).astype(np.uint32)
                first[starts[order - 1] + parent + 1 :][: len(children)] += children
    first[0] = len(model.words)
    prob = np.concatenate([level.prob for level in model.levels])
    backoff = np.concatenate([np.empty(0, np.float32), *(level.backoff for level in model.levels[:-1])])
    names, unknown = SymbolTable([EPS, "", *model.words[EOS_ID + 1 :]]), find_unknown(model.words)
    meta = {"unknown": model.words.index(unknown) if unknown else 0, "notes": model.notes}
    arrays = {"words": words, "prob": prob, "backoff": backoff, "first": first.cumsum(out=first)}
    save_arrays(path, "n-gram", VERSION, meta, arrays | {"names": names.to_array()})
