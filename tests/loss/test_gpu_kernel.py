"""The Triton kernel against the CPU's: through Triton's interpreter, and on a GPU where there is one."""

import importlib.util
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from asr_fst.fst.core import Fst
from asr_fst.graph.batch import GraphBatch
from asr_fst.graph.training import unit_ngram
from asr_fst.hmm.hmms import Hmms
from asr_fst.hmm.topology import TOPOLOGIES
from asr_fst.loss.forward_backward import forward_backward


def compare(device):
    from asr_fst.loss import forward_backward_gpu as gpu

    gpu._MAX_BLOCK = 16  # so that the longest graph takes two blocks
    rng, lengths = np.random.default_rng(0), np.array([7, 4, 1, 0])
    chains = [
        Fst.from_arcs(range(n), range(1, n + 1), 4 * rng.integers(1, 7, n), 0, rng.random(n), [np.inf] * n + [0.5])
        for n in (6, 2, 3, 0)
    ]
    for name, dtype, sharpness in [("ctc", np.float64, 300), ("hmm2", np.float32, 2)]:
        hmms = Hmms.for_tokens(TOPOLOGIES[name], 7)
        hmms = replace(hmms, costs=rng.random(hmms.costs.shape))
        emissions = (sharpness * rng.normal(size=(7, 4, hmms.num_columns))).astype(dtype)
        emissions[4:, 1], emissions[2, 1, 0] = np.nan, -np.inf
        denominator = GraphBatch.expand([unit_ngram([[1, 2, 3], [1, 3]], 7, 2)], hmms).repeated(4)
        for graphs in [GraphBatch.expand(chains, hmms), denominator][: 1 + (name == "hmm2")]:
            totals, posteriors, counts = gpu.forward_backward_gpu(
                graphs, torch.tensor(emissions).to(device), lengths, True
            )
            expected = forward_backward(graphs, emissions, lengths, True)
            assert np.isfinite(expected[0][1]) and posteriors.device.type == device
            for found, right in zip((totals.cpu(), posteriors.cpu(), counts), expected, strict=True):
                np.testing.assert_allclose(found, right, atol=1e-4)


def test_the_interpreted_kernel_agrees_with_the_cpu(need):
    need(importlib.util.find_spec("triton"), "triton")
    # Triton reads the variable when it is first imported, so this needs a process of its own.
    subprocess.run([sys.executable, "-W", "ignore", __file__], env=os.environ | {"TRITON_INTERPRET": "1"}, check=True)


@pytest.mark.filterwarnings("ignore:TRITON")
def test_the_kernel_compiles_for_a_gpu(need):
    """The interpreter accepts Python that the compiler does not."""
    need(importlib.util.find_spec("triton"), "triton")
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, compile

    from asr_fst.loss.forward_backward_gpu import _recursion

    kinds = ["*fp32"] * 2 + ["*i32"] * 4 + ["*fp32"] + ["i32"] * 4 + ["constexpr"] * 3
    signature, constants = dict(zip(_recursion.arg_names, kinds, strict=True)), {"EPSILONS": 1, "BLOCK": 64, "FAN": 4}
    assert compile(ASTSource(_recursion, signature, constants), GPUTarget("cuda", 90, 32)).asm["cubin"]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_compiled_kernel_agrees_with_the_cpu():
    compare("cuda")


if __name__ == "__main__":
    compare("cpu")
