"""`asr_fst.ctc_loss` against torch's and k2's: forward and backward, on one thread."""

import json
import sys

from harness import best_time, options, run, table

# Frames, tokens, columns and batch size; the logits are random, times the last value.
SHAPES = [
    (100, 20, 32, 1, 1),
    (100, 20, 32, 8, 1),
    (100, 20, 32, 32, 1),
    (250, 60, 32, 32, 1),
    (500, 120, 32, 16, 1),
    (250, 40, 500, 16, 1),
    (500, 80, 500, 16, 1),
]
BADLY_MATCHED = (3000, 600, 32, 2, 8)


def measure(name: str) -> list[dict[str, float]]:
    """The seconds that one implementation takes for each shape, and its errors against torch in float64."""
    import torch

    torch.set_num_threads(1)
    results = []
    for frames, tokens, columns, batch, sharpness in [*SHAPES, BADLY_MATCHED]:
        torch.manual_seed(0)
        logits, targets = sharpness * torch.randn(frames, batch, columns), torch.randint(1, columns, (batch, tokens))
        lengths = torch.full((batch,), frames), torch.full((batch,), tokens)
        loss = implementation(name)

        def step(log_probs, loss=loss, arguments=(targets, *lengths)):
            total = loss(log_probs, *arguments, reduction="sum")
            total.backward()
            return total.item()

        ours, exact = logits.clone().requires_grad_(), logits.double().requires_grad_()
        value, truth = step(ours.log_softmax(2)), step(exact.log_softmax(2), torch.nn.functional.ctc_loss)
        leaf = logits.log_softmax(2)
        seconds = best_time(
            lambda step=step, leaf=leaf: step(leaf.detach().requires_grad_()), 3 if frames > 500 else 10
        )
        errors = {"loss": abs(value / truth - 1), "gradient": (ours.grad - exact.grad).abs().max().item()}
        results.append({"seconds": seconds} | errors)
    return results


def implementation(name: str):
    import torch

    if name == "torch":
        return torch.nn.functional.ctc_loss
    if name == "asr-fst":
        import asr_fst

        return asr_fst.ctc_loss
    import k2

    def k2_loss(log_probs, targets, input_lengths, _, reduction):
        rows = torch.arange(len(targets))
        segments = torch.stack([rows, 0 * rows, input_lengths], 1).int()
        dense = k2.DenseFsaVec(log_probs.transpose(0, 1), segments)
        return k2.ctc_loss(k2.ctc_graph(targets.tolist()), dense, output_beam=10, reduction=reduction)

    return k2_loss


def main() -> None:
    args = options(__doc__).parse_args()
    pythons = {"asr-fst": sys.executable, "torch": sys.executable, "k2": args.peer_python}
    ours, torch, k2 = (run(python, __file__, "measure", name).result for name, python in pythons.items())
    names = [f"{s[0]} frames, {s[1]} tokens, {s[2]} columns, batch {s[3]}" for s in [*SHAPES, BADLY_MATCHED]]
    names[-1] += ", badly matched"
    rows = [
        (name, 1000 * a["seconds"], b["seconds"] / a["seconds"], c["seconds"] / a["seconds"])
        + tuple(each["gradient"] for each in (a, b, c))
        for name, a, b, c in zip(names, ours, torch, k2, strict=True)
    ]
    header = ["Input", "ms", "Times torch's speed", "Times k2's", "Largest gradient error", "torch's", "k2's (beam 10)"]
    table("CTC loss, forward and backward (targets: 3x torch and 5x k2; badly matched, 1x torch)", header, rows)
    print(f"\nLargest relative error of our loss, against torch in float64: {max(a['loss'] for a in ours):.1e}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["measure"]:
        print(json.dumps(measure(sys.argv[2])))
    else:
        main()
