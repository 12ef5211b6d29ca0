"""A checkpoint is a trainer's state, and a description of its run: each setting by name, and digests of the data."""

import copy
import hashlib
import time
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

from asr_fst.errors import InputError
from asr_fst.hmm.topology import Topology
from asr_fst.io.store import check_version
from asr_fst.nn.settings import NetworkSettings
from asr_fst.nn.trained import load_tensors, save_tensors
from asr_fst.train.inputs import Inputs
from asr_fst.train.settings import TrainSettings

VERSION = 2
CHECKPOINT, TIED_CHECKPOINT = "checkpoint.pt", "checkpoint-tied.pt"
_SAMPLE = 100  # utterances
_WRITING_SHARE, _BYTES_A_SECOND = 0.05, 2e6  # at most, on average over a run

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
    lang, table, graphs = inputs.lang, inputs.features.utterances, inputs.graphs
    rows, transcripts = table.rows, table.words
    words = sorted(transcripts.counts())
    names = table.ids[rows["name"]].tobytes().replace(b"\0", b"")
    columns = table.speakers[rows["speaker"]], rows["length"], rows["checksum"]
    sample = (u.frames[::500] for u in table.spread(_SAMPLE))  # Features before version 3 have no checksums.
    data = {
        "the tokens": lang.tokens.symbols[: lang.num_tokens],
        "the topology": [topology.columns, topology.arcs, topology.blank, topology.repeat_needs_blank],
        "the lexicon": [lang.silence, lang.sil_prob, *map(graphs.pronunciations, words)],
        "the transcripts": [names, transcripts.hashes().tobytes()],
        "the features": chain([names], (array.tobytes() for array in chain(columns, sample))),
        "the number of processes": [processes],
    }
    sounds = {"the noise": inputs.surroundings.noises, "the set of rooms": inputs.surroundings.rooms}
    data |= {name: (clip[::10].round(1).tobytes() for clip in clips) for name, clips in sounds.items()}
    values = asdict(network) | asdict(settings) | {"init": inputs.start.identity}
    return values | {name: _digest(parts) for name, parts in data.items()}


class CheckpointWriter:
    """Writes checkpoints while training goes on: so many `seconds` apart, or more if they are large or slow."""

    def __init__(self, path: Path, run: Description, seconds: float) -> None:
        self._path, self._run, self._seconds = path, run, seconds
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future[float] | None = None  # gives the time when the next is due

    def is_due(self) -> bool:
        if not self._writing or not self._seconds:
            return True
        return self._writing.done() and time.monotonic() >= self._writing.result()

    def save(self, state: dict[str, Any]) -> None:
        self.wait()
        self._writing = self._thread.submit(self._write, copy.deepcopy({"version": VERSION, "run": self._run} | state))

    def wait(self) -> None:
        """Raises the error of the last one, if it failed."""
        if self._writing:
            self._writing.result()

    def close(self) -> None:
        self._thread.shutdown()

    def _write(self, state: dict[str, Any]) -> float:
        started = time.monotonic()
        save_tensors(state, self._path)
        spent, size = time.monotonic() - started, self._path.stat().st_size
        return started + max(self._seconds, spent / _WRITING_SHARE, size / _BYTES_A_SECOND)


def load_checkpoint(path: Path) -> dict[str, Any]:
    """The state, with the description as "run". Version 1 has a hash as its "identity" instead."""
    state = load_tensors(path)
    if "progress" not in state or not state.keys() & {"run", "identity"}:
        raise InputError("this is not a checkpoint of asr-fst; name another folder for the model", path)
    check_version(state.get("version", 1), "checkpoint", VERSION, path)
    return state
