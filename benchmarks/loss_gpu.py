"""The loss on a GPU, forward and backward: `asr_fst.ctc_loss` against torch's, and the denominators of training."""

import functools
import statistics
import time
from collections.abc import Callable

import numpy as np
import torch
from harness import table
from loss import BADLY_MATCHED, SHAPES

import asr_fst
from asr_fst.graph.batch import GraphBatch
from asr_fst.graph.training import unit_loop, unit_ngram
from asr_fst.hmm.hmms import Hmms
from asr_fst.hmm.topology import TOPOLOGIES
from asr_fst.loss.graph_loss import graph_loss

LARGE = [(400, 100, 500, 64, 1), (750, 250, 32, 64, 1), (1500, 400, 32, 32, 1)]


def milliseconds(loss: Callable[[torch.Tensor], torch.Tensor], log_probs: torch.Tensor, repeats: int = 50) -> float:
    """The median, from the call until the GPU has the gradient."""
    times = []
    for _ in range(repeats):
        torch.cuda.synchronize()
        start = time.perf_counter()
        loss(log_probs.detach().requires_grad_()).backward()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def ctc_row(frames: int, tokens: int, columns: int, batch: int, sharpness: int) -> list[object]:
    logits = (sharpness * torch.randn(frames, batch, columns, device="cuda")).requires_grad_()
    lengths = {"input_lengths": torch.full((batch,), frames), "target_lengths": torch.full((batch,), tokens)}
    targets = torch.randint(1, columns, (batch, tokens), device="cuda")
    ours, theirs = (
        functools.partial(loss, targets=targets, **lengths, reduction="sum")
        for loss in (asr_fst.ctc_loss, torch.nn.functional.ctc_loss)
    )
    # torch hands the work to cuDNN if the targets are joined, in int32 and on the CPU.
    joined = {"targets": targets.flatten().int().cpu()} | {name: value.int() for name, value in lengths.items()}
    own, *others = (
        milliseconds(loss, logits.log_softmax(2)) for loss in (ours, theirs, functools.partial(theirs, **joined))
    )
    (exact,) = torch.autograd.grad(theirs(logits.double().log_softmax(2)), logits)
    errors = [
        (torch.autograd.grad(loss(logits.log_softmax(2)), logits)[0] - exact).abs().max() for loss in (ours, theirs)
    ]
    name = f"{frames} frames, {tokens} tokens, {columns} columns, batch {batch}" + ", badly matched" * (sharpness > 1)
    return [name, own, min(others) / own, *map(float, errors)]


def denominator_row(units: int, order: int, frames: int = 400, batch: int = 16) -> list[object]:
    hmms, rng = Hmms.for_tokens(TOPOLOGIES["hmm2"], units), np.random.default_rng(0)
    tokens = unit_ngram(rng.integers(1, units, (1000, 100)).tolist(), units, order, 250) if order else unit_loop(units)
    graphs = GraphBatch.expand([tokens], hmms).repeated(batch)
    log_probs = torch.randn(frames, batch, hmms.num_columns, device="cuda").log_softmax(2)
    times = [
        milliseconds(lambda values: graph_loss(values, [frames] * batch, graphs).sum(), log_probs.to(device), repeats)
        for device, repeats in [("cuda", 10), ("cpu", 3)]
    ]
    return [f"{units} units, " + (f"{order}-gram" if order else "any order"), graphs.fst.num_arcs, *times]


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    rows = [ctc_row(*shape) for shape in [*SHAPES, *LARGE, BADLY_MATCHED]]
    header = ["Input", "ms", "Times torch's speed", "Largest gradient error", "torch's"]
    table(f"CTC loss on {torch.cuda.get_device_name()} (target: 2x torch)", header, rows)
    rows = [denominator_row(*graph) for graph in [(42, 0), (500, 0), (4316, 0), (42, 3)]]
    table("Denominators, for 16 utterances of 400 frames", ["Graph", "Arcs", "ms", "ms on one CPU thread"], rows)


if __name__ == "__main__":
    main()
