"""Writes a model's emissions for many utterances, of any length."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from asr_fst.errors import InputError
from asr_fst.features.fbank import Fbank
from asr_fst.features.feature_dir import Features
from asr_fst.features.padding import plan_batches
from asr_fst.features.segments import LONGEST, Splitter, fbank_power, in_pieces
from asr_fst.features.utterances import Utterance, Utterances
from asr_fst.io.audio import to_mono
from asr_fst.jobs.outputs import check_file
from asr_fst.jobs.progress import progress
from asr_fst.recognize.acoustic import AcousticModel, is_export, load_acoustic_model
from asr_fst.recognize.live import streams
from asr_fst.search.emissions import EMISSIONS, write_emissions

_GPU_BATCH, _SORTED_TOGETHER = 600, 256  # seconds, and utterances


def _from_audio(model: AcousticModel, data_dir: Path, shard: str | None) -> Iterator[tuple[str, np.ndarray]]:
    from asr_fst.features.extraction import read_utterances

    for segment, samples, rate in read_utterances(data_dir, shard):
        mono = to_mono(samples, rate, model.sample_rate)
        splitter = Splitter(model.sample_rate, np.inf if streams(model) else LONGEST)
        yield segment.id, in_pieces(mono, splitter, model.emissions, model.frame_shift)


def _write_from_features(
    model_dir: str, feats: Path, out: Path, shard: str | None, precision: str, batch_seconds: float | None
) -> None:
    from asr_fst.nn.trained import TrainedModel

    if is_export(Path(model_dir)):
        raise InputError(f"this is no data dir, and the export folder {model_dir} needs one", feats)
    model, features = TrainedModel.load(model_dir, precision=precision), Features.load(feats)

    def emissions(utterance: Utterance) -> np.ndarray:
        def run(frames: np.ndarray) -> np.ndarray:
            return model.utterance_emissions(features, replace(utterance, frames=frames))

        if streams(model) or not isinstance(features.frontend, Fbank):
            return run(utterance.frames)
        splitter = Splitter(1 / features.frontend.frame_shift, power=fbank_power)
        return in_pieces(utterance.frames, splitter, run, model.frame_shift)

    def in_batches(utterances: Sequence[Utterance], budget: int) -> list[np.ndarray]:
        lengths, found = np.array([len(u.frames) for u in utterances]), dict[int, np.ndarray]()
        short = np.flatnonzero((lengths > 0) & (lengths * features.frontend.frame_shift < LONGEST) & (budget > 0))
        order, spans = plan_batches(lengths[short], budget, None)
        for batch in (short[order[start:end]].tolist() for start, end in spans):
            found.update(zip(batch, model.batch_emissions(features, [utterances[i] for i in batch]), strict=True))
        return [found[index] if index in found else emissions(u) for index, u in enumerate(utterances)]

    def named(table: Utterances) -> Iterator[tuple[str, np.ndarray]]:
        seconds = _GPU_BATCH * (model.device.type == "cuda") if batch_seconds is None else batch_seconds
        budget, waiting = round(seconds / features.frontend.frame_shift), progress(table, "emissions")
        while some := list(islice(waiting, _SORTED_TOGETHER if budget else 1)):
            yield from zip((u.id for u in some), in_batches(some, budget), strict=True)

    write_emissions(out, named(features.originals.shard(shard)), model.frame_shift)


def compute_emissions(
    name: str,
    source: Path,
    out: Path,
    shard: str | None = None,
    precision: str = "auto",
    batch_seconds: float | None = None,
) -> None:
    """Writes an .npz file from features, which may run in batches, or from the audio of a data dir."""
    check_file(out, EMISSIONS)
    if (source / "supervisions.jsonl.gz").exists():
        model = load_acoustic_model(name, precision)
        write_emissions(out, _from_audio(model, source, shard), model.frame_shift)
    else:
        _write_from_features(name, source, out, shard, precision, batch_seconds)
