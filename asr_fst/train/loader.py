"""Hands each process its batches, on its device. Worker processes can make them ahead of time."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from asr_fst.features.padding import plan_batches
from asr_fst.train.batches import Batch, BatchMaker
from asr_fst.train.plan import Scenes, Sketch, joined, single_scenes, with_pauses
from asr_fst.train.processes import Processes

_MOST_WORKERS = 8
Item = TypeVar("Item")


class Loader(Protocol):
    """This process's batches. Each depends only on the seed, the epoch and the step, so a run can resume exactly."""

    def steps(self, epoch: int) -> int:
        """How many there are. In training, every process has the same number."""

    def batches(self, epoch: int, first: int) -> Iterator[Batch]:
        """Those from number `first` on."""


def usual_workers(device: torch.device) -> int:
    """A GPU leaves the cores free for them, and training on a CPU does not."""
    return 0 if device.type == "cpu" else min(max(torch.get_num_threads() - 1, 1), _MOST_WORKERS)


class _Plan(NamedTuple):
    scenes: Scenes
    order: np.ndarray
    spans: np.ndarray  # of this process's batches, in `order`


class _Request(NamedTuple):
    sketches: list[Sketch]
    seed: int


class _Batches(Dataset):
    def __init__(self, maker: BatchMaker, augments: bool) -> None:
        self.maker, self.augments = maker, augments

    def __getitem__(self, index: _Request) -> tuple[Batch, Tensor]:
        """Also gives torch's random state, from which the step goes on wherever its batch was made."""
        scenes = [sketch.scene(self.maker.examples.features.utterances) for sketch in index.sketches]
        torch.default_generator.manual_seed(index.seed)
        batch = self.maker.make(scenes, np.random.default_rng(index.seed))
        return self.maker.augmented(batch) if self.augments else batch, torch.get_rng_state()


def _one_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The items of an endless stream. A thread takes each over from the workers, and plans any new epoch."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items)
        while True:
            item, coming = coming.result(), thread.submit(next, items)
            yield item


class StoredLoader:
    """A `Loader` of stored features. For training, it shuffles and augments them."""

    def __init__(self, maker: BatchMaker, processes: Processes, training: bool, workers: int = 0) -> None:
        self.maker, self.processes, self.training, self.workers = maker, processes, training, workers
        self._plans: dict[int, _Plan] = {}
        self._stream: Iterator[tuple[Batch, Tensor]] = iter(())
        self._next: tuple[int, int] | None = None  # the epoch and the step of the stream's next batch

    def steps(self, epoch: int) -> int:
        return len(self._plan(epoch).spans)

    def batches(self, epoch: int, first: int) -> Iterator[Batch]:
        """One stream runs through all epochs, so the workers are ahead at an epoch's start too."""
        device, steps = self.processes.device, self.steps(epoch)
        on_gpu = device.type == "cuda"  # which augments far more quickly than workers could
        if self._next != (epoch, first) and first < steps:
            self._stream = iter(self._data_loader(epoch, first, on_gpu))
            self._stream = _one_ahead(self._stream) if self.workers else self._stream
        for step, (batch, random_state) in enumerate(islice(self._stream, steps - first), first + 1):
            torch.set_rng_state(random_state)
            self._next = (epoch, step) if step < steps else (epoch + 1, 0)
            yield self.maker.augmented(batch.to(device)) if self.training and on_gpu else batch.to(device)

    def close(self) -> None:
        """Ends the workers."""
        self._stream, self._next = iter(()), None

    def _data_loader(self, epoch: int, first: int, on_gpu: bool) -> DataLoader:
        return DataLoader(
            _Batches(self.maker, self.training and not on_gpu),
            batch_size=None,
            sampler=self._requests(epoch, first),
            collate_fn=lambda batch: batch,
            num_workers=self.workers,
            multiprocessing_context="fork" if self.workers else None,  # so that they share the corpus's tables
            pin_memory=on_gpu,
            generator=torch.Generator(),
        )

    def _requests(self, first_epoch: int, first: int) -> Iterator[_Request]:
        for epoch in count(first_epoch):
            scenes, order, spans = self._plan(epoch)
            for step in range(first if epoch == first_epoch else 0, len(spans)):
                seed = self.processes.step_seed(self.maker.settings.seed, epoch, step)
                yield _Request([scenes.sketch(scene) for scene in order[slice(*spans[step])]], seed)

    def _plan(self, epoch: int) -> _Plan:
        epoch *= self.training
        if (plan := self._plans.get(epoch)) is None:
            plan, before = self._new_plan(epoch), self._plans.get(epoch - 1)
            self._plans = {epoch: plan} | ({epoch - 1: before} if before else {})
        return plan

    def _new_plan(self, epoch: int) -> _Plan:
        settings, examples, shift = self.maker.settings, self.maker.examples, self.maker.frame_shift
        rng = np.random.default_rng([settings.seed, epoch]) if self.training else None
        scenes = single_scenes(*examples.draw(rng, settings.stretch))
        if rng and settings.join:
            scenes = joined(scenes, examples.usable.rows["speaker"], settings.join, rng, shift)
        if rng and settings.pauses:
            scenes = with_pauses(scenes, settings.pauses, rng, shift)
        order, spans = plan_batches(scenes.frames(), round(settings.batch_seconds / shift), rng)
        places = len(spans) + (-len(spans) % self.processes.count if self.training else 0)
        return _Plan(scenes, order, spans[np.arange(self.processes.rank, places, self.processes.count) % len(spans)])
