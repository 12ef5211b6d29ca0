"""From features and a lang dir to a model dir: single tokens first and then, if asked for, units tied by context."""

import logging
import math
from collections.abc import Container, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

from asr_fst.features.fbank import Fbank
from asr_fst.fst.core import Fst
from asr_fst.fst.k2_bridge import import_k2
from asr_fst.graph.training import sample_units, unit_ngram
from asr_fst.hmm.context_tree import ContextTree
from asr_fst.hmm.topology import Topology
from asr_fst.hub.fast import keep_freed_memory, use_int8
from asr_fst.jobs.atomic import lock, remove_scratch
from asr_fst.nn.model_dir import ModelInfo
from asr_fst.nn.settings import NetworkSettings
from asr_fst.nn.trained import TrainedModel
from asr_fst.train.anchor import Anchor, default_weight
from asr_fst.train.batches import EncodedBatches, FbankBatches
from asr_fst.train.checkpoints import (
    CHECKPOINT,
    TIED_CHECKPOINT,
    CheckpointWriter,
    Description,
    describe_run,
    load_checkpoint,
)
from asr_fst.train.checkpoints_v1 import describe_version_1
from asr_fst.train.earlier_run import BEFORE_IT_EXISTED, check_model_dir, make_way
from asr_fst.train.examples import Examples
from asr_fst.train.history import History
from asr_fst.train.inputs import Inputs
from asr_fst.train.loader import Loader, StoredLoader, usual_workers
from asr_fst.train.objective import GraphObjective
from asr_fst.train.priors import divide_by_priors
from asr_fst.train.processes import Processes, join_processes
from asr_fst.train.scenes import Surroundings
from asr_fst.train.settings import TrainSettings
from asr_fst.train.trainer import Trainer
from asr_fst.train.tying import learn_tree, tie_units

logger = logging.getLogger(__name__)

_UNTIED_SHARE = 0.3  # of the epochs, before a context tree is grown
_NGRAM_UTTERANCES, _NGRAM_WORDS = 20_000, 150_000  # the most that the n-gram of MMI learns from

Rows = list[dict[str, Any]]
Settings = TypeVar("Settings", NetworkSettings, TrainSettings)


@dataclass(frozen=True)
class _Run:
    """What the phases of a run share."""

    folder: Path
    description: Description
    settings: TrainSettings
    processes: Processes
    checkpoint_seconds: float
    workers: int
    surroundings: Surroundings

    def phase(
        self, model: TrainedModel, train: Examples, dev: Examples | None, epochs: range, rows: Rows
    ) -> tuple[TrainedModel, Rows]:
        """Runs, or goes on with, these epochs. Takes and returns the log's rows."""
        info, settings, processes = model.info, self.settings, self.processes
        anchor = Anchor(info.hmms.num_columns, info.network.subsampling, settings.anchor, processes.device)
        ngram = self._unit_ngram(train, info.hmms.num_units) if settings.mmi_order else None
        silent = [
            unit for unit, name in enumerate(info.unit_names) if info.tokens.ids[name] == train.graphs.lang.silence
        ]
        objective = GraphObjective(info.hmms, settings, ngram, anchor if settings.anchor else None, silent)
        if settings.precision == "auto" and not isinstance(info.frontend, Fbank):
            keep_freed_memory()
            use_int8(model.network, processes.device)
        trainer = Trainer(model.network, objective, settings, processes, epochs)
        trainer.progress.rows = rows
        if (path := self.folder / (TIED_CHECKPOINT if info.tree else CHECKPOINT)).exists():
            trainer.load(load_checkpoint(path))
            logger.info("resuming after %d epochs and %d steps", trainer.progress.epoch, trainer.progress.step)
        processes.gather(None)  # All have read the checkpoint before it is written again.
        with ExitStack() as stack:
            parts = (part for part in (train, dev) if part)
            loaders = [stack.enter_context(closing(self._loader(part, info, part is train))) for part in parts]
            if processes.rank:
                list(trainer.run(*loaders))
            else:
                writer = stack.enter_context(closing(CheckpointWriter(path, self.description, self.checkpoint_seconds)))
                self._train_and_write(trainer, loaders, writer, {"tree": info.tree and torch.tensor(info.tree.units)})
        trainer.finish()
        return TrainedModel(replace(info, hmms=objective.hmms), model.network), trainer.progress.rows

    def _loader(self, examples: Examples, info: ModelInfo, training: bool) -> StoredLoader:
        shared, surroundings = (examples, info.hmms, self.settings), self.surroundings if training else None
        maker = FbankBatches(*shared, surroundings) if isinstance(info.frontend, Fbank) else EncodedBatches(*shared)
        return StoredLoader(maker, self.processes, training, self.workers)

    def _train_and_write(
        self, trainer: Trainer, loaders: Sequence[Loader], writer: CheckpointWriter, more: dict[str, Any]
    ) -> None:
        writer.save(trainer.state() | more)
        writer.wait()  # From here on the folder is known to be this run's.
        with closing(History(self.folder, self.settings.epochs, trainer.progress.rows)) as history:
            for done in trainer.run(*loaders):
                history.show(done, trainer.progress.rows)
                if writer.is_due():
                    writer.save(trainer.state() | more)
        writer.save(trainer.state() | more)
        writer.wait()

    def tree(self, model: TrainedModel, train: Examples) -> ContextTree:
        """That of the tied checkpoint, since other hardware might grow another."""
        path = self.folder / TIED_CHECKPOINT
        units = load_checkpoint(path).get("tree") if path.exists() else None
        return learn_tree(model, train, self.settings, self.processes) if units is None else ContextTree(units.numpy())

    def _unit_ngram(self, train: Examples, num_units: int) -> Fst:
        rng = np.random.default_rng(self.settings.seed)
        words = train.usable.words
        stride = math.ceil(max(np.diff(words.spans).sum() / _NGRAM_WORDS, len(words) / _NGRAM_UTTERANCES))
        sequences = (sample_units(train.graphs.graph(words[line]), rng) for line in range(0, len(words), stride))
        return unit_ngram(sequences, num_units, self.settings.mmi_order, self.settings.mmi_histories)

    def untied_epochs(self) -> int:
        """A tree that has been grown stays, even if the run has been given more epochs since."""
        if self.settings.context == "mono":
            return self.settings.epochs
        if (self.folder / TIED_CHECKPOINT).exists():
            return int(load_checkpoint(self.folder / CHECKPOINT)["progress"]["epoch"])
        return max(round(_UNTIED_SHARE * self.settings.epochs), 1)


def _as_described(settings: Settings, description: Description) -> Settings:
    lacked = {name: value for name, value in BEFORE_IT_EXISTED.items() if name not in description}
    return replace(settings, **{name: value for name, value in lacked.items() if hasattr(settings, name)})


def train_model(
    inputs: Inputs,
    folder: Path,
    topology: Topology,
    network: NetworkSettings,
    settings: TrainSettings,
    checkpoint_seconds: float = 30.0,
    given: Container[str] = (),
    workers: int | None = None,
) -> None:
    """Trains into `folder`, going on from its checkpoint where it can. `given` are the settings that the user named."""
    if settings.engine == "k2":
        import_k2()
    with join_processes() as processes, ExitStack() as files:
        if processes.rank:
            logging.getLogger("asr_fst").setLevel(logging.ERROR)
        asked, description = (topology, network, settings), None
        info = inputs.first_info(*asked)
        settings = replace(settings, anchor=default_weight(topology)) if settings.anchor < 0 else settings
        train, dev = inputs.examples(info)
        if processes.rank == 0:
            check_model_dir(folder)
            folder.mkdir(parents=True, exist_ok=True)
            lock(files.enter_context((folder / ".lock").open("a")).fileno(), folder)
            remove_scratch(folder)
            now = describe_run(inputs, topology, info.network, settings, processes.count)
            description = make_way(
                folder, now, given, lambda state: describe_version_1(state, now, inputs, asked, processes.count)
            )
        if not (description := processes.gather(description)[0]):
            logger.info("%s is already trained, on this data and with these settings", folder)
            return
        info = replace(info, network=_as_described(info.network, description))
        settings = _as_described(settings, description)
        workers = usual_workers(processes.device) if workers is None else workers
        run = _Run(folder, description, settings, processes, checkpoint_seconds, workers, inputs.surroundings)
        torch.manual_seed(settings.seed)
        model = TrainedModel.untrained(info, processes.device)
        inputs.start.copy_weights(model)
        size = sum(weight.numel() for weight in model.network.parameters() if weight.requires_grad)
        logger.info("training %s weights on %s, in %d process(es)", f"{size:,}", processes.device, processes.count)
        untied = run.untied_epochs()
        model, rows = run.phase(model, train, dev, range(untied), [])
        if untied < settings.epochs:
            model = tie_units(model, run.tree(model, train))
            model, rows = run.phase(model, *inputs.examples(model.info), range(untied, settings.epochs), rows)
        if processes.rank == 0:
            if settings.column_prior:
                divide_by_priors(model, train, settings.column_prior)
            model.save(folder)
            losses = ", ".join(f"{name} {value:.4f}" for name, value in rows[-1].items() if name.endswith("_loss"))
            logger.info("wrote %s (%s)", folder, losses.replace("_", " "))
