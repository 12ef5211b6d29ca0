"""A checkpoint is a trainer's state, and a description of its run: each setting by name, and digests of the data."""

import hashlib
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from asr_fst.errors import InputError
from asr_fst.graph.training import TranscriptGraphs
from asr_fst.hmm.topology import Topology
from asr_fst.io.store import check_version
from asr_fst.nn.settings import NetworkSettings
from asr_fst.nn.trained import load_tensors, save_tensors
from asr_fst.train.inputs import Inputs
from asr_fst.train.settings import TrainSettings

VERSION = 2
CHECKPOINT, TIED_CHECKPOINT = "checkpoint.pt", "checkpoint-tied.pt"

Description = dict[str, Any]


def _digest(parts: Iterable[object]) -> str:
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(part if isinstance(part, bytes) else repr(part).encode())
    return hasher.hexdigest()[:16]


def describe_run(
    inputs: Inputs, topology: Topology, network: NetworkSettings, settings: TrainSettings, processes: int
) -> Description:
    """All that the weights depend on. Words of the lexicon that no transcript has are no part of it."""
    lang, utterances, graphs = inputs.lang, inputs.features.utterances, TranscriptGraphs(inputs.lang)
    words = sorted({word for utterance in utterances for word in utterance.words})
    data = {
        "the tokens": lang.tokens.symbols[: lang.num_tokens],
        "the topology": [topology.columns, topology.arcs, topology.blank, topology.repeat_needs_blank],
        "the lexicon": [lang.silence, lang.sil_prob, *map(graphs.pronunciations, words)],
        "the transcripts": ((u.id, u.words) for u in utterances),
        "the features": (x for u in utterances for x in ((u.id, u.speaker, len(u.frames)), u.frames[::500].tobytes())),
        "the number of processes": [processes],
    }
    sounds = {"the noise": inputs.surroundings.noises, "the set of rooms": inputs.surroundings.rooms}
    data |= {name: (clip[::10].round(1).tobytes() for clip in clips) for name, clips in sounds.items()}
    values = asdict(network) | asdict(settings) | {"init": inputs.start.identity}
    return values | {name: _digest(parts) for name, parts in data.items()}


def save_checkpoint(path: Path, run: Description, state: dict[str, Any]) -> None:
    save_tensors({"version": VERSION, "run": run} | state, path)


def load_checkpoint(path: Path) -> dict[str, Any]:
    """The state, with the description as "run". Version 1 has a hash as its "identity" instead."""
    state = load_tensors(path)
    if "progress" not in state or not state.keys() & {"run", "identity"}:
        raise InputError("this is not a checkpoint of asr-fst; name another folder for the model", path)
    check_version(state.get("version", 1), "checkpoint", VERSION, path)
    return state
