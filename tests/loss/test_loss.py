"""The loss and its gradient, against torch's CTC loss and against enumeration."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional

from asr_fst import ctc_loss
from asr_fst.align.paths import best_units, units_of
from asr_fst.errors import InputError
from asr_fst.fst.core import Fst
from asr_fst.graph.batch import GraphBatch
from asr_fst.graph.training import unit_loop, unit_ngram
from asr_fst.hmm.hmms import Hmms
from asr_fst.hmm.topology import OUTSIDE, TOPOLOGIES
from asr_fst.hmm.transitions import reestimate
from asr_fst.loss.forward_backward import forward_backward
from asr_fst.loss.graph_loss import graph_loss
from asr_fst.textio import read_transcripts


def value_and_gradient(loss, logits, *arguments, **options):
    logits = logits.clone().requires_grad_()
    value = loss(logits.log_softmax(-1), *arguments, **options)
    (value * torch.arange(1, value.numel() + 1).view(value.shape)).sum().backward()
    return value.detach(), logits.grad


def assert_as_torch(logits, *arguments, tolerance=1e-8, **options):
    ours = value_and_gradient(ctc_loss, logits, *arguments, **options)
    theirs = value_and_gradient(functional.ctc_loss, logits, *arguments, **options)
    torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize("blank", [0, 2, 4])
def test_every_form_of_call_matches_torch(reduction, blank):
    torch.manual_seed(blank)
    logits, targets = torch.randn(30, 5, 5, dtype=torch.float64), (torch.randint(1, 5, (5, 9)) + blank) % 5
    frames, sizes = [30, 22, 5, 0, 1], [9, 4, 0, 0, 1]
    joined = torch.cat([row[:size] for row, size in zip(targets, sizes, strict=True)])
    options = {"blank": blank, "reduction": reduction}
    assert_as_torch(logits, targets, torch.tensor(frames), torch.tensor(sizes), **options)
    assert_as_torch(logits, joined.int(), tuple(frames), tuple(sizes), **options)
    assert_as_torch(logits[:, 0], targets[0], torch.tensor(30), torch.tensor(9), **options)
    assert_as_torch(logits.float(), targets, frames, sizes, tolerance=1e-4, **options)
    assert_as_torch(logits, targets, [30, 3, 5, 0, 1], sizes, zero_infinity=True, **options)


@pytest.mark.parametrize(("frames", "sharpness"), [(3000, 8), (400, 1), (400, 6), (400, 12), (200, 40), (40, 1000)])
def test_long_and_badly_matched_utterances_are_exact(frames, sharpness):
    torch.manual_seed(frames)
    logits, targets = sharpness * torch.randn(frames, 2, 9, dtype=torch.float64), torch.randint(1, 9, (2, frames // 8))
    assert_as_torch(logits, targets, [frames, frames // 2], [frames // 8] * 2, reduction="none", tolerance=1e-7)


def test_a_path_that_is_hopeless_at_both_ends_can_still_win():
    """Blanks win the first and last thirds by far, so scaling loses the best path in both directions."""
    logits = torch.zeros(90, 1, 31, dtype=torch.float64)
    logits[:, 0, 0] = 60
    logits[30:60, 0, 15] = 300
    assert_as_torch(logits, torch.arange(1, 31)[None], [90], [30])


def test_threads_change_nothing():
    rng = np.random.default_rng(0)
    graphs = GraphBatch.expand([chain(rng.integers(1, 5, 60)) for _ in range(7)], random_hmms("hmm2", 5, rng))
    emissions, lengths = rng.normal(size=(500, 7, 9)), rng.integers(450, 500, 7)
    for one, other in zip(*(forward_backward(graphs, emissions, lengths, True, n) for n in (1, 3)), strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-12)


def chain(units):
    size = len(units)
    return Fst.from_arcs(range(size), range(1, size + 1), 4 * np.array(units), 0, 0, [math.inf] * size + [0])


def random_hmms(name, num_tokens, rng):
    hmms = Hmms.for_tokens(TOPOLOGIES[name], num_tokens)
    return replace(hmms, costs=rng.uniform(0, 2, hmms.costs.shape))


def alignments(hmms, frames, units=(), state=OUTSIDE, columns=(), arcs=(), barred=0):
    """Every (units, columns, topology arcs taken) of this many frames, straight from the topology's definition."""
    if state == OUTSIDE and len(columns) == frames:
        yield units, columns, arcs
    if state == OUTSIDE and hmms.topology.blank and len(columns) < frames:
        yield from alignments(hmms, frames, units, OUTSIDE, (*columns, 0), arcs)
    for index, (src, dst, _) in enumerate(hmms.topology.arcs):
        for unit in () if src != state else set(range(1, hmms.num_units)) - {barred} if src == OUTSIDE else units[-1:]:
            taken, said = (*arcs, (unit, index)), (*units, unit) if src == OUTSIDE else units
            if dst == OUTSIDE:
                yield from alignments(hmms, frames, said, dst, columns, taken, unit * hmms.topology.repeat_needs_blank)
            elif len(columns) < frames:
                yield from alignments(hmms, frames, said, dst, (*columns, hmms.columns[unit, dst]), taken)


def scored(hmms, log_probs):
    paths = list(alignments(hmms, len(log_probs)))
    costs = torch.tensor([sum(float(hmms.costs[arc]) for arc in arcs) for _, _, arcs in paths])
    return paths, log_probs[torch.arange(len(log_probs)), torch.tensor([p[1] for p in paths])].sum(1) - costs


@pytest.mark.parametrize("sharpness", [1, 400])
@pytest.mark.parametrize("name", TOPOLOGIES)
def test_loss_gradient_counts_and_alignment_match_enumeration(name, sharpness):
    rng = np.random.default_rng(1)
    hmms, target = random_hmms(name, 3, rng), (2, 2)
    log_probs = torch.tensor(sharpness * rng.normal(size=(6, hmms.num_columns)), requires_grad=True)
    paths, scores = scored(hmms, log_probs)
    own = [index for index, path in enumerate(paths) if path[0] == target]
    expected = scores.logsumexp(0) - scores[own].logsumexp(0)
    expected_counts = np.zeros(hmms.costs.shape)
    for index, share in zip(own, scores[own].softmax(0).tolist(), strict=True):
        for arc in paths[index][2]:
            expected_counts[arc] += share

    graph, counts = GraphBatch.expand([chain(target)], hmms), np.zeros(len(hmms.transitions))
    loss = graph_loss(log_probs[:, None], np.array([6]), graph, GraphBatch.expand([unit_loop(3)], hmms), counts)[0]
    assert loss.item() == pytest.approx(expected.item(), abs=1e-5)
    np.testing.assert_allclose(*(torch.autograd.grad(value, log_probs)[0] for value in (loss, expected)), atol=1e-5)
    np.testing.assert_allclose(hmms.arc_counts(counts), expected_counts, atol=1e-5)
    best = best_units(chain(target), hmms, log_probs.detach().numpy())
    assert best.total == pytest.approx(-scores[own].max().item(), abs=1e-3)
    assert units_of(best.arcs).tolist() == list(target)


@pytest.mark.parametrize("name", ["ctc", "hmm2", "chain", "lr2"])
def test_the_loss_of_any_topology_sums_to_one_over_transcripts(name):
    torch.manual_seed(0)
    targets = [each for size in range(5) for each in itertools.product((1, 2), repeat=size)]
    log_probs = torch.randn(4, 1, 1 + 2 * TOPOLOGIES[name].columns_per_unit).log_softmax(2).expand(-1, len(targets), -1)
    joined, sizes = torch.tensor(sum(targets, ())), [len(target) for target in targets]
    losses = ctc_loss(log_probs, joined, [4] * len(targets), sizes, reduction="none", topology=name)
    assert (-losses).exp().sum().item() == pytest.approx(1, abs=1e-5)


def test_the_mmi_denominator_weighs_each_path_by_its_ngram():
    sequences, rng = [[1, 2, 2], [1, 1, 2], [2]], np.random.default_rng(2)
    unigram = {1: 4 / 9, 2: 5 / 9}
    bigram = {0: {1: 2, 2: 1}, 1: {1: 1, 2: 2}, 2: {2: 1}}

    def probability(history, unit):
        seen = bigram[history]
        return (seen.get(unit, 0) + len(seen) * unigram[unit]) / (sum(seen.values()) + len(seen))

    hmms, log_probs = random_hmms("hmm2", 3, rng), torch.tensor(rng.normal(size=(5, 5)))
    paths, scores = scored(hmms, log_probs)
    lm = [sum(math.log(probability(*pair)) for pair in itertools.pairwise((0, *path[0]))) for path in paths]
    graph = GraphBatch.expand([unit_ngram(sequences, 3, 2)], hmms)
    total = forward_backward(graph, log_probs[:, None].numpy(), np.array([5]))[0]
    assert total[0] == pytest.approx((scores + torch.tensor(lm)).logsumexp(0).item(), abs=1e-5)


def test_baum_welch_finds_durations_and_priors_smooth_them():
    hmms = Hmms.for_tokens(TOPOLOGIES["ctc"], 4)  # unit 1 lasts 4 frames, unit 2 lasts 1, and unit 3 is not seen
    emissions = np.where(np.eye(4)[[1, 1, 1, 1, 2]], 0, -np.inf)[:, None]
    counts = forward_backward(GraphBatch.expand([chain([1, 2])], hmms), emissions, np.array([5]), True)[2]
    loop = hmms.topology.arcs.index((0, 0, 1.0))
    for prior, strength, expected in [
        ("additive", 0, [3 / 4, 1 / 101, 1 / 2]),
        ("additive", 1, [4 / 6, 1 / 3, 1 / 2]),
        ("dirichlet", 7, [7 / 11, 4 / 8, 4 / 7]),
    ]:
        np.testing.assert_allclose(
            np.exp(-reestimate(hmms, counts, prior, strength).costs[1:, loop]), expected, atol=1e-5
        )


def test_too_few_frames(case):
    case("ctc-too-few-frames")
    words, arrays = read_transcripts("targets.txt"), np.load("emissions.npz")
    rows = [torch.tensor(arrays[name]) for name in words]
    targets = [torch.tensor([" AB".index(token) for token in tokens]) for tokens in words.values()]
    log_probs = torch.nn.utils.rnn.pad_sequence(rows).requires_grad_()
    batch = log_probs, torch.cat(targets), [len(row) for row in rows], [len(target) for target in targets]
    assert ctc_loss(*batch, reduction="none").tolist() == pytest.approx([0.8833, 1.9661, math.inf, math.inf], abs=1e-3)
    assert ctc_loss(*batch, reduction="sum", zero_infinity=True).item() == pytest.approx(2.8495, abs=1e-3)
    expected = torch.zeros_like(log_probs)
    for index in (0, 1):
        alone = rows[index].requires_grad_()
        ctc_loss(alone, targets[index], len(alone), len(targets[index]), reduction="sum").backward()
        expected[: len(alone), index] = alone.grad
    for zero_infinity in (False, True):
        (gradient,) = torch.autograd.grad(ctc_loss(*batch, 0, "sum", zero_infinity), log_probs)
        assert torch.equal(gradient, expected)


def test_a_nan_spoils_only_its_own_utterance():
    log_probs = torch.zeros(4, 3, 3).log_softmax(2)
    log_probs[2, 0, 1], log_probs[3, 1], log_probs[1, 2] = math.nan, math.nan, -math.inf
    losses = ctc_loss(log_probs, torch.ones(3, 1).long(), [4, 3, 4], [1, 1, 1], reduction="none")
    assert losses.tolist() == pytest.approx([math.nan, -math.log(6 / 27), math.inf], nan_ok=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"targets": torch.tensor([[1, 4]])}, "found 4"),
        ({"targets": torch.tensor([[1, 0]])}, "not be the blank"),
        ({"input_lengths": [6]}, "the 5 frames"),
        ({"input_lengths": [-1]}, "the 5 frames"),
        ({"input_lengths": [5, 5]}, "2 lengths"),
        ({"input_lengths": [4.5]}, "integers"),
        ({"target_lengths": [3]}, "do not fit"),
        ({"blank": 4}, "blank cannot be"),
        ({"topology": "hmm2"}, "4 columns"),
        ({"reduction": "max"}, "reduction"),
    ],
)
def test_bad_calls_are_refused(change, message):
    call = {"targets": torch.tensor([[1, 2]]), "input_lengths": [5], "target_lengths": [2]}
    with pytest.raises(InputError, match=message):
        ctc_loss(torch.zeros(5, 1, 4), **call | change)
