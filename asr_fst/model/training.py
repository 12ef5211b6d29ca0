"""From features and a lang dir to a model dir: single tokens first and then, if asked for, units tied by context."""

import hashlib
import logging
import shutil
from dataclasses import replace
from pathlib import Path

import torch

from asr_fst.data.features import Features
from asr_fst.errors import InputError
from asr_fst.fst.k2_bridge import import_k2
from asr_fst.fst.symbols import SymbolTable
from asr_fst.graph.context_tree import MAX_TOKENS
from asr_fst.graph.hmms import Hmms
from asr_fst.graph.topology import Topology
from asr_fst.graph.training import TranscriptGraphs
from asr_fst.lang.lang import Lang
from asr_fst.model.examples import Examples
from asr_fst.model.model_dir import ModelInfo
from asr_fst.model.processes import join_processes
from asr_fst.model.settings import NetworkSettings, TrainSettings
from asr_fst.model.trained import TrainedModel
from asr_fst.model.trainer import Run, Trainer
from asr_fst.model.tying import tie_units

logger = logging.getLogger(__name__)
_UNTIED_SHARE = 0.3  # of the epochs, before a context tree is grown


def _first_info(
    lang: Lang, features: Features, topology: Topology, network: NetworkSettings, settings: TrainSettings
) -> ModelInfo:
    if not topology.blank and not lang.silence:
        raise InputError(f"topology {topology.name} has no blank, so the lang dir needs a silence token")
    if settings.context != "mono" and lang.num_tokens > MAX_TOKENS:
        raise InputError(f"--context works with up to {MAX_TOKENS} tokens, and the lang dir has {lang.num_tokens}")
    network = replace(network, subsampling=network.subsampling or max(4 - topology.min_frames, 1))
    tokens, hmms = SymbolTable(lang.tokens.symbols[: lang.num_tokens]), Hmms.for_tokens(topology, lang.num_tokens)
    return ModelInfo(tokens, hmms, None, features.fbank, network, settings.normalise)


def _fingerprint(lang: Lang, features: Features, *settings: object) -> str:
    digest = hashlib.sha256(repr((settings, lang.words.symbols, lang.silence, lang.sil_prob)).encode())
    for array in lang.prons:
        digest.update(array.data)
    for u in features.utterances:
        digest.update(repr((u.id, u.speaker, u.words, len(u.frames))).encode() + u.frames[::500].tobytes())
    return digest.hexdigest()


def train_model(
    lang_dir: Path,
    train_dir: Path,
    folder: Path,
    topology: Topology,
    network: NetworkSettings,
    settings: TrainSettings,
    *,
    dev_dir: Path | None = None,
    checkpoint_seconds: float = 30.0,
    check_only: bool = False,
) -> None:
    """Trains into `folder`, going on from its checkpoint if that is of the same data and settings."""
    if settings.engine == "k2":
        import_k2()
    lang = Lang.load(lang_dir)
    sets = [(str(path), Features.load(path)) for path in (train_dir, dev_dir) if path]
    features = sets[0][1]
    if sets[-1][1].fbank != features.fbank:
        raise InputError("the dev features have other filterbank settings than the training features", dev_dir)

    def examples(info: ModelInfo) -> tuple[Examples, Examples | None]:
        graphs = TranscriptGraphs(lang, info.tree)
        found = [Examples(name, part, graphs, info) for name, part in sets]
        return found[0], found[1] if dev_dir else None

    with join_processes() as processes:
        if processes.rank:
            logging.getLogger("asr_fst").setLevel(logging.ERROR)
        info = _first_info(lang, features, topology, network, settings)
        train, dev = examples(info)
        if check_only:
            return
        folder.mkdir(parents=True, exist_ok=True)
        for stale in folder.glob(".*.partial-*") if processes.rank == 0 else ():  # left by a kill
            shutil.rmtree(stale, ignore_errors=True)
        fingerprint = _fingerprint(lang, features, info.tokens.symbols, topology, network, settings, processes.count)
        run = Run(folder, settings, processes, fingerprint, checkpoint_seconds)
        torch.manual_seed(settings.seed)
        model = TrainedModel.untrained(info, processes.device)
        size = sum(weight.numel() for weight in model.network.parameters())
        logger.info("training %s weights on %s, in %d process(es)", f"{size:,}", processes.device, processes.count)
        untied = settings.epochs if settings.context == "mono" else max(round(_UNTIED_SHARE * settings.epochs), 1)
        model, rows = Trainer(run, model, train, dev, range(untied)).train([])
        if untied < settings.epochs:
            model = tie_units(model, train, settings, processes)
            model, rows = Trainer(run, model, *examples(model.info), range(untied, settings.epochs)).train(rows)
        if processes.rank == 0:
            model.save(folder)
            losses = ", ".join(f"{name} {value:.4f}" for name, value in rows[-1].items() if name.endswith("_loss"))
            logger.info("wrote %s (%s)", folder, losses.replace("_", " "))
