"""The search, its lattices and rescoring against brute force."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from toy import LN10, Toy, ToyLm

from asr_fst.graph.compile import compile_graph
from asr_fst.lattice.archive import _unpack_lattice, pack_lattice
from asr_fst.lattice.rescore import Rescorer
from asr_fst.lattice.scorer import mixed, scored
from asr_fst.lm.model import load_lm, map_ngrams
from asr_fst.scoring.errors import count_errors
from asr_fst.search import search as search_module
from asr_fst.search.search import Search
from asr_fst.search.settings import SearchSettings

EXACT = SearchSettings(0.7, 0.3, 0.6, beam=1e4, lattices=True, lattice_beam=1e4)
CASES = list(enumerate(["ctc", "ctc", "hmm2", "hmm2", "lr2", "chain", "lr3-skip", "lr2-skip-sil", "ctc", "ctc"]))


def setting(seed, topology, tmp_path, cli):
    """A toy with random transition costs, some frames, and the cost of each word sequence but for its LM."""
    toy = Toy(seed, tmp_path, cli)
    graph = compile_graph(toy.lang, toy.arpa, topology)
    graph = graph.with_hmms(replace(graph.hmms, costs=toy.rng.uniform(0, 2, graph.hmms.costs.shape)))
    log_probs = toy.emissions(5 * graph.hmms.topology.min_frames, graph.num_columns)
    return toy, graph, log_probs, toy.acoustic_costs(graph.hmms, log_probs, EXACT.transition_weight)


def totals(acoustic, lm, lm_weight=EXACT.lm_weight, penalty=EXACT.word_penalty, free_backoff=False):
    return {w: cost + lm_weight * lm.cost(w, free_backoff) + penalty * len(w) for w, cost in acoustic.items()}


def sequences(lattice):
    return {tuple(path.words): path.cost for path in lattice.nbest(100_000)}


@pytest.mark.parametrize(("seed", "topology"), CASES)
def test_search_lattice_and_rescoring_equal_brute_force(seed, topology, tmp_path, cli):
    toy, graph, log_probs, acoustic = setting(seed, topology, tmp_path, cli)
    expected = totals(acoustic, toy.lm, free_backoff=True)
    one_best = Search(graph, replace(EXACT, lattices=False)).decode(log_probs)
    assert tuple(one_best.words) == min(expected, key=expected.get)
    assert one_best.cost == pytest.approx(min(expected.values()), abs=1e-3)

    search = Search(graph, EXACT)
    assert search.decode(log_probs) == one_best
    lattice = _unpack_lattice(pack_lattice(search.lattice()))
    assert sequences(lattice) == pytest.approx(expected, abs=5e-3)
    assert (lattice.best().starts, lattice.best().ends) == (one_best.starts, one_best.ends)

    big = ToyLm(toy.rng, list(toy.prons), 4)
    rescored = Rescorer(map_ngrams(big.write(tmp_path / "big.arpa")))(lattice)
    weights = [(0.2, 0.0), (1.0, -1.0), (3.0, 2.0)]
    for pair, words in zip(weights, rescored.best_words(weights), strict=True):
        expected = totals(acoustic, big, *pair)
        assert sequences(rescored.weighted(*pair)) == pytest.approx(expected, abs=5e-3)
        assert tuple(words) == min(expected, key=expected.get)


@pytest.mark.parametrize(("seed", "topology"), [(0, "hmm2"), (2, "hmm2"), (4, "lr2"), (2, "lr2-skip")])
def test_several_sentences_equal_brute_force(seed, topology, tmp_path, cli):
    toy = Toy(seed, tmp_path, cli)
    toy.lm.grams |= {("<s>", word): -0.1 for word in toy.prons} | {(word, "</s>"): -0.05 for word in toy.prons}
    toy.lm.grams |= {(word,): -4.0 for word in toy.prons}  # One word is a likely sentence, and two are not.
    toy.lm.backoffs = {
        gram: toy.lm.backoffs.get(gram, 0) for gram in toy.lm.grams if len(gram) < 3 and "</s>" not in gram
    }
    graph = compile_graph(toy.lang, toy.lm.write(toy.arpa), topology)

    def cost(words):
        parts = (cost(words[:cut]) + 0.5 + cost(words[cut:]) for cut in range(1, len(words)))
        return min([toy.lm.cost(words, free_backoff=True), *parts])

    gains = []
    for _ in range(6):
        log_probs = toy.emissions(5 * graph.hmms.topology.min_frames, graph.num_columns, sharpness=6)
        acoustic = toy.acoustic_costs(graph.hmms, log_probs)
        found = Search(graph, SearchSettings(beam=60), sentences=True).decode(log_probs)
        assert found.cost == pytest.approx(min(own + cost(words) for words, own in acoustic.items()), abs=1e-3)
        gains.append(Search(graph, SearchSettings(beam=60)).decode(log_probs).cost - found.cost)
    assert max(gains) > 0.1


class PlainScorer:
    """A `Scorer` that asks a function about each word, and keeps its batches."""

    def __init__(self, context, cost):
        self.context, self.cost, self.batches = context, cost, []

    def costs(self, histories, words):
        self.batches.append(list(zip(histories, words, strict=True)))
        return np.array([self.cost(*asked) for asked in self.batches[-1]])


def backoff_scorer(lm):
    def cost(history, word):
        if (*history, word) in lm.grams:
            return -LN10 * lm.grams[(*history, word)]
        return -LN10 * lm.backoffs.get(history, 0) + cost(history[1:], word)

    return PlainScorer(lm.order - 1, cost)


def exact_lattice(graph, log_probs):
    search = Search(graph, EXACT)
    search.decode(log_probs)
    return search.lattice()


@pytest.mark.parametrize(("seed", "topology"), CASES[:4])
def test_a_scorer_in_python_equals_brute_force_and_the_ngram_kernel(seed, topology, tmp_path, cli):
    toy, graph, log_probs, acoustic = setting(seed, topology, tmp_path, cli)
    big = ToyLm(toy.rng, list(toy.prons), 2 + seed)
    scorer, ngram = backoff_scorer(big), Rescorer(load_lm(big.write(tmp_path / "big.arpa")))
    lattice = exact_lattice(graph, log_probs)
    assert sequences(mixed(scored(lattice, scorer), 1)) == pytest.approx(totals(acoustic, big), abs=5e-3)
    (batch,) = scorer.batches
    assert len(set(batch)) == len(batch)
    for own in (lattice, replace(lattice, complete=False)):  # a sentence that was cut short pays no </s>
        ours, fused = mixed(scored(own, scorer), 1).weighted(2, -1), ngram(own).weighted(2, -1)
        assert sequences(ours) == pytest.approx(sequences(fused), abs=5e-3)
        assert (ours.best().starts, ours.best().ends) == (fused.best().starts, fused.best().ends)


def test_a_scorer_may_read_the_whole_sentence_and_is_mixed_in(tmp_path, cli):
    def cost(history, word):
        return 2 * (word in history) + 0.3 * len(history) + history.count("W0")

    toy, graph, log_probs, acoustic = setting(0, "ctc", tmp_path, cli)
    lattice, expected = Rescorer(load_lm(toy.arpa))(exact_lattice(graph, log_probs)), {}
    for words, before in totals(acoustic, toy.lm).items():
        lm = sum(cost(("<s>", *words[:at]), word) for at, word in enumerate((*words, "</s>")))
        expected[words] = 0.75 * before + 0.25 * (
            acoustic[words] + EXACT.lm_weight * lm + EXACT.word_penalty * len(words)
        )
    assert sequences(mixed(scored(lattice, PlainScorer(100, cost)), 0.25)) == pytest.approx(expected, abs=5e-3)
    # With little context, the best path still has its own history.
    best = tuple(lattice.best().words)
    assert sequences(mixed(scored(lattice, PlainScorer(1, cost)), 0.25))[best] == pytest.approx(
        expected[best], abs=5e-3
    )


def test_a_scorer_gets_no_more_histories_than_it_can_afford(tmp_path, cli):
    toy = Toy(0, tmp_path, cli)
    lattice = exact_lattice(compile_graph(toy.lang, toy.arpa), toy.emissions(40, 5))
    scorer = backoff_scorer(toy.lm)
    scorer.context = 100
    rescored, (batch,) = scored(lattice, scorer, most=60), scorer.batches
    assert 20 < len({history for history, word in batch if word != "</s>"}) <= 60
    assert rescored.best().words == lattice.best().words


@pytest.mark.parametrize("seed", range(4))
def test_a_lattice_beam_keeps_every_sequence_within_it(seed, tmp_path, cli):
    toy, graph, log_probs, acoustic = setting(seed, "ctc", tmp_path, cli)
    expected = totals(acoustic, toy.lm, free_backoff=True)
    near = {words: cost for words, cost in expected.items() if cost < min(expected.values()) + 4}
    narrow, wide = Search(graph, replace(EXACT, lattice_beam=4.01)), Search(graph, EXACT)
    narrow.decode(log_probs), wide.decode(log_probs)
    for lattice in (narrow.lattice(), wide.lattice().pruned(4.01)):
        found = sequences(lattice)
        assert {words: found[words] for words in near} == pytest.approx(near, abs=5e-3)
        assert len(found) < len(expected)
    for reference in itertools.product(["W0", "W3", "other"], repeat=3):
        fewest = min(count_errors({"u": reference}, {"u": words}).errors for words in found)
        assert lattice.oracle_errors(reference) == fewest


def test_confidence_is_the_posterior_with_backoff_paths_counted_once(tmp_path, cli):
    toy = Toy(0, tmp_path, cli)
    graph = compile_graph(toy.lang, toy.arpa)
    frames = [c for token in 2 * next(iter(toy.prons["W0"])) for c in (token, 0)]
    log_probs = np.where(np.eye(5)[frames], 0.0, -np.inf)  # one alignment, but homophones
    search = Search(graph, replace(EXACT, lm_weight=1.0))
    best = search.decode(log_probs)
    paths = search.lattice().nbest(10_000)
    assert len(paths) > 3
    shares = np.exp([-path.cost for path in paths])
    for word, start, end, confidence in zip(
        best.words, best.starts, best.ends, search.lattice().with_confidences(best).confidences, strict=True
    ):
        middle = (start + end - 1) // 2
        said = [
            any(w == word and s <= middle < e for w, s, e in zip(p.words, p.starts, p.ends, strict=True)) for p in paths
        ]
        assert confidence == pytest.approx(shares[said].sum() / shares.sum(), abs=1e-3)


@pytest.mark.parametrize(
    "settings",
    [SearchSettings(beam=6, lattices=True, lattice_beam=3), SearchSettings(max_active=5, min_active=3, beam=2)],
)
def test_streaming_gives_the_offline_result(settings, tmp_path, cli, monkeypatch):
    monkeypatch.setattr(search_module, "_FIRST_COLLECTION", 50)
    toy = Toy(3, tmp_path, cli)
    graph = compile_graph(toy.lang, toy.arpa, "hmm2")
    log_probs = toy.emissions(600, graph.num_columns)
    search = Search(graph, settings)
    offline = search.decode(log_probs)
    lattice = settings.lattices and pack_lattice(search.lattice())
    for sizes in ([1] * 600, toy.rng.integers(0, 40, 60)):
        search.begin()
        settled = []
        for chunk in np.split(log_probs, np.cumsum(sizes)):
            search.step(chunk)
            partial, frame = search.partial(), search.settled_frame()
            settled = [word for word, start in zip(partial.words, partial.starts, strict=True) if start < frame]
            assert settled == offline.words[: len(settled)]
        assert len(settled) > len(offline.words) / 2
        assert search.end() == offline
        assert lattice == (settings.lattices and pack_lattice(search.lattice()))


def test_dropping_dead_nodes_changes_no_result(tmp_path, cli, monkeypatch):
    toy = Toy(5, tmp_path, cli)
    graph = compile_graph(toy.lang, toy.arpa)
    log_probs, results = toy.emissions(300, 5), []
    for threshold in (20, 1 << 30):
        monkeypatch.setattr(search_module, "_FIRST_COLLECTION", threshold)
        search = Search(graph, SearchSettings(lattices=True, lattice_beam=3))
        results.append((search.decode(log_probs), search.lattice().nbest(20)))
    assert results[0] == results[1]


def test_memory_is_bounded_on_a_long_stream_and_on_dense_lattices(tmp_path, cli):
    toy = Toy(2, tmp_path, cli)
    graph = compile_graph(toy.lang, toy.arpa)
    search = Search(graph)
    for _ in range(20):
        search.step(toy.emissions(2000, 5))
    assert search._status["nodes"] < (1 << 15) + 6 * len(search.partial().words) + 1000

    dense = Search(graph, SearchSettings(beam=1e4, lattices=True, lattice_beam=1e4))
    best = dense.decode(toy.emissions(6000, 5, sharpness=0.1))
    assert dense._status["lattice_beam"] < 1e4 and len(dense._work.nodes) < 1 << 23
    assert dense.lattice().best().cost == pytest.approx(best.cost, rel=1e-5)


def test_max_active_holds_even_when_all_costs_are_tied(tmp_path, cli):
    search = Search(compile_graph(Toy(0, tmp_path, cli).lang), SearchSettings(max_active=3))
    for _ in range(10):
        search.step(np.zeros((1, 5)))
        assert search._status["count"] == 3


def test_a_frame_that_no_arc_can_read_is_passed_over(tmp_path, cli):
    toy = Toy(0, tmp_path, cli)
    search, log_probs = Search(compile_graph(toy.lang, toy.arpa)), toy.emissions(30, 5)
    expected = search.decode(log_probs)
    found = search.decode(np.insert(log_probs, 10, -np.inf, axis=0))
    assert found.words == expected.words and expected.complete and not found.complete
