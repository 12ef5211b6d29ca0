"""Writes a model's emissions for many utterances, of any length."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from asr_fst.errors import InputError
from asr_fst.features.feature_dir import Features, Utterance
from asr_fst.io.audio import to_mono
from asr_fst.jobs.outputs import check_file
from asr_fst.jobs.progress import progress
from asr_fst.jobs.shards import select_shard
from asr_fst.recognize.acoustic import AcousticModel, is_export, load_acoustic_model
from asr_fst.recognize.segments import Splitter, fbank_power
from asr_fst.search.emissions import EMISSIONS, write_emissions

_NEAR_CUT = 10  # frames


def _fitted(log_probs: np.ndarray, frames: int) -> np.ndarray:
    """A piece's emissions with this many frames. It repeats its last, or loses one that repeats its neighbour."""
    while len(log_probs) > frames:
        changes = np.abs(np.diff(np.exp(log_probs[-_NEAR_CUT:]), axis=0)).sum(1)
        log_probs = np.delete(log_probs, -1 - int(changes[::-1].argmin()), axis=0)
    return np.pad(log_probs, ((0, frames - len(log_probs)), (0, 0)), "edge")


def _in_pieces(
    values: np.ndarray, splitter: Splitter, run: Callable[[np.ndarray], np.ndarray], frame_shift: float
) -> np.ndarray:
    """Runs a model on each piece. A piece starts at the frame nearest its time, so that times do not drift."""
    pieces = splitter.push(values) + splitter.finish()
    if len(pieces) < 2:
        return run(values)
    lengths = np.diff([round(piece.start / frame_shift) for piece in pieces])
    parts = [_fitted(run(piece.values), frames) for piece, frames in zip(pieces, lengths, strict=False)]
    return np.concatenate([*parts, run(pieces[-1].values)])


def _from_audio(model: AcousticModel, data_dir: Path, shard: str | None) -> Iterator[tuple[str, np.ndarray]]:
    from asr_fst.features.extraction import read_utterances

    for segment, samples, rate in read_utterances(data_dir, shard):
        mono = to_mono(samples, rate, model.sample_rate)
        yield segment.id, _in_pieces(mono, Splitter(model.sample_rate), model.emissions, model.frame_shift)


def _write_from_features(model_dir: str, feats: Path, out: Path, shard: str | None) -> None:
    from asr_fst.nn.trained import TrainedModel

    if is_export(Path(model_dir)):
        raise InputError(f"this is no data dir, and the export folder {model_dir} needs one", feats)
    model, features = TrainedModel.load(model_dir), Features.load(feats)

    def emissions(utterance: Utterance) -> np.ndarray:
        def run(frames: np.ndarray) -> np.ndarray:
            return model.utterance_emissions(features, replace(utterance, frames=frames))

        splitter = Splitter(1 / features.fbank.frame_shift, power=fbank_power)
        return _in_pieces(utterance.frames, splitter, run, model.frame_shift)

    utterances = progress(select_shard(features.originals, shard), "emissions")
    write_emissions(out, ((utterance.id, emissions(utterance)) for utterance in utterances), model.frame_shift)


def compute_emissions(name: str, source: Path, out: Path, shard: str | None = None) -> None:
    """Writes an .npz file from features, or from the audio of a data dir. It holds one utterance in memory."""
    check_file(out, EMISSIONS)
    if (source / "supervisions.jsonl.gz").exists():
        model = load_acoustic_model(name)
        write_emissions(out, _from_audio(model, source, shard), model.frame_shift)
    else:
        _write_from_features(name, source, out, shard)
