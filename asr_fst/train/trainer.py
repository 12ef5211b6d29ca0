"""The training loop.

Every random choice follows from the seed, the epoch, the step and the process. So a checkpoint holds no random
state, and a run that resumes from one reaches the same weights as an unbroken run.
"""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import closing, nullcontext
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from asr_fst.compat.ctc_loss import loss_engine
from asr_fst.errors import InputError
from asr_fst.features.augment import add_noise, spec_augment, warp_matrices
from asr_fst.fst.core import Fst
from asr_fst.graph.batch import GraphBatch
from asr_fst.graph.training import sample_units, unit_ngram
from asr_fst.hmm.transitions import reestimate
from asr_fst.lang.reserved import some
from asr_fst.loss.graph_loss import graph_loss, topology_denominator
from asr_fst.nn.network import frame_mask, masked_mean
from asr_fst.nn.settings import TrainSettings
from asr_fst.nn.trained import TrainedModel, load_tensors, save_tensors
from asr_fst.train.anchor import Anchor
from asr_fst.train.examples import Examples, Planned
from asr_fst.train.history import History
from asr_fst.train.optimizer import learning_rate_factor, make_optimizers
from asr_fst.train.processes import Processes

logger = logging.getLogger(__name__)

_CHECKPOINT, _TIED_CHECKPOINT = "checkpoint.pt", "checkpoint-tied.pt"
_CHECKPOINT_VERSION = 1
_MAX_GRADIENT_NORM = 2.0
_MAX_BAD_STEPS = 20  # in a row
_TRANSITIONS_FROM = 0.3  # the share of a run after which alignments are good enough to count
_OWN_MEAN = 0.2  # with speaker normalisation, this share keeps its own mean, so that a lone file works too
_NGRAM_UTTERANCES = 20_000


@dataclass(frozen=True)
class Run:
    """What all phases of a training run share. `fingerprint` stands for everything that the weights depend on."""

    folder: Path
    settings: TrainSettings
    processes: Processes
    fingerprint: str
    checkpoint_seconds: float


@dataclass
class _Progress:
    """Where a run stands. `epoch` and `step` count from 0, and the sums are over the epoch so far."""

    epoch: int
    rows: list[dict[str, Any]] = field(default_factory=list)
    averaged: int = 0
    bad_in_a_row: int = 0
    step: int = 0
    loss: float = 0.0
    frames: float = 0.0
    seconds: float = 0.0
    skipped: int = 0


def checkpoint_fingerprint(folder: Path) -> str | None:
    """Of the run that last trained into this folder."""
    path = folder / _CHECKPOINT
    return load_tensors(path).get("identity", [None])[-1] if path.exists() else None


def _compute_type(precision: str, device: torch.device) -> torch.dtype:
    if precision != "auto":
        return getattr(torch, precision)
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float32
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


class Trainer:
    """Trains a model through some of a run's epochs, with one rise and fall of the learning rate."""

    def __init__(self, run: Run, model: TrainedModel, train: Examples, dev: Examples | None, epochs: range) -> None:
        self.run, self.settings, self.processes = run, run.settings, run.processes
        self.info, self.network = model.info, model.network
        self.train_set, self.dev_set, self.epochs = train, dev, epochs
        self.dtype = _compute_type(self.settings.precision, model.device)
        self.optimizers = make_optimizers(self.network, self.settings.weight_decay, self.dtype)
        self.weights = list(self.network.parameters())
        self.average = [torch.zeros_like(weight) for weight in self.weights]
        self.counts = np.zeros(len(self.info.hmms.transitions))
        self.anchor = Anchor(self.info, self.settings.anchor, self.processes) if self.settings.anchor else None
        self.progress = _Progress(epochs.start)
        self.checkpoint = run.folder / (_TIED_CHECKPOINT if self.info.tree else _CHECKPOINT)
        self.ngram = self._estimate_ngram() if self.settings.mmi_order else None
        self._set_costs(self.info.hmms.costs)

    def _estimate_ngram(self) -> Fst:
        rng, usable = np.random.default_rng(self.settings.seed), self.train_set.usable
        chosen = usable[:: math.ceil(len(usable) / _NGRAM_UTTERANCES)]
        sequences = (sample_units(self.train_set.graphs.graph(utterance.words), rng) for utterance in chosen)
        return unit_ngram(sequences, self.info.hmms.num_units, self.settings.mmi_order)

    def _set_costs(self, costs: np.ndarray) -> None:
        hmms = replace(self.info.hmms, costs=costs)
        self.info = replace(self.info, hmms=hmms)
        self.denominator = GraphBatch.expand([self.ngram], hmms) if self.ngram else topology_denominator(hmms)

    def train(self, earlier: list[dict[str, Any]]) -> tuple[TrainedModel, list[dict[str, Any]]]:
        """Runs, or goes on with, these epochs. Takes and returns the log's rows."""
        self.progress.rows = list(earlier)
        self._resume()
        shared, saved = self.processes.share(self.network), time.monotonic()
        writes = self.processes.rank == 0
        history = History(self.run.folder, self.settings.epochs, self.progress.rows) if writes else None
        with closing(history) if history else nullcontext():
            while (epoch := self.progress.epoch) < self.epochs.stop:
                for done in self._steps(shared):
                    if history:
                        history.show(done)
                    if writes and time.monotonic() - saved >= self.run.checkpoint_seconds:
                        self._save()
                        saved = time.monotonic()
                self._end_epoch()
                if history:
                    history.add(self.progress.rows[epoch])
        if writes:
            self._save()
        if self.progress.averaged:
            self.network.load_state_dict(dict(zip(self.network.state_dict(), self.average, strict=True)))
        return TrainedModel(self.info, self.network.eval()), self.progress.rows

    def _share_done(self, epochs: float) -> float:
        return (epochs - self.epochs.start) / len(self.epochs)

    def _steps(self, shared: nn.Module) -> Iterator[float]:
        """Takes the rest of this epoch's steps, and says after each how many epochs are done."""
        settings, progress, processes = self.settings, self.progress, self.processes
        rng = np.random.default_rng([settings.seed, progress.epoch])
        batches = self.train_set.plan(settings.batch_seconds, rng, settings.stretch)
        steps = math.ceil(len(batches) / processes.count)
        self.network.train()
        while progress.step < steps:
            started, place = time.monotonic(), progress.step * processes.count + processes.rank
            seed = int(np.random.SeedSequence([settings.seed, progress.epoch, place]).generate_state(1)[0])
            torch.manual_seed(seed)
            share = self._share_done(progress.epoch + (progress.step + 0.5) / steps)
            self._step(shared, batches[place % len(batches)], share)
            progress.step += 1
            progress.seconds += time.monotonic() - started
            yield progress.epoch + progress.step / steps

    def _step(self, shared: nn.Module, batch: Planned, share: float) -> None:
        settings, progress = self.settings, self.progress
        learns = settings.transitions == "learned" and share > _TRANSITIONS_FROM
        counts = np.zeros(len(self.counts) * learns)
        guide = self.anchor.guide(batch) if self.anchor else None
        loss, frames = self._loss(shared, self.train_set, batch, counts if learns else None, guide)
        self.network.zero_grad()
        (loss / frames).backward()
        norm = nn.utils.clip_grad_norm_(self.weights, _MAX_GRADIENT_NORM, foreach=True)
        sums = self.processes.sum(np.array([norm.item(), loss.item(), frames, *counts]))
        if not np.isfinite(sums).all():
            self._skip(batch)
            return
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = settings.learning_rate * learning_rate_factor(share)
            optimizer.step()
        progress.loss, progress.frames = progress.loss + float(sums[1]), progress.frames + float(sums[2])
        progress.bad_in_a_row = 0
        if learns:
            self.counts += sums[3:]
        if self.anchor:
            self.anchor.learn(-1 / frames)
        if share > 1 - settings.average:
            progress.averaged += 1
            for mean, weight in zip(self.average, self.weights, strict=True):
                mean.lerp_(weight.detach(), 1 / progress.averaged)

    def _skip(self, batch: Planned) -> None:
        self.progress.skipped += 1
        self.progress.bad_in_a_row += 1
        if self.progress.bad_in_a_row >= _MAX_BAD_STEPS:
            raise InputError(f"{_MAX_BAD_STEPS} steps in a row had no finite gradient; lower --learning-rate")
        names = some([utterance.id for utterance in batch.utterances])
        logger.warning("a step was skipped, since its gradient is not finite; its batch has %s", names)

    def _inputs(self, examples: Examples, batch: Planned) -> tuple[Tensor, Tensor, Tensor | None]:
        """The network's arguments, augmented if it is training."""
        settings, device = self.settings, self.processes.device
        features = torch.from_numpy(batch.frames()).to(device).float()
        lengths, offsets = torch.from_numpy(batch.lengths).to(device), None
        if settings.normalise == "speaker":
            rows = np.stack([examples.features.speaker_offset(utterance) for utterance in batch.utterances])
            offsets = torch.from_numpy(rows).to(device)[:, None]
        if not self.network.training:
            return features, lengths, offsets
        mask, warps = frame_mask(lengths, features.shape[1]), warp_matrices(features, settings.warp)
        features = add_noise(features @ warps, mask, settings.noise)
        features = spec_augment(features, masked_mean(features, mask), settings.time_mask, settings.bin_mask)
        if offsets is not None:
            offsets = (offsets @ warps) * (torch.rand_like(offsets[:, :, :1]) > _OWN_MEAN)
        return features, lengths, offsets

    def _loss(
        self,
        network: nn.Module,
        examples: Examples,
        batch: Planned,
        counts: np.ndarray | None = None,
        guide: Tensor | None = None,
    ) -> tuple[Tensor, int]:
        """The batch's summed loss, and its number of output frames."""
        inputs = self._inputs(examples, batch)
        with torch.autocast(self.processes.device.type, torch.bfloat16, self.dtype == torch.bfloat16):
            log_probs, _ = network(*inputs)
        lengths = -(-batch.lengths // self.info.network.subsampling)
        graphs = examples.expand(batch.utterances, self.info)
        losses = graph_loss(
            log_probs.transpose(0, 1),
            lengths,
            graphs,
            self.denominator,
            counts,
            guide,
            loss_engine(self.settings.engine),
        )
        return losses.masked_fill(losses == torch.inf, 0).sum(), int(lengths.sum())

    @torch.no_grad()
    def _dev_loss(self, dev: Examples) -> float:
        self.network.eval()
        sums = np.zeros(2)
        for batch in dev.plan(self.settings.batch_seconds)[self.processes.rank :: self.processes.count]:
            sums += [float(value) for value in self._loss(self.network, dev, batch)]
        loss, frames = self.processes.sum(sums)
        return float(loss / frames)

    def _end_epoch(self) -> None:
        old, settings = self.progress, self.settings
        if not old.frames:
            raise InputError("no step of this epoch had a finite gradient; check the features and --learning-rate")
        row = {"epoch": old.epoch + 1, "train_loss": old.loss / old.frames}
        if self.dev_set:
            row["dev_loss"] = self._dev_loss(self.dev_set)
        rate = self.optimizers[0].param_groups[0]["lr"]
        row |= {"learning_rate": rate, "seconds": round(old.seconds, 3), "skipped_steps": old.skipped}
        if self.counts.any():
            self._set_costs(reestimate(self.info.hmms, self.counts, settings.prior, settings.prior_strength).costs)
            self.counts[:] = 0
        self.progress = _Progress(old.epoch + 1, [*old.rows, row], old.averaged, old.bad_in_a_row)

    def _save(self) -> None:
        state = {
            "identity": [_CHECKPOINT_VERSION, self.run.fingerprint],
            "progress": asdict(self.progress),
            "network": self.network.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in self.optimizers],
            "average": self.average,
            "costs": torch.tensor(self.info.hmms.costs),
            "counts": torch.tensor(self.counts),
            "anchor": self.anchor.sums if self.anchor else None,
        }
        save_tensors(state, self.checkpoint)

    def _resume(self) -> None:
        if not self.checkpoint.exists():
            return
        state = load_tensors(self.checkpoint)
        if state.get("identity") != [_CHECKPOINT_VERSION, self.run.fingerprint]:
            logger.info("%s is of other data or settings, so training starts afresh", self.checkpoint)
            return
        self.progress = _Progress(**state["progress"])
        self.network.load_state_dict(state["network"])
        for optimizer, saved in zip(self.optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(saved)
        self.average = [mean.to(self.processes.device) for mean in state["average"]]
        self.counts = state["counts"].numpy()
        if self.anchor:
            self.anchor.sums.copy_(state["anchor"])
        self._set_costs(state["costs"].numpy())
        logger.info("resuming after %d epochs and %d steps", self.progress.epoch, self.progress.step)
