"""The operations, their gradients and the files, against k2 itself."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from peers import need_k2
from random_graphs import language, random_fst

import asr_fst as af

k2 = need_k2()
SEEDS = range(25)


def graphs(seed, count=1, **options):
    made = (af.top_sort(af.connect(random_fst(seed + 100 * n, arcs=18, labels=2, **options))) for n in range(count))
    return [fst if fst.num_states else af.linear_fst([1]) for fst in made]


def vector(fst, acceptor=None):
    return k2.arc_sort(af.to_k2([fst], acceptor=acceptor))


@pytest.mark.parametrize(
    ("ours", "theirs", "arity", "acceptor"),
    [
        (af.connect, k2.connect, 1, False),
        (af.invert, k2.invert, 1, False),
        (af.shortest_path, lambda a: k2.shortest_path(a, True), 1, False),
        (af.remove_epsilon, k2.remove_epsilon, 1, True),
        (af.determinize, lambda a: k2.create_fsa_vec([k2.determinize(a[0])]), 1, True),  # k2 crashes on a vector
        (af.compose, k2.compose, 2, False),
        (af.intersect, k2.intersect, 2, True),
        (af.union, lambda a, b: k2.create_fsa_vec([k2.union(k2.cat([a, b]))]), 2, True),
    ],
)
def test_the_same_weighted_language(ours, theirs, arity, acceptor):
    for seed in SEEDS:
        given = graphs(seed, arity, acceptor=acceptor)
        expected = af.from_k2(theirs(*(vector(fst, acceptor) for fst in given)))[0]
        assert language(ours(*given), "tropical") == pytest.approx(language(expected, "tropical"), abs=1e-3)


@pytest.mark.parametrize("semiring", ["log", "tropical"])
def test_scores_posteriors_and_gradients(semiring):
    for seed in SEEDS:
        (fst,) = graphs(seed)
        cost = torch.tensor(fst.cost, requires_grad=True)
        fst = af.with_weights(fst, cost)
        fsa = af.to_k2([fst])
        scores = af.total_score(fst, semiring), fsa.get_tot_scores(True, semiring == "log")[0]
        back = af.total_score(af.from_k2(fsa)[0], semiring)
        assert scores[0].item() == pytest.approx(scores[1].item(), abs=1e-5)
        gradients = [torch.autograd.grad(score, cost, retain_graph=True)[0] for score in (*scores, back)]
        assert all(torch.allclose(gradients[1], gradient, atol=1e-5) for gradient in gradients)
        theirs = fsa.get_arc_post(True, semiring == "log")[fsa.labels >= 0].exp()
        assert torch.allclose(af.arc_posteriors(fst, semiring), theirs, atol=1e-5)


def test_dense_intersection():
    fsa = k2.arc_sort(k2.ctc_graph([[1, 2, 2, 3]]))
    log_probs = torch.randn(1, 12, 4, generator=torch.Generator().manual_seed(0), requires_grad=True)
    dense = k2.DenseFsaVec(log_probs, torch.tensor([[0, 0, 12]], dtype=torch.int32))
    theirs = k2.intersect_dense(fsa, dense, 1000).get_tot_scores(True, True)
    ours = af.total_score(af.intersect_dense(af.from_k2(fsa, label_offset=1), log_probs))
    assert torch.allclose(ours, theirs, atol=1e-4)
    assert torch.allclose(*(torch.autograd.grad(score.sum(), log_probs)[0] for score in (ours, theirs)), atol=1e-4)


def test_ragged_labels_attributes_and_symbols_go_both_ways(tmp_path):
    fsa = k2.Fsa.from_str("0 1 1 0.5\n0 1 2 -1\n1 2 2 0\n1 3 -1 0.25\n2 3 -1 -2\n3")
    rows = [[1, 2, 3], [], [2], [], [3, 1]]
    fsa.aux_labels, fsa.lm_scores = k2.RaggedTensor(rows), fsa.scores * 2
    fsa.aux_labels_sym = k2.SymbolTable.from_str("<eps> 0\nA 1\nB 2\nC 3")
    expected = {((1,), (1, 2, 3)): -0.75, ((2,), ()): 0.75, ((1, 2), (1, 2, 3, 2, 3, 1)): 1.5, ((2, 2), (2, 3, 1)): 3}
    for saved in (fsa, k2.create_fsa_vec([fsa])):
        torch.save(saved.as_dict(), tmp_path / "theirs.pt")
        fst = af.read_k2(tmp_path / "theirs.pt")
        assert language(fst) == expected
    fst = replace(fst, osymbols=af.from_k2(fsa).osymbols)
    assert fst.osymbols.symbols == ("<eps>", "A", "B", "C") and af.to_k2(fst).aux_labels_sym["C"] == 3
    af.write_k2(fst, tmp_path / "ours.pt", ragged=True)
    again = k2.Fsa.from_dict(torch.load(tmp_path / "ours.pt"))
    assert again.aux_labels.tolist()[0] == [1, 2, 3] and language(af.from_k2(again)) == expected
    assert np.allclose(again.lm_scores, again.scores * 2)
