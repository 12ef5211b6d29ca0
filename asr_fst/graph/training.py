"""Token graphs for training: a transcript's, and the denominator's."""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from asr_fst.fst.core import Fst
from asr_fst.graph.context import apply_context
from asr_fst.hmm.context_tree import ContextTree
from asr_fst.hmm.labels import token_labels
from asr_fst.lang.lang import Lang

_CACHED_GRAPHS = 20_000

Arc = tuple[int, int, int, int, float]  # source, destination, input label, output label, cost
Ways = Sequence[tuple[list[int], float]]  # to say a word: the labels and the cost of each


def from_arc_list(arcs: Sequence[Arc], final: Sequence[float]) -> Fst:
    src, dst, ilabel, olabel, cost = np.array(arcs).reshape(-1, 5).T
    return Fst.from_arcs(src, dst, ilabel, olabel, cost, final)


def word_labels(tokens: Sequence[int]) -> list[int]:
    """The token-graph labels of one pronunciation."""
    return token_labels(np.array(tokens), np.array([0, len(tokens)])).tolist()


def transcript_arcs(words: Sequence[Ways], silence: int, sil_prob: float) -> tuple[list[Arc], list[float], list[int]]:
    """The arcs and final costs of a transcript's graph, and the state before each word and after the last."""
    sil_prob = sil_prob if silence else 0.0
    arcs: list[Arc] = []
    between, size = [0], 1
    for position in range(len(words) + 1):
        sources = {between[-1]: -math.log1p(-sil_prob)}
        if sil_prob:
            arcs.append((between[-1], size, 4 * silence, 0, -math.log(sil_prob)))
            sources[size], size = 0.0, size + 1
        if position == len(words):
            break
        between.append(size)
        size += 1
        for labels, cost in words[position]:
            states = [*range(size, size + len(labels) - 1), between[-1]]
            size += len(labels) - 1
            arcs += [(state, states[0], labels[0], position + 1, cost + more) for state, more in sources.items()]
            arcs += [(states[k - 1], states[k], labels[k], 0, 0.0) for k in range(1, len(labels))]
    return arcs, [sources.get(state, math.inf) for state in range(size)], between


class TranscriptGraphs:
    """Makes the token graph of a transcript: all pronunciations, with optional silence around the words."""

    def __init__(self, lang: Lang, tree: ContextTree | None = None) -> None:
        self.lang, self.tree = lang, tree
        self._labels = token_labels(lang.prons.tokens, lang.prons.offsets)
        self.known = functools.cache(self._known)
        self.graph = functools.lru_cache(_CACHED_GRAPHS)(self._graph)

    def _known(self, word: str) -> list[tuple[list[int], float]]:
        """The labels and cost of each pronunciation that the lexicon lists, or else of the word's spelling."""
        if listed := self.lang.pronunciations(self.lang.words.ids.get(word, 0), self._labels):
            return listed
        spelled = self.lang.spell(word)
        return [(word_labels(spelled), 0.0)] if spelled else []

    def pronunciations(self, word: str) -> list[tuple[list[int], float]]:
        """A word's own pronunciations, or else the unknown word's, which may have none."""
        return self.known(word) or self.lang.pronunciations(self.lang.unknown, self._labels)

    def _graph(self, words: tuple[str, ...]) -> Fst:
        """It has no epsilon. The output label on a word's first arc is the word's position, from 1."""
        arcs, final, _ = transcript_arcs(list(map(self.pronunciations, words)), self.lang.silence, self.lang.sil_prob)
        graph = from_arc_list(arcs, final)
        return apply_context(graph, self.tree) if self.tree else graph


def unit_loop(num_units: int) -> Fst:
    """Any units, at no cost. They meet in one state, so the expansion has few arcs however many units there are."""
    return from_arc_list(
        [(0, 1, 0, 0, 0.0), *((1, 0, 4 * unit, 0, 0.0) for unit in range(1, num_units))], [0, math.inf]
    )


def sample_units(graph: Fst, rng: np.random.Generator) -> list[int]:
    """The units along a random path of a transcript's graph, whose every state leads to a final one."""
    offsets, arcs, final = graph.offsets.tolist(), graph.arcs.tolist(), graph.final.tolist()
    units: list[int] = []
    state = 0
    for draw in rng.random(graph.num_states).tolist():
        choices = arcs[offsets[state] : offsets[state + 1]]
        weights = np.exp([-cost for _, _, cost, _ in choices] + [-final[state]]).cumsum()
        if (chosen := int(weights.searchsorted(draw * weights[-1], "right"))) >= len(choices):
            break
        label, _, _, state = choices[chosen]
        units.append(label >> 2)
    return units


def unit_ngram(sequences: Iterable[Sequence[int]], num_units: int, order: int, histories: int = 1000) -> Fst:
    """The denominator of lattice-free MMI: a Witten-Bell n-gram of units, interpolated straight with the unigram.

    Of the histories of two or more units it keeps the most frequent. It has no end mark: every history is final,
    at no cost.
    """
    counts: defaultdict[tuple[int, ...], Counter[int]] = defaultdict(Counter)
    for sequence in sequences:
        units = (0, *sequence)
        for end in range(1, len(units)):
            for start in range(max(end - order + 1, 0), end + 1):
                counts[units[start:end]][units[end]] += 1
    longer = sorted((h for h in counts if len(h) > 1), key=lambda h: (-counts[h].total(), len(h), h))[:histories]
    states = {history: state for state, history in enumerate([*((u,) for u in range(num_units)), *longer, ()])}

    def arc(history: tuple[int, ...], unit: int, probability: float) -> Arc:
        reached = next(states[h] for k in range(len(history) + 1) if (h := (*history[k:], unit)) in states)
        return states[history], reached, 4 * unit, 0, -math.log(probability)

    arcs = [arc((), u, (counts[()][u] + 1) / (counts[()].total() + num_units - 1)) for u in range(1, num_units)]
    for history in filter(None, states):
        seen, kept = counts[history], max(len(counts[history]), 1)
        total = seen.total() + kept
        arcs += [arc(history, unit, count / total) for unit, count in seen.items()]
        arcs.append((states[history], states[()], 0, 0, -math.log(kept / total)))
    return from_arc_list(arcs, [0.0 if history else math.inf for history in states])
