"""From features and a lang dir to a model dir: single tokens first and then, if asked for, units tied by context."""

import hashlib
import logging
import re
import shutil
from dataclasses import replace
from pathlib import Path

import torch

from asr_fst.fst.k2_bridge import import_k2
from asr_fst.hmm.topology import Topology
from asr_fst.nn.settings import VERSION_1, NetworkSettings, TrainSettings
from asr_fst.nn.trained import TrainedModel
from asr_fst.train.anchor import default_weight
from asr_fst.train.inputs import Inputs
from asr_fst.train.priors import divide_by_priors
from asr_fst.train.processes import join_processes
from asr_fst.train.trainer import Run, Trainer, checkpoint_fingerprint
from asr_fst.train.tying import tie_units

logger = logging.getLogger(__name__)
_UNTIED_SHARE = 0.3  # of the epochs, before a context tree is grown


def _fingerprint(inputs: Inputs, settings: str) -> str:
    lang = inputs.lang
    digest = hashlib.sha256(f"({settings}, {lang.words.symbols!r}, {lang.silence!r}, {lang.sil_prob!r})".encode())
    for array in lang.prons:
        digest.update(array.data)
    for u in inputs.features.utterances:
        digest.update(repr((u.id, u.speaker, u.words, len(u.frames))).encode() + u.frames[::500].tobytes())
    return digest.hexdigest()


def _began_in_version_1(inputs: Inputs, folder: Path, settings: str) -> str | None:
    """The fingerprint of the folder's checkpoint, if that is of this run but of the settings that version 1 had."""
    found = checkpoint_fingerprint(folder)
    older = re.sub(rf", ({'|'.join(VERSION_1)}|anchor)=[^,]+", "", settings)
    return found if found and found == _fingerprint(inputs, older) else None


def train_model(
    inputs: Inputs,
    folder: Path,
    topology: Topology,
    network: NetworkSettings,
    settings: TrainSettings,
    checkpoint_seconds: float = 30.0,
) -> None:
    """Trains into `folder`, going on from its checkpoint if that is of the same data and settings."""
    if settings.engine == "k2":
        import_k2()
    with join_processes() as processes:
        if processes.rank:
            logging.getLogger("asr_fst").setLevel(logging.ERROR)
        info = inputs.first_info(topology, network, settings)
        train, dev = inputs.examples(info)
        folder.mkdir(parents=True, exist_ok=True)
        for stale in folder.glob(".*.partial-*") if processes.rank == 0 else ():  # left by a kill
            shutil.rmtree(stale, ignore_errors=True)
        described = repr((info.tokens.symbols, topology, network, settings, processes.count))
        if fingerprint := _began_in_version_1(inputs, folder, described):
            logger.warning("%s has a run of an earlier network, which goes on; delete it to train today's", folder)
            info, settings = replace(info, network=replace(info.network, **VERSION_1)), replace(settings, anchor=0.0)
        elif settings.anchor < 0:
            settings = replace(settings, anchor=default_weight(topology))
        run = Run(folder, settings, processes, fingerprint or _fingerprint(inputs, described), checkpoint_seconds)
        torch.manual_seed(settings.seed)
        model = TrainedModel.untrained(info, processes.device)
        size = sum(weight.numel() for weight in model.network.parameters())
        logger.info("training %s weights on %s, in %d process(es)", f"{size:,}", processes.device, processes.count)
        untied = settings.epochs if settings.context == "mono" else max(round(_UNTIED_SHARE * settings.epochs), 1)
        model, rows = Trainer(run, model, train, dev, range(untied)).train([])
        if untied < settings.epochs:
            model = tie_units(model, train, settings, processes)
            model, rows = Trainer(run, model, *inputs.examples(model.info), range(untied, settings.epochs)).train(rows)
        if processes.rank == 0:
            divide_by_priors(model, train, settings.column_prior)
            model.save(folder)
            losses = ", ".join(f"{name} {value:.4f}" for name, value in rows[-1].items() if name.endswith("_loss"))
            logger.info("wrote %s (%s)", folder, losses.replace("_", " "))
