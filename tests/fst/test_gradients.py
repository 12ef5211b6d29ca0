"""Gradients against finite differences."""

import numpy as np
import pytest
import torch
from random_graphs import random_fst

import asr_fst as af

STEP = 1e-3


def check_gradient(function, values):
    """Compares with central differences, except where a best path changes within the step. Returns how many."""
    point = torch.tensor(values, requires_grad=True)
    if not (result := function(point)).isfinite():
        return 0
    gradient, compared = torch.autograd.grad(result, point)[0].reshape(-1), 0
    for index in np.flatnonzero(np.isfinite(values)):
        step = STEP * torch.eye(point.numel())[index].reshape(point.shape)
        rise, fall = (sign * (function(point + sign * step) - result).item() / STEP for sign in (1, -1))
        if abs(rise - fall) < 0.02:
            assert gradient[index].item() == pytest.approx((rise + fall) / 2, abs=0.01)
            compared += abs(rise) > 0.01
    return compared


def weighted(fst, weights):
    return af.with_weights(fst, weights[: fst.num_arcs], weights[fst.num_arcs :])


OTHER = random_fst(1000, acceptor=True, cyclic=True, states=3, arcs=9, labels=2)
TWICE = af.from_text("0 0 1\n0 0 2\n0 1 3\n1 1 1\n1 1 2\n1 2 3\n2")
OPERATIONS = {
    "arc_sort": af.arc_sort,
    "connect": af.connect,
    "top_sort": af.top_sort,
    "invert": af.invert,
    "project": af.project,
    "union": lambda fst: af.union(OTHER, fst),
    "concat": lambda fst: af.concat(fst, fst),
    "closure": lambda fst: af.compose(af.closure(af.concat(fst, af.linear_fst([3]))), TWICE),
    "compose": lambda fst: af.compose(fst, OTHER),
    "intersect": lambda fst: af.intersect(fst, fst),
    "determinize": af.determinize,
    "remove_epsilon": af.remove_epsilon,
    "remove_epsilon_log": lambda fst: af.remove_epsilon(fst, "log"),
    "shortest_path": af.shortest_path,
    "nbest": lambda fst: af.union(*af.nbest(fst, 3), af.from_text("0 9")),
    "prune": lambda fst: af.prune(fst, 1.0),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_gradients_through_each_operation(name):
    compared = 0
    for seed in range(6):
        fst, semiring = random_fst(seed, acceptor=True, arcs=14, labels=2), ["log", "log", "tropical"][seed % 3]

        def score(weights, fst=fst, semiring=semiring):
            return af.total_score(OPERATIONS[name](weighted(fst, weights)), semiring)

        compared += check_gradient(score, fst.weights)
    assert compared >= 6


@pytest.mark.parametrize("semiring", ["log", "tropical"])
@pytest.mark.parametrize("cyclic", [False, True])
def test_gradients_of_total_scores_and_posteriors(semiring, cyclic):
    compared = 0
    for seed in range(5):
        fst = random_fst(seed, cyclic=cyclic)
        mix = torch.tensor(np.random.default_rng(seed).normal(size=fst.num_arcs))

        def value(weights, fst=fst, mix=mix):
            tracked = weighted(fst, weights)
            return af.total_score(tracked, semiring) + af.arc_posteriors(tracked, semiring) @ mix

        compared += check_gradient(value, fst.weights)
    assert compared >= 10


@pytest.mark.parametrize("limits", [{}, {"search_beam": 4, "output_beam": 3, "max_active_states": 4}])
def test_gradients_of_dense_intersection_reach_the_emissions_and_the_graph(limits):
    compared = 0
    for seed in range(4):
        graph = random_fst(seed, cyclic=True, arcs=18)
        values = np.append(graph.weights, np.random.default_rng(seed).normal(size=12)).astype(np.float32)

        def score(values, graph=graph):
            return af.total_score(af.intersect_dense(weighted(graph, values[:-12]), values[-12:].view(4, 3), **limits))

        compared += check_gradient(score, values)
    assert compared >= 30


def test_a_batched_ctc_loss_made_of_operations_equals_torchs():
    columns = range(1, 5)  # column + 1, so the blank is 1
    arcs = [f"{s - 1} {c - 1} {c} {c - 1 if c != s else 0}" for s in columns for c in columns]
    topology = af.from_text("\n".join([*arcs, "0", "1", "2", "3"]))
    targets, lengths = [[1, 1, 2], [3, 2, 3]], [9, 6]
    logits = torch.randn(2, 9, 4, generator=torch.Generator().manual_seed(0), requires_grad=True)
    graphs = af.compose(topology, [af.linear_fst(target) for target in targets])
    ours = -af.total_score(af.intersect_dense(graphs, logits.log_softmax(2), lengths))
    log_probs = logits.log_softmax(2).transpose(0, 1)
    theirs = torch.nn.functional.ctc_loss(log_probs, torch.tensor(targets), lengths, [3, 3], reduction="none")
    assert torch.allclose(ours.float(), theirs, atol=1e-4)
    assert torch.allclose(*(torch.autograd.grad(loss.sum(), logits)[0] for loss in (ours, theirs)), atol=1e-4)


def test_no_path_gives_minus_infinity_and_a_zero_gradient():
    cost = torch.zeros(1, requires_grad=True)
    fst = af.with_weights(af.from_text("0 1 1\n1"), cost)
    for empty in (af.compose(fst, af.linear_fst([2])), af.with_weights(fst, final=torch.full([2], torch.inf))):
        score = af.total_score(empty)
        assert score == -torch.inf
        assert torch.autograd.grad(score + af.arc_posteriors(empty).sum(), cost, retain_graph=True)[0] == 0
