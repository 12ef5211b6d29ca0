"""Transcripts' graphs, context and the tree, against enumeration."""

import itertools
import math

import numpy as np
import pytest

from asr_fst.fst.core import Fst
from asr_fst.graph.context import apply_context
from asr_fst.graph.training import TranscriptGraphs, sample_units, unit_ngram
from asr_fst.hmm.context_tree import ContextTree, grow_tree
from asr_fst.lang.lang import Lang


def paths(fst, state=0, labels=(), words=(), cost=0.0):
    """The input labels, output labels and cost of each path of an acyclic graph."""
    if fst.final[state] < math.inf:
        yield labels, words, round(cost + float(fst.final[state]), 3)
    for ilabel, olabel, more, dst in fst.arcs[fst.offsets[state] : fst.offsets[state + 1]].tolist():
        yield from paths(fst, dst, labels + (ilabel,) * bool(ilabel), words + (olabel,) * bool(olabel), cost + more)


def test_a_transcript_has_every_pronunciation_and_optional_silence(cli, tmp_path):
    (tmp_path / "lexicon.txt").write_text("a 1.0 AH\na 0.5 EY\ncat 1.0 K AE T\n<unk> 1.0 SPN\n")
    cli("prepare-lang", "--lexicon", tmp_path / "lexicon.txt", "--silence", "SIL", "--sil-prob", 0.2, tmp_path / "lang")
    lang = Lang.load(tmp_path / "lang")
    graph = TranscriptGraphs(lang).graph(("a", "cat", "dog"))
    gap = [("", 0.8), ("SIL", 0.2)]
    choices = itertools.product(gap, [("AH", 1), ("EY", 0.5)], gap, [("K AE T", 1)], gap, [("SPN", 1)], gap)
    expected = {" ".join(text for text, _ in c if text): math.prod(p for _, p in c) for c in choices}
    found = [(" ".join(lang.tokens[label >> 2] for label in labels), cost) for labels, _, cost in paths(graph)]
    assert len(found) == len(expected) and {words for _, words, _ in paths(graph)} == {(1, 2, 3)}
    assert {text: math.exp(-cost) for text, cost in found} == pytest.approx(expected, rel=1e-3)
    rng = np.random.default_rng(0)
    samples = [" ".join(lang.tokens[unit] for unit in sample_units(graph, rng)) for _ in range(300)]
    assert set(samples) <= set(expected)
    assert samples.count("AH K AE T SPN") / 300 == pytest.approx(0.8**4 / 1.5, abs=0.08)


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_each_state_of_the_denominators_ngram_sums_to_one(order):
    ngram = unit_ngram(np.random.default_rng(0).integers(1, 5, (6, 9)).tolist(), 6, order)
    np.testing.assert_allclose(np.bincount(ngram.src, np.exp(-ngram.cost)), 1, rtol=1e-5)
    assert (ngram.num_states > 7) == (order > 2)


@pytest.mark.parametrize("seed", range(12))
def test_context_relabels_each_path_once(seed):
    rng, size = np.random.default_rng(seed), 70 if seed == 0 else 4
    units = np.maximum(3 * np.arange(size)[:, None] - rng.integers(0, 3, (size, size, size)), 0)
    src = rng.integers(0, 7, 22)
    labels = (4 * rng.integers(size - 3, size, 22) + rng.integers(0, 4, 22)) * (rng.random(22) > 0.25)
    final = [*rng.choice([0.5, math.inf], 7), 0]
    graph = Fst.from_arcs(src, rng.integers(src + 1, 8), labels, rng.integers(0, 3, 22), rng.integers(0, 9, 22), final)

    def relabelled(path):
        tokens = [0, *(label >> 2 for label in path), 0]
        return tuple(4 * units[tuple(tokens[k : k + 3])] + (label & 3) for k, label in enumerate(path))

    expected = sorted((relabelled(path), words, cost) for path, words, cost in paths(graph))
    assert expected and sorted(paths(apply_context(graph, ContextTree(units)))) == expected


def test_the_tree_asks_what_changes_the_sound_and_answers_unseen_contexts():
    """Tokens 1 and 2 are alike, and so are 3 and 4. Token 5 sounds different before 1 or 2."""
    rng, statistics = np.random.default_rng(0), {}
    for left, token, right in itertools.product(range(1, 5), range(1, 6), range(1, 5)):
        mean = [0, 0, 0.5, 9, 9.5, 30][token] + 8 * (token == 5 and right <= 2)
        values = rng.normal(mean, 2, 20)
        if (token, right) != (5, 2) or left == 1:
            statistics[left, token, right] = np.array([20, values.sum(), (values**2).sum()])
    tree = grow_tree(statistics, 7, leaves=7, min_count=10, triphone=True)
    assert tree.num_units == 8 and tree.tokens.tolist() == [0, 1, 2, 3, 4, 5, 6, 5]
    before = tree.units[3, 5]
    assert before[1] == before[2] != before[3] == before[4] and (tree.units[:, 5] == before).all()
    biphones = grow_tree(statistics, 7, leaves=12, min_count=10, triphone=False, silence=1)
    assert biphones.num_units == 13 and (biphones.units == biphones.units[:, :, :1]).all()
    assert (biphones.units[:, 1] == 1).all()
    assert grow_tree(statistics, 7, leaves=50, min_count=200, triphone=True).num_units == 7
