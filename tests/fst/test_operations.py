"""Each operation against enumeration, on graphs without cycles."""

import itertools
import math
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from random_graphs import is_deterministic, language, paths, random_fst

import asr_fst as af
from asr_fst.fst.core import EMPTY

SEEDS = range(60)
SEMIRINGS = ["log", "tropical"]


def close(expected):
    return pytest.approx(expected, abs=1e-3)


def test_reordering_keeps_every_path():
    for seed in SEEDS:
        fst = random_fst(seed)
        by_input, by_output = af.arc_sort(fst), af.arc_sort(fst, "olabel")
        ordered, connected = af.top_sort(fst), af.connect(fst)
        for result in (by_input, by_output, ordered, connected):
            assert sorted(paths(result.validated())) == sorted(paths(fst))
        assert (np.diff(by_input.src * 10 + by_input.ilabel) >= 0).all()
        assert (np.diff(by_output.src * 10 + by_output.olabel) >= 0).all()
        assert (ordered.dst > ordered.src).all()
        assert all(paths(connected, state) for state in range(connected.num_states))
        assert set(connected.dst) == set(range(1, connected.num_states))


def test_rational_operations():
    for seed in SEEDS:
        a, b = random_fst(seed), random_fst(seed + 100)
        assert paths(af.invert(a)) == [(o, i, c) for i, o, c in paths(a)]
        assert paths(af.project(a, "output")) == [(o, o, c) for _, o, c in paths(a)]
        assert language(af.union(a, EMPTY, b)) == close(language(paths(a) + paths(b)))
        pairs = [(i + j, o + p, c + d) for i, o, c in paths(a) for j, p, d in paths(b)]
        assert language(af.concat(a, b)) == close(language(pairs))
        assert not paths(af.concat(a, EMPTY, b))


def test_composition_gives_one_path_for_each_matching_pair():
    for seed in range(200):
        a, b = random_fst(seed, labels=2), random_fst(seed + 1000, labels=2)
        pairs = sorted((i, p, c + d) for i, o, c in paths(a) for j, p, d in paths(b) if o == j)
        for connect in (True, False):
            result = af.compose(a, b, connect).validated()
            assert len(paths(result)) == len(pairs)
            assert language(result) == close(language(pairs))


@pytest.mark.parametrize("semiring", SEMIRINGS)
def test_remove_epsilon_and_determinize(semiring):
    for seed in SEEDS:
        fst = random_fst(seed, acceptor=True, states=7, arcs=20, labels=2)
        expected = close(language(fst, semiring))
        for result in (af.remove_epsilon(fst, semiring), af.remove_epsilon(fst, semiring, return_map=True)[0]):
            assert result.ilabel.all() and language(result, semiring) == expected
        result = af.determinize(result, semiring).validated()
        assert is_deterministic(result) and result.is_acceptor and language(result, semiring) == expected
        assert language(af.minimize(result), semiring) == expected


@pytest.mark.parametrize("traced", [False, True])
def test_determinizing_a_transducer_keeps_the_best_output_or_refuses(traced):
    refused = 0
    for seed in range(150):
        fst = random_fst(seed)
        arcs = fst.arcs.copy()
        arcs["ilabel"] = np.maximum(arcs["ilabel"], 1)
        fst = replace(fst, arcs=arcs, attrs={"copy": arcs["cost"]} if traced else {})
        best = {ins: (ins, outs, cost) for ins, outs, cost in sorted(paths(fst), key=lambda path: -path[2])}
        result = af.determinize(fst, keep_best=True)
        assert is_deterministic(result) and language(result) == close(language(best.values()))
        if len(language(fst)) > len(best):
            refused += 1
            with pytest.raises(af.InputError, match="one input has two outputs"):
                af.determinize(fst)
        else:
            assert language(af.determinize(fst)) == close(language(best.values()))
    assert 20 < refused < 130


@pytest.mark.parametrize(
    "text",
    [
        "0 1 1 1\n0 2 1 1\n1 1 2 2 1\n2 2 2 2 2\n1 3 3 3\n2 3 4 4\n3",  # twin cycles of different costs
        "0 1 1 1\n0 2 1 2\n1 1 2 1\n2 2 2 2\n1 3 3 0\n2 3 4 0\n3",  # and of different outputs
        "0 0 1\n0 0 2\n0 1 1\n" + "".join(f"{s} {s + 1} 1\n{s} {s + 1} 2\n" for s in range(1, 40)) + "40",  # 2 ** 40
    ],
)
def test_what_cannot_be_determinized_is_an_error(text):
    with pytest.raises(af.InputError, match="cannot be determinized"):
        af.determinize(af.from_text(text))


def test_scores_best_paths_and_pruning():
    for seed in SEEDS:
        fst = random_fst(seed, arcs=18, labels=2)
        found = sorted(paths(fst), key=lambda path: path[2])
        costs = np.array([cost for _, _, cost in found])
        assert af.total_score(fst) == close(np.logaddexp.reduce(-costs))
        assert af.total_score(fst, "tropical") == close(-costs.min(initial=np.inf))
        assert paths(af.shortest_path(fst)) == found[:1]
        assert [paths(path)[0] for path in af.nbest(fst, 5, unique=False)] == found[:5]
        unique = [path for place, path in enumerate(found) if all(path[1] != other[1] for other in found[:place])]
        assert [paths(path)[0] for path in af.nbest(fst, 5)] == unique[:5]


def test_posteriors_and_pruning_arc_by_arc():
    for seed in SEEDS:
        fst = random_fst(seed, arcs=18)
        arcs = fst.arcs.copy()
        arcs["ilabel"] = 1 + np.arange(fst.num_arcs)
        found = paths(replace(fst, arcs=arcs))
        through = [[cost for ins, _, cost in found if arc + 1 in ins] for arc in range(fst.num_arcs)]
        total, best = sum(math.exp(-cost) for *_, cost in found), min((cost for *_, cost in found), default=0)
        assert af.arc_posteriors(fst) == close([sum(math.exp(-c) / total for c in costs) for costs in through])
        excess = np.array([min(costs, default=np.inf) - best for costs in through])
        assert af.arc_posteriors(fst, "tropical") == close(np.exp(-excess))
        for beam in (0, 1.5):
            assert af.prune(fst, beam, return_map=True)[1].arcs.tolist() == np.flatnonzero(excess <= beam).tolist()


def test_nbest_is_quick_when_all_costs_tie():
    sausage = af.from_text("".join(f"{s} {s + 1} {label}\n" for s in range(200) for label in (0, 1, 2)) + "200")
    assert len({tuple(path.olabel[path.olabel > 0]) for path in af.nbest(sausage, 20)}) == 20


def dense_acceptor(scores):
    frame, column = np.divmod(np.arange(scores.size), scores.shape[1])
    return af.Fst.from_arcs(frame, frame + 1, column + 1, column + 1, -scores.ravel(), [np.inf] * len(scores) + [0])


def test_dense_intersection_is_composition_with_the_frames():
    for seed, frames in itertools.product(range(30), (0, 1, 6)):
        graph, scores = random_fst(seed, cyclic=True, arcs=16), np.random.default_rng(seed).normal(size=(frames, 3))
        expected, result = af.compose(dense_acceptor(scores), graph), af.intersect_dense(graph, scores)
        for semiring in SEMIRINGS:
            assert af.total_score(result, semiring) == close(af.total_score(expected, semiring))
        pruned = af.intersect_dense(graph, scores, search_beam=50, output_beam=1)
        assert af.total_score(pruned) == close(af.total_score(af.prune(expected, 1)))


def test_the_limits_of_a_pruned_intersection():
    graph = af.from_text("".join(f"0 {s} 1 {s}.0\n{s} {s} 1\n{s}\n" for s in range(1, 6)))

    def survivors(**limits):
        return af.intersect_dense(graph, np.zeros((900, 1)), **limits).offsets[1]

    assert survivors() == 5
    assert survivors(search_beam=2.5) == 3
    assert survivors(search_beam=2.5, max_active_states=2) == 2
    assert survivors(search_beam=0, min_active_states=4) == 4


UNARY = {
    "arc_sort": af.arc_sort,
    "connect": af.connect,
    "top_sort": af.top_sort,
    "invert": af.invert,
    "project": af.project,
    "closure": af.closure,
    "remove_epsilon": af.remove_epsilon,
    "determinize": af.determinize,
    "shortest_path": af.shortest_path,
    "prune": lambda fst, **options: af.prune(fst, 1.0, **options),
}


@pytest.mark.parametrize("name", [*UNARY, "compose", "intersect", "union", "concat"])
def test_arc_maps_explain_every_weight_and_carry_attributes(name):
    for seed in range(30):
        sources = [random_fst(seed + 50 * n, acceptor=True, labels=2) for n in range(1 if name in UNARY else 2)]
        sources = [
            replace(fst, attrs={"part": fst.cost / 2, "label": fst.ilabel}, final_attrs={"part": fst.final / 2})
            for fst in sources
        ]
        result, *maps = UNARY.get(name, getattr(af, name))(*sources, return_map=True)
        finite = np.flatnonzero(result.weights < np.inf).tolist()
        sums = [sum(fst.weights[arc_map[i]].sum() for fst, arc_map in zip(sources, maps, strict=True)) for i in finite]
        assert result.weights[finite] == close(sums)
        assert 2 * result.attr_weights("part")[finite] == close(sums)
        assert (result.attrs["label"] == result.ilabel).all()


@pytest.mark.parametrize("name", UNARY)
def test_graphs_that_accept_nothing(name):
    for fst in (EMPTY, af.from_text("0 1 1 1")):
        assert af.total_score(UNARY[name](fst).validated()) == (0 if name == "closure" else -math.inf)
        assert not af.nbest(fst, 3) and not af.arc_posteriors(fst).any() and not af.minimize(fst).num_states
        assert not af.compose(fst, fst).num_states and not af.intersect_dense(fst, np.zeros((2, 2))).num_states


def test_batches():
    graphs, other = [random_fst(seed) for seed in range(3)], random_fst(9)
    assert [paths(fst) for fst in af.compose(graphs, other)] == [paths(af.compose(fst, other)) for fst in graphs]
    assert af.total_score(graphs).tolist() == [af.total_score(fst) for fst in graphs]
    assert paths(af.union(graphs)) == [path for fst in graphs for path in paths(fst)]
    assert [paths(fst) for fst in af.concat(graphs, other)] == [paths(af.concat(fst, other)) for fst in graphs]
    with pytest.raises(af.InputError, match="batches of 2 and 3"):
        af.compose(graphs, graphs[:2])


def test_symbols_follow_their_labels():
    a = af.from_text("0 1 a x\n1")
    assert af.to_text(af.compose(a, af.invert(a))) == "0\t1\ta\ta\n1\n"
    with pytest.raises(af.InputError, match="label 1 is"):
        af.compose(a, a)


@pytest.mark.parametrize(
    ("call", "text", "message"),
    [
        (af.top_sort, "0 1 1\n1 0 1\n1", "without cycles"),
        (af.shortest_path, "0 1 1 -2\n1 0 1\n1", "negative cost"),
        (af.total_score, "0 0 1\n0", "add up to 1"),
        (af.remove_epsilon, "0 1 0 -2\n1 0 0\n1", "negative cost"),
        (lambda fst: af.remove_epsilon(fst, "log"), "0 0 0\n0", "add up to 1"),
        (lambda fst: af.remove_epsilon(fst, "log", return_map=True), "0 0 0 2.0\n0", "cycle of epsilons"),
        (af.minimize, "0 1 1\n0 2 1\n1\n2", "determinize it first"),
        (lambda fst: af.intersect(fst, fst), "0 1 1 2\n1", "acceptors"),
        (lambda fst: af.intersect_dense(fst, np.zeros((1, 2))), "0 1 3\n1", "reads 3 columns"),
        (lambda fst: af.intersect_dense(fst, np.full((1, 2), np.nan)), "0 1 1\n1", "NaN"),
        (lambda fst: af.intersect_dense(fst, np.zeros((1, 2))), "0 1 0 -2\n1 0 0\n1", "negative cost"),
    ],
)
def test_broken_preconditions_are_named(call, text, message):
    with pytest.raises(af.InputError, match=message):
        call(af.from_text(text))


def test_the_operations_do_not_import_torch():
    code = "import sys, asr_fst as a; a.compose, a.determinize, a.nbest, a.read_k2; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
