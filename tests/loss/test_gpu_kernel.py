"""The Triton kernels against the CPU's and torch's: through Triton's interpreter, and on a GPU where there is one."""

import importlib.util
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

import asr_fst
from asr_fst.fst.core import Fst
from asr_fst.graph.batch import GraphBatch
from asr_fst.graph.training import unit_loop, unit_ngram
from asr_fst.hmm.hmms import Hmms
from asr_fst.hmm.topology import TOPOLOGIES
from asr_fst.loss import graph_loss
from asr_fst.loss.forward_backward import forward_backward

on_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def chain(rng, size, units):
    labels = 4 * rng.integers(1, units, size)
    return Fst.from_arcs(range(size), range(1, size + 1), labels, 0, rng.random(size), [np.inf] * size + [0.5])


def agree(graphs, emissions, lengths, device, within=1e-4):
    from asr_fst.loss.forward_backward_gpu import forward_backward_gpu

    totals, posteriors, counts = forward_backward_gpu(graphs, torch.tensor(emissions).to(device), lengths, True)
    right = forward_backward(graphs, emissions.astype(np.float64), lengths, True)
    assert np.isfinite(right[0]).any() and posteriors.device.type == device
    np.testing.assert_allclose(totals.cpu(), right[0], rtol=1e-6, atol=1e-5)
    np.testing.assert_allclose(posteriors.cpu(), right[1], atol=within)
    np.testing.assert_allclose(counts, right[2], rtol=10 * within, atol=10 * within)


def compare_graphs(device):
    rng, lengths = np.random.default_rng(0), np.array([10, 4, 1, 0])
    chains = [chain(rng, size, 7) for size in (6, 2, 3, 0)]
    for name, dtype, sharpness in [("ctc", np.float64, 300), ("hmm2", np.float32, 2)]:
        hmms = Hmms.for_tokens(TOPOLOGIES[name], 7)
        hmms = replace(hmms, costs=rng.random(hmms.costs.shape))
        emissions = (sharpness * rng.normal(size=(10, 4, hmms.num_columns))).astype(dtype)
        emissions[4:, 1], emissions[2, 1, 0] = np.nan, -np.inf
        denominator = GraphBatch.expand([unit_ngram([[1, 2, 3], [1, 3]], 7, 2)], hmms).repeated(4)
        for graphs in [GraphBatch.expand(chains, hmms), denominator][: 1 + (name == "hmm2")]:
            agree(graphs, emissions, lengths, device)
    hmms = Hmms.for_tokens(TOPOLOGIES["hmm2"], 400)  # a hub, and more states than a tile holds
    emissions = rng.normal(size=(3, 1, hmms.num_columns)).astype(np.float32)
    agree(GraphBatch.expand([unit_loop(400)], hmms), emissions, np.array([3]), device)


def compare_plain_ctc(device, frames=10, tokens=4, within=1e-5):
    from asr_fst.loss.forward_backward_gpu import ctc_gpu

    torch.manual_seed(0)
    lengths, sizes = np.array([frames, frames - 1, 1, 2, 0, 0, 3]), np.array([tokens, 2, 1, 3, 0, 1, 0])
    logits = torch.randn(frames, len(sizes), 4, dtype=torch.float64, requires_grad=True)
    targets, log_probs = torch.randint(1, 4, (sizes.sum(),)), logits.log_softmax(2)
    arguments = targets, lengths.tolist(), sizes.tolist(), 0, "none"
    right = torch.nn.functional.ctc_loss(log_probs, *arguments)
    torch.nn.functional.ctc_loss(log_probs, *arguments, True).sum().backward()
    totals, posteriors = ctc_gpu(targets.numpy(), sizes, log_probs.detach().float().to(device), lengths)
    np.testing.assert_allclose(-totals.cpu(), right.detach(), rtol=1e-6)
    gradient = log_probs.detach().exp() * posteriors.cpu().sum(2, keepdim=True) - posteriors.cpu()
    np.testing.assert_allclose(gradient, logits.grad, atol=within)


def test_the_interpreted_kernels_agree(need):
    need(importlib.util.find_spec("triton"), "triton")
    # Triton reads the variable when it is first imported, so this needs a process of its own.
    subprocess.run([sys.executable, "-W", "ignore", __file__], env=os.environ | {"TRITON_INTERPRET": "1"}, check=True)


@pytest.mark.filterwarnings("ignore:TRITON")
@pytest.mark.parametrize("name", ["graph_recursion", "chain_recursion", "column_posteriors"])
def test_the_kernels_compile_for_a_gpu(need, name):
    """The interpreter accepts Python that the compiler does not."""
    need(importlib.util.find_spec("triton"), "triton")
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, compile

    from asr_fst.loss import gpu_kernels

    function, values = getattr(gpu_kernels, name), {"JOB": 27, "EPSILONS": 1, "TILE": 512, "BLOCK": 64}
    kinds = dict.fromkeys(["jobs", "lines", "neighbours", "columns"], "*i32") | dict.fromkeys(values, "constexpr")
    kinds |= dict.fromkeys(["num_frames", "num_columns", "width"], "i32")
    signature = {argument: kinds.get(argument, "*fp32") for argument in function.arg_names}
    constants = {argument: value for argument, value in values.items() if argument in signature}
    assert compile(ASTSource(function, signature, constants), GPUTarget("cuda", 90, 32)).asm["cubin"]


def test_without_a_compiler_the_loss_says_so(need, monkeypatch, caplog):
    need(importlib.util.find_spec("triton"), "triton")
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CC", raising=False)
    assert not graph_loss._has_triton.__wrapped__()
    assert "needs a C compiler" in caplog.text


@on_a_gpu
def test_the_compiled_kernels_agree():
    compare_graphs("cuda")
    compare_plain_ctc("cuda")


@on_a_gpu
@pytest.mark.parametrize("name", ["ctc", "hmm2", "lr3"])
def test_float32_sums_hold_over_1500_frames(name):
    rng, lengths = np.random.default_rng(0), np.array([1500, 1200, 700])
    hmms = Hmms.for_tokens(TOPOLOGIES[name], 500)
    emissions = torch.tensor(rng.normal(size=(1500, 3, hmms.num_columns))).float().log_softmax(2).numpy()
    ngram = unit_ngram(rng.integers(1, 500, (200, 30)).tolist(), 500, 3, 250)
    agree(
        GraphBatch.expand([chain(rng, size, 500) for size in (300, 100, 200)], hmms), emissions, lengths, "cuda", 1e-3
    )
    for graph in (unit_loop(500), ngram):
        agree(GraphBatch.expand([graph], hmms).repeated(3), emissions, lengths, "cuda")
    compare_plain_ctc("cuda", 1500, 400, 1e-3)


@on_a_gpu
@pytest.mark.parametrize(
    "tokens, blank, dtype", [(30, 0, torch.float32), (30, 4, torch.float64), (2100, 0, torch.float64)]
)
def test_ctc_loss_stays_on_the_gpu_and_equals_torch(tokens, blank, dtype):
    torch.manual_seed(0)
    logits = torch.randn(2 * tokens, 3, 5, dtype=dtype, device="cuda", requires_grad=True)
    targets = torch.randint(0, 4, (3, tokens), device="cuda") + (blank == 0)
    arguments = targets, torch.tensor([2 * tokens, 2 * tokens - 5, 9]), torch.tensor([tokens, 7, 0]), blank
    ours, right = (loss(logits.log_softmax(2), *arguments) for loss in (asr_fst.ctc_loss, torch.nn.functional.ctc_loss))
    torch.testing.assert_close(ours, right)
    torch.testing.assert_close(*(torch.autograd.grad(loss, logits)[0] for loss in (ours, right)))


if __name__ == "__main__":
    compare_graphs("cpu")
    compare_plain_ctc("cpu")
