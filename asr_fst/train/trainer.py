"""The training loop, for any encoder, head, objective and loader.

Every random choice follows from the seed, the epoch, the step and the process. So a checkpoint holds no random
state, and a run that resumes from one reaches the same weights as an unbroken run.
"""

import logging
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from asr_fst.devices import Download, seed_randomness
from asr_fst.errors import InputError
from asr_fst.hub.fast import has_bfloat16
from asr_fst.lang.reserved import some
from asr_fst.nn.network import Network
from asr_fst.train.batches import Batch
from asr_fst.train.loader import Loader
from asr_fst.train.objective import Objective
from asr_fst.train.optimizer import Optimizer, learning_rate_factor
from asr_fst.train.processes import Processes
from asr_fst.train.settings import TrainSettings

logger = logging.getLogger(__name__)

_MAX_GRADIENT_NORM = 2.0
_MAX_BAD_STEPS = 20  # in a row


@dataclass
class Progress:
    """Where a run stands. `epoch` and `step` count from 0, and the sums are over the epoch so far."""

    epoch: int
    rows: list[dict[str, Any]] = field(default_factory=list)  # one for each finished epoch
    averaged: int = 0
    bad_in_a_row: int = 0
    step: int = 0
    loss: float = 0.0
    frames: float = 0.0
    seconds: float = 0.0
    skipped: int = 0


def _compute_type(precision: str, device: torch.device) -> torch.dtype:
    if precision != "auto":
        return getattr(torch, precision)
    return torch.bfloat16 if has_bfloat16(device) else torch.float32


class _BatchLoss(nn.Module):
    """One module from a batch to its loss, since processes can share only the gradients of a module's `forward`."""

    def __init__(self, network: Network, objective: Objective, dtype: torch.dtype) -> None:
        super().__init__()
        self.network, self.objective, self.dtype = network, objective, dtype

    def forward(self, batch: Batch, share: float | None) -> tuple[Tensor, int]:
        """The summed loss, and the number of output frames."""
        encoder, head = self.network.encoder, self.network.head
        lengths = encoder.output_lengths(batch.lengths)
        with torch.autocast(batch.inputs[0].device.type, torch.bfloat16, self.dtype == torch.bfloat16):
            return self.objective.loss(head, encoder(*batch.inputs), lengths, batch, share), int(lengths.sum())


class Trainer:
    """Trains a network through some of a run's epochs, with one rise and fall of the learning rate."""

    def __init__(
        self, network: Network, objective: Objective, settings: TrainSettings, processes: Processes, epochs: range
    ) -> None:
        self.network, self.objective, self.settings = network, objective, settings
        self.processes, self.epochs, self.progress = processes, epochs, Progress(epochs.start)
        dtype = _compute_type(settings.precision, processes.device)
        groups = [*network.encoder.parameter_groups(), *network.head.parameter_groups()]
        self._optimizer = Optimizer(groups, settings.weight_decay, dtype)
        self._weights = [weight for weight in network.parameters() if weight.requires_grad]
        self._average = [torch.zeros_like(weight) for weight in self._weights]
        self._loss = _BatchLoss(network, objective, dtype)
        self._pending: deque[tuple[list[str], Download]] = deque()  # a step's utterances, and its sums

    def run(self, train: Loader, dev: Loader | None = None) -> Iterator[float]:
        """Takes the remaining steps. After each, and after each epoch's end, it says how many epochs are done."""
        shared, processes = self.processes.share(self._loss), self.processes
        while (epoch := self.progress.epoch) < self.epochs.stop:
            progress, steps = self.progress, train.steps(epoch)
            batches = train.batches(epoch, progress.step)
            self.network.train()
            while progress.step < steps:
                started = time.monotonic()
                seed_randomness(processes.step_seed(self.settings.seed, epoch, progress.step), processes.device)
                self._step(shared, next(batches), self._share(progress.step, steps))
                progress.step += 1
                progress.seconds += time.monotonic() - started
                yield epoch + progress.step / steps
            self._end_epoch(dev, self._rate(self._share(steps - 1, steps)))
            yield epoch + 1

    @torch.no_grad()
    def finish(self) -> None:
        """Gives the network the mean of its last weights. Buffers stay as the last step left them."""
        for weight, mean in zip(self._weights, self._average, strict=True) if self.progress.averaged else ():
            weight.copy_(mean)
        self.network.eval()

    def _share(self, step: int, steps: int) -> float:
        """How much of these epochs is done, in the middle of a step."""
        return (self.progress.epoch + (step + 0.5) / steps - self.epochs.start) / len(self.epochs)

    def _rate(self, share: float) -> float:
        return self.settings.learning_rate * learning_rate_factor(share)

    def _step(self, shared: nn.Module, batch: Batch, share: float) -> None:
        """Only queues work on a GPU. So it is there that a gradient which is not finite becomes zero."""
        progress = self.progress
        loss, frames = shared(batch, share)
        self.network.zero_grad()
        (loss / frames).backward()
        norm = nn.utils.clip_grad_norm_(self._weights, _MAX_GRADIENT_NORM, foreach=True)
        sums = self.processes.sum(torch.stack([norm, loss.detach().float(), norm.new_full((), frames)]))
        self._pending.append((batch.ids, Download(sums)))
        failed = ~sums.isfinite().all()
        for weight in self._weights:
            if weight.grad is not None:
                weight.grad.masked_fill_(failed, 0)
        self._optimizer.step(self._rate(share))
        statistics = self.objective.statistics(1 / frames).items()
        self.objective.learn(
            {name: self.processes.sum(x).masked_fill(failed.to(x.device), 0) for name, x in statistics}
        )
        # A run that is given more epochs may leave its last share again.
        progress.averaged = progress.averaged + 1 if share > 1 - self.settings.average else 0
        for mean, weight in zip(self._average, self._weights, strict=True) if progress.averaged else ():
            mean.lerp_(weight.detach(), 1 / progress.averaged)
        self._record(wait=False)

    def _record(self, wait: bool) -> None:
        """Adds the losses that have arrived, or all, to the progress."""
        progress = self.progress
        while self._pending and (wait or self._pending[0][1].is_ready()):
            ids, download = self._pending.popleft()
            _, loss, frames = sums = download.wait()
            if np.isfinite(sums).all():
                progress.loss += loss
                progress.frames += frames
                progress.bad_in_a_row = 0
            else:
                self._skip(ids)

    def _skip(self, ids: list[str]) -> None:
        self.progress.skipped += 1
        self.progress.bad_in_a_row += 1
        if self.progress.bad_in_a_row >= _MAX_BAD_STEPS:
            raise InputError(f"{_MAX_BAD_STEPS} steps in a row had no finite gradient; lower --learning-rate")
        logger.warning("a step was skipped, since its gradient is not finite; its batch has %s", some(ids))

    @torch.no_grad()
    def _dev_loss(self, dev: Loader, epoch: int) -> float:
        self.network.eval()
        sums = torch.zeros(2, dtype=torch.float64, device=self.processes.device)
        for batch in dev.batches(epoch, 0):
            for total, value in zip(sums, self._loss(batch, None), strict=True):
                total += value
        loss, frames = self.processes.sum(sums)
        return float(loss / frames)

    def _end_epoch(self, dev: Loader | None, rate: float) -> None:
        self._record(wait=True)
        old = self.progress
        if not old.frames:
            raise InputError("no step of this epoch had a finite gradient; check the features and --learning-rate")
        row = {"epoch": old.epoch + 1, "train_loss": old.loss / old.frames}
        if dev:
            row["dev_loss"] = self._dev_loss(dev, old.epoch)
        row |= {"learning_rate": rate, "seconds": round(old.seconds, 3), "skipped_steps": old.skipped}
        self.objective.end_epoch()
        self.progress = Progress(old.epoch + 1, [*old.rows, row], old.averaged, old.bad_in_a_row)

    def state(self) -> dict[str, Any]:
        """All that `load` needs to go on from here."""
        self._record(wait=True)
        own = {"progress": asdict(self.progress), "optimizers": self._optimizer.state(), "average": self._average}
        return own | {"network": self.network.learned()} | self.objective.state()

    def load(self, state: dict[str, Any]) -> None:
        self.progress = Progress(**state["progress"])
        self.network.load_learned(state["network"])
        self._optimizer.load(state["optimizers"])
        self._average = [mean.to(self.processes.device) for mean in state["average"]]
        self.objective.load(state)
