"""Scores lattices with a Hugging Face causal LM, which learned from text with capitals and punctuation."""

import functools
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch

from asr_fst.hub.source import Source
from asr_fst.hub.tree_lm import TreeLm
from asr_fst.lang.cleaning import UNSPACED
from asr_fst.lang.reserved import BOS, EOS
from asr_fst.lattice.lattice import Lattice
from asr_fst.lattice.scorer import History, scored

_BEAM = 11.0
_HISTORIES_A_WORD, _MOST_HISTORIES = 20, 10_000
_PROMPT_UTTERANCES, _PROMPT_TOKENS = 3, 100
_NONE = -1  # in place of a token: any punctuation, or no second form


class _Form(NamedTuple):
    tokens: tuple[int, ...]
    other: int  # the word's one token in the other case, if it has one in both


@dataclass(eq=False)
class _Node:
    children: dict[int, "_Node"] = field(default_factory=dict)
    row: int = 0  # of the logits

    def after(self, tokens: Sequence[int]) -> "_Node":
        node = self
        for token in tokens:
            node = node.children.setdefault(token, _Node())
        return node


class NeuralLm:
    """A `Scorer`. It first reads the `first_pass` of the utterances before, for their style and topic."""

    context = 5

    def __init__(self, name: str, first_pass: Mapping[str, Sequence[str]], precision: str = "auto") -> None:
        source = Source.find(name)
        self._lm, self._tokenizer = TreeLm(source, precision), source.load("AutoTokenizer")
        special = set(self._tokenizer.all_special_ids)
        texts = self._tokenizer.batch_decode([[n] for n in range(len(self._tokenizer))])
        self._marks = torch.tensor([n for n, text in enumerate(texts) if n in special or _is_mark(text)])
        self._form = functools.lru_cache(1 << 16)(self._find_form)
        self._said, self._places = list(first_pass.values()), {name: place for place, name in enumerate(first_pass)}
        self._start, self._stop = self._tokenizer.bos_token_id or self._tokenizer.eos_token_id or 0, self._encode(".")
        self._prompt = [self._start]

    def score(self, name: str, lattice: Lattice) -> Lattice:
        """The best part of an utterance's lattice, `scored`."""
        place = self._places[name]
        before = self._said[max(place - _PROMPT_UTTERANCES, 0) : place]
        tokens = [t for words in before for t in (*(t for word in words for t in self._form(word).tokens), *self._stop)]
        self._prompt, words = [self._start, *tokens[-_PROMPT_TOKENS:]], len(self._said[place]) + 2
        return scored(lattice, self, _BEAM, max(min(_HISTORIES_A_WORD * words, _MOST_HISTORIES), 4 * words))

    def _encode(self, text: str) -> tuple[int, ...]:
        return tuple(self._tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True))

    def _find_form(self, word: str) -> _Form:
        """In lower case or with a capital, whichever has fewer tokens, as a name has with one."""
        forms = (word.lower(), word.capitalize()) if word.isupper() or word.islower() else (word, word.lower())
        usual, other = (self._encode(form if UNSPACED.match(form) else " " + form) for form in forms)
        if len(other) < len(usual) or forms[1].partition("'")[0] == "I":
            usual, other = other, usual
        return _Form(usual, other[0] if len(usual) == len(other) == 1 and usual != other else _NONE)

    def costs(self, histories: Sequence[History], words: Sequence[str]) -> np.ndarray:
        """Any punctuation ends a sentence, and a word's probability is among the tokens that are none."""
        root = _Node()
        nodes: dict[History, _Node] = {(BOS,): root}
        asked: list[tuple[int, _Node, int, int]] = []
        for index, (history, word) in enumerate(zip(histories, words, strict=True)):
            known = next(size for size in range(len(history), 0, -1) if history[:size] in nodes)
            node = nodes[history[:known]]
            for size in range(known, len(history)):
                node = nodes[history[: size + 1]] = node.after(self._form(history[size]).tokens)
            tokens, other = _Form((_NONE,), _NONE) if word == EOS else self._form(word)
            asked += [(index, node.after(tokens[:at]), token, other) for at, token in enumerate(tokens)]
        tree, parents = self._depth_first(root)
        owner, rows, wanted, others = np.array([(index, node.row, *rest) for index, node, *rest in asked]).T
        shares, first = np.empty(len(asked)), 0
        for logits in self._lm.logits(tree, parents, range(len(self._prompt) - 1, len(tree))):
            here = np.flatnonzero((rows >= first) & (rows < first + len(logits)))
            chances, row, first = logits.softmax(1).cpu(), rows[here] - first, first + len(logits)
            marks, table = chances[:, self._marks].sum(1).numpy()[row], chances.numpy()
            written = table[row, wanted[here]] + np.where(others[here] == _NONE, 0, table[row, others[here]])
            shares[here] = np.where(wanted[here] == _NONE, marks, written / np.maximum(1 - marks, 1e-4))
        return np.bincount(owner, -np.log(shares.clip(1e-30, 1)), len(words))

    def _depth_first(self, root: _Node) -> tuple[list[int], list[int]]:
        """The tokens of the prompt and of the tree, and the parent of each. It numbers the nodes."""
        *tokens, last = self._prompt
        parents, waiting, first = list(range(-1, len(tokens) - 1)), [(last, root, len(tokens) - 1)], len(tokens)
        while waiting:
            token, node, parent = waiting.pop()
            node.row = len(tokens) - first
            waiting += [(*child, len(tokens)) for child in node.children.items()]
            tokens.append(token)
            parents.append(parent)
        return tokens, parents


def _is_mark(text: str) -> bool:
    """A token with part of a character decodes as U+FFFD."""
    return text != "'" and "\ufffd" not in text and not any(unicodedata.category(x)[0] in "LMN" for x in text)
