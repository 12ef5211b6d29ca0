"""Where the time of a training step goes. Its arguments are those of `asr-fst train`; MODEL must be a new folder."""

import sys
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from harness import table

from asr_fst.cli import main as asr_fst
from asr_fst.train import objective, optimizer, trainer
from asr_fst.train.anchor import Anchor
from asr_fst.train.batches import BatchMaker
from asr_fst.train.examples import Examples

WARM_UP = 10  # steps


def main() -> None:
    seconds: Counter[str] = Counter()
    steps: list[Counter[str]] = []

    def clock(owner: object, name: str, part: str) -> None:
        function: Callable[..., Any] = getattr(owner, name)

        def timed(*arguments: Any, **options: Any) -> Any:
            start = time.perf_counter()
            result = function(*arguments, **options)
            seconds[part] += time.perf_counter() - start
            if part == "step":
                steps.append(seconds.copy())
            if part in ("step", "dev"):
                seconds.clear()
            return result

        setattr(owner, name, timed)

    clock(trainer.Trainer, "_step", "step")
    clock(trainer.Trainer, "_dev_loss", "dev")
    clock(BatchMaker, "make", "batch")  # before the step, and with the graphs
    clock(BatchMaker, "augmented", "batch")
    clock(Examples, "expand", "graphs")
    clock(objective, "graph_loss", "loss")
    clock(Anchor, "guide", "loss")
    clock(Anchor, "statistics", "loss")
    clock(optimizer.Muon, "step", "muon")
    asr_fst(["train", *sys.argv[1:]], standalone_mode=False)
    total = sum(steps[WARM_UP:], Counter())
    parts = [
        total["batch"] - total["graphs"],
        total["graphs"] + total["loss"],
        total["step"] - total["loss"],
        total["muon"],
    ]
    whole = total["batch"] + total["step"]
    header = ["ms a step", "Loader and augmentation", "Graphs and loss", "Model", "of which Muon"]
    row = [1000 * whole / len(steps[WARM_UP:]), *(f"{part / whole:.0%}" for part in parts)]
    table("Shares of a training step (target: 80% for the model)", header, [row])


if __name__ == "__main__":
    main()
