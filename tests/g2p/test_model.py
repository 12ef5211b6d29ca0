"""Alignment, the n-gram's graph and the search, each against enumeration."""

import itertools
import math
from collections import defaultdict

import numpy as np
import pytest

from asr_fst.g2p import search
from asr_fst.g2p.align import Sequences, align
from asr_fst.g2p.learn import as_model, find_vowels, learn
from asr_fst.g2p.ngram import FIRST_LABEL, acceptor, graphone_ngram
from asr_fst.lm.ngrams import BOS_ID, EOS_ID, score
from asr_fst.lm.scorer import score_word


def rows(sequences):
    return [sequences.ids[start:end].tolist() for start, end in itertools.pairwise(sequences.offsets)]


def random_rows(rng, count, symbols, longest):
    return [rng.integers(symbols, size=rng.integers(1, longest + 1)).tolist() for _ in range(count)]


def path_cost(g, labels):
    total, state = 0, 0
    for label in labels:
        cost, state, _ = score_word(g.offsets, g.arcs, state, int(label))
        total += cost
    while g.final[state] == np.inf:
        _, _, cost, state = g.arcs[g.offsets[state]].tolist()
        total += cost
    return total + float(g.final[state])


def test_alignment_finds_the_rules_that_made_the_lexicon():
    rules = [(0,), (1,), (2, 3), (), (3,)]
    words = [word for word in random_rows(np.random.default_rng(0), 300, 5, 7) if set(word) != {3}]
    prons = [[phone for letter in word for phone in rules[letter]] for word in words]
    graphones, entries = align(Sequences.of(words, range(5)), Sequences.of(prons, range(4)))
    assert graphones == list(enumerate(rules)) and rows(entries) == words


@pytest.mark.parametrize(("count", "symbols"), [(1, 2), (40, 3), (3000, 400)])  # the last outgrows the first table
def test_graphones_give_back_every_word_and_pronunciation(count, symbols):
    rng = np.random.default_rng(count)
    words, prons = random_rows(rng, count, symbols, 8), random_rows(rng, count, symbols, 12)
    graphones, entries = align(Sequences.of(words, range(symbols)), Sequences.of(prons, range(symbols)))
    assert [[graphones[g][0] for g in row] for row in rows(entries)] == words
    assert [[phone for g in row for phone in graphones[g][1]] for row in rows(entries)] == prons


@pytest.mark.parametrize(("order", "backward", "longest"), [(2, False, 6), (4, True, 6), (7, False, 9), (7, True, 1)])
def test_the_graph_scores_as_the_ngram_does(order, backward, longest):
    rng, step = np.random.default_rng(order), -1 if backward else 1
    text = random_rows(rng, 60, 4, longest)
    model = graphone_ngram(Sequences.of(text, range(4)), order, backward)
    g = acceptor(model)
    sentences = [(BOS_ID, *np.add(row, FIRST_LABEL)[::step], EOS_ID) for row in text + random_rows(rng, 20, 4, 10)]
    seen = {row[start : start + order] for row in sentences[:60] for start in range(len(row) - order + 1)}
    assert set(map(tuple, model.rows(order, np.arange(model.counts[-1])))) == seen
    for row in sentences:
        ngrams = np.lib.stride_tricks.sliding_window_view((-1,) * (order - 2) + row, order)
        assert path_cost(g, row[1:-1]) == pytest.approx(-math.log(10) * score(model.levels, ngrams).sum(), rel=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_a_search_without_pruning_sums_all_paths_of_each_pronunciation(monkeypatch, seed):
    for name, value in (("_BEAM", 1e3), ("_MARGIN", 1e3), ("_WIDTH", 4000)):
        monkeypatch.setattr(search, name, value)
    rng = np.random.default_rng(seed)
    words, prons = random_rows(rng, 30, 3, 5), random_rows(rng, 30, 3, 3)
    model = as_model(learn(Sequences.of(words, range(3)), Sequences.of(prons, range(3)), 3, "abc"))
    sounds = rows(model.phones)
    wanted = sorted(word[::-1] for word in random_rows(rng, 12, 3, 3))
    backward = Sequences.of(wanted, range(3))
    labels, costs = search.best_graphones(model, backward, 3)
    for index, word in enumerate(wanted):
        totals = defaultdict(float)
        for path in itertools.product(*(range(*model.labels[letter : letter + 2]) for letter in word[::-1])):
            cost = path_cost(model.g, path[::-1])
            cost += sum(r.weight * path_cost(r.g, filter(None, r.labels[list(path)])) for r in model.rescorers)
            totals[tuple(phone for label in path for phone in sounds[label])] += math.exp(-cost)
        totals.pop((), None)
        best = sorted(totals.values(), reverse=True)[:3]
        assert np.exp(-costs[index, : len(best)]) == pytest.approx(best, rel=1e-4)
        for rank, probability in enumerate(best):
            path = rows(Sequences(backward.offsets, labels[rank]))[index]
            assert totals[tuple(phone for label in path for phone in sounds[label])] == pytest.approx(probability)


def test_vowels_are_found_from_their_neighbours():
    words = ["pat", "stop", "tip", "sip", "past", "kit", "kapok", "pots", "sat", "task", "pasta", "soap"]
    assert {"aioptsk"[phone] for phone in find_vowels(Sequences.of(words, "aioptsk"))} == set("aio")
