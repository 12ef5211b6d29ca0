"""Writes a model's emissions for many utterances."""

import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from asr_fst.features.feature_dir import Features
from asr_fst.io.audio import to_mono
from asr_fst.jobs.outputs import whole_file
from asr_fst.jobs.progress import progress
from asr_fst.jobs.shards import select_shard
from asr_fst.nn.trained import TrainedModel
from asr_fst.search.emissions import EMISSIONS


def _from_features(model_dir: str, feats: Path, shard: str | None) -> Iterator[tuple[str, np.ndarray]]:
    model, features = TrainedModel.load(model_dir), Features.load(feats)
    for utterance in progress(select_shard(features.originals, shard), "emissions"):
        yield utterance.id, model.utterance_emissions(features, utterance)


def _from_audio(name: str, data_dir: Path, shard: str | None) -> Iterator[tuple[str, np.ndarray]]:
    from asr_fst.features.extraction import read_utterances
    from asr_fst.recognize.acoustic import load_acoustic_model

    model = load_acoustic_model(name)
    for segment, samples, rate in read_utterances(data_dir, shard):
        yield segment.id, model.emissions(to_mono(samples, rate, model.sample_rate))


def compute_emissions(model: str, source: Path, out: Path, shard: str | None = None) -> None:
    """Writes an .npz file from features, or from the audio of a data dir. It holds one utterance in memory."""
    compute = _from_audio if (source / "supervisions.jsonl.gz").exists() else _from_features
    with whole_file(out, EMISSIONS) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, log_probs in compute(model, source, shard):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, log_probs)
