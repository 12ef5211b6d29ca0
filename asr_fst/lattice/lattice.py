"""Word lattices: best paths, confidences, pruning and oracle errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import ARC, Fst
from asr_fst.fst.determinize import determinize
from asr_fst.fst.distance import arc_posteriors
from asr_fst.fst.paths import best_arcs, nbest, prune, shortest_path
from asr_fst.fst.symbols import SymbolTable
from asr_fst.lattice.hypothesis import Hypothesis
from asr_fst.lattice.oracle import oracle_errors

_ATTRS = {"acoustic": np.float32, "lm": np.float32, "spelling": np.float32, "start": np.int32, "end": np.int32}


@dataclass(frozen=True, eq=False)
class Lattice:
    """An acceptor of words whose arcs all lead to higher states, and whose last state alone is final.

    Arcs have the attributes `start` and `end` (frames), `lm` (the unweighted LM cost), `spelling` (the part of
    that which is the speller's) and `acoustic` (every other cost). An arc costs
    `acoustic + lm_weight * lm + word_penalty`; costs are exact over a whole path, but may sit on a neighbouring arc.
    """

    fst: Fst
    lm_weight: float
    word_penalty: float
    complete: bool  # False if the search reached no final state
    unknown_cost: float | None = None  # the graph's, if its vocabulary is open

    @classmethod
    def from_columns(
        cls,
        columns: Mapping[str, np.ndarray],
        names: Sequence[str],
        num_states: int,
        lm_weight: float,
        word_penalty: float,
        complete: bool,
    ) -> "Lattice":
        """From arcs in any order: their attributes, `src`, `dst`, and `word`, which indexes `names` ("" for none)."""
        src, dst, word = columns["src"], columns["dst"], columns["word"]
        forward = src.min() >= 0 and (dst > src).all() and dst.max() < num_states
        if not (forward and 0 <= word.min() <= word.max() < len(names)):
            raise InputError("an arc's states or word are out of range")
        ids = {"": 0}
        labels = np.array([ids.setdefault(name, len(ids)) for name in names], np.int32)
        words, order = SymbolTable(ids), src.argsort(kind="stable")
        attrs = {name: columns[name][order].astype(dtype, copy=False) for name, dtype in _ATTRS.items()}
        arcs, final = np.empty(len(src), ARC), np.full(num_states, np.inf, np.float32)
        arcs["dst"], final[-1] = dst[order], 0
        arcs["ilabel"] = arcs["olabel"] = labels[word[order]]
        arcs["cost"] = path_costs(attrs, arcs, lm_weight, word_penalty)
        offsets = src[order].searchsorted(np.arange(num_states + 1))
        return cls(Fst(offsets, arcs, final, attrs, words, words), lm_weight, word_penalty, complete)

    @property
    def words(self) -> SymbolTable:
        """The lattice's own small table."""
        assert self.fst.osymbols is not None
        return self.fst.osymbols

    def weighted(self, lm_weight: float, word_penalty: float | None = None) -> "Lattice":
        """The same lattice under other weights."""
        penalty = self.word_penalty if word_penalty is None else word_penalty
        if (lm_weight, penalty) == (self.lm_weight, self.word_penalty):
            return self
        arcs = self.fst.arcs.copy()
        arcs["cost"] = path_costs(self.fst.attrs, arcs, lm_weight, penalty)
        return replace(self, fst=replace(self.fst, arcs=arcs), lm_weight=lm_weight, word_penalty=penalty)

    def best(self) -> Hypothesis:
        return self._hypothesis(self.fst, best_arcs(self.fst))

    def best_words(self, weights: Sequence[tuple[float, float]]) -> list[list[str]]:
        """The best words under each pair of LM weight and word penalty."""
        fst, symbols, steps = self.fst, self.words.symbols, self.fst.num_states - 1
        lm_weights, penalties = np.array(weights, np.float32).T[:, :, None]
        # All the weighted copies, end to end, are one graph with one best path.
        copies = np.tile(fst.arcs.view(np.int32), len(weights)).view(ARC).reshape(len(weights), -1)
        copies["cost"] = path_costs(fst.attrs, fst.arcs, lm_weights, penalties)
        copies["dst"] += steps * np.arange(len(weights))[:, None]
        offsets = np.append(fst.offsets[:steps] + fst.num_arcs * np.arange(len(weights))[:, None], [copies.size] * 2)
        final = np.full(len(offsets) - 1, np.inf, np.float32)
        final[-1] = 0
        path = best_arcs(Fst(offsets, copies.reshape(-1), final))
        results: list[list[str]] = [[] for _ in weights]
        for copy, label in zip((path // fst.num_arcs).tolist(), fst.olabel[path % fst.num_arcs].tolist(), strict=True):
            if label:
                results[copy].append(symbols[label])
        return results

    def nbest(self, n: int) -> list[Hypothesis]:
        """The best path of each of the `n` best word sequences."""
        return [self._hypothesis(path, np.arange(path.num_arcs)) for path in nbest(self.fst, n)]

    def pruned(self, beam: float) -> "Lattice":
        """Only the arcs on some path within `beam` of the best."""
        return replace(self, fst=prune(self.fst, beam))

    def with_confidences(self, hypothesis: Hypothesis) -> Hypothesis:
        """Gives each word the posterior of that word being said at the middle of its time."""
        if self.fst.num_arcs < self.fst.num_states or not hypothesis.words:
            return replace(hypothesis, confidences=[1.0] * len(hypothesis.words))
        moments, shares = self._word_posteriors
        labels = np.array([self.words.ids.get(word, 0) for word in hypothesis.words], np.int64)
        middles = (labels << 32) + (np.add(hypothesis.starts, hypothesis.ends) - 1) // 2
        return replace(hypothesis, confidences=shares[moments.searchsorted(middles, "right")].clip(0, 1).tolist())

    def oracle_errors(self, reference: Sequence[str]) -> int:
        """The fewest word errors of any path."""
        return oracle_errors(self.fst, [self.words.ids.get(word, -1) for word in reference])

    @cached_property
    def _word_posteriors(self) -> tuple[np.ndarray, np.ndarray]:
        """Sorted keys of (word, frame) at which a word's posterior changes, and its value before and after each.

        Paths with the same words at the same times differ only in backoff or inner alignment, and count once.
        """
        fst = self.fst
        words = fst.ilabel.astype(np.int64) << 32
        starts, ends = words + fst.attrs["start"], words + fst.attrs["end"]
        order = np.lexsort((ends, starts))
        starts, ends = starts[order], ends[order]
        new = np.ones(len(order), bool)
        new[1:] = (starts[1:] != starts[:-1]) | (ends[1:] != ends[:-1])
        arcs = fst.arcs.copy()
        arcs["ilabel"][order], arcs["olabel"] = new.cumsum(), 0
        try:
            merged = determinize(Fst(fst.offsets, arcs, fst.final))
        except InputError:  # too dense, and the best paths hold nearly all of the probability
            return self.thinned()._word_posteriors
        shares = np.bincount(merged.ilabel, arc_posteriors(merged), np.count_nonzero(new) + 1)[1:]
        moments = np.concatenate([starts[new], ends[new]])
        order = moments.argsort()
        return moments[order], np.concatenate([[0], np.concatenate([shares, -shares])[order].cumsum()])

    def thinned(self) -> "Lattice":
        """About the better half of the arcs, for work that a dense lattice would make too large."""
        behind = -np.log(np.maximum(arc_posteriors(self.fst, "tropical"), 1e-300))
        half = self.pruned(max(float(np.median(behind)) - 1e-3, 0))
        if half.fst.num_arcs < self.fst.num_arcs:
            return half
        return replace(self, fst=shortest_path(self.fst))  # the paths are tied

    def _hypothesis(self, fst: Fst, path: np.ndarray) -> Hypothesis:
        arcs = fst.arcs[path]
        named, symbols = path[arcs["olabel"] != 0], self.words.symbols
        words = [symbols[label] for label in fst.olabel[named].tolist()]
        starts, ends = (fst.attrs[name][named].tolist() for name in ("start", "end"))
        return Hypothesis(words, starts, ends, float(arcs["cost"].sum(dtype=np.float64)), self.complete)


def path_costs(attrs: Mapping[str, np.ndarray], arcs: np.ndarray, lm_weight: Any, word_penalty: Any) -> np.ndarray:
    """The cost of each arc under these weights. Columns of weights give a row of costs for each."""
    return attrs["acoustic"] + np.float32(lm_weight) * attrs["lm"] + np.float32(word_penalty) * (arcs["olabel"] != 0)
