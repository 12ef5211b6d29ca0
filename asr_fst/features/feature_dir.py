"""Feature folders: the frames of a data dir, with each utterance's speaker and words, memory-mapped."""

import json
import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from asr_fst.errors import InputError
from asr_fst.features.frozen import Frontend, read_frontend
from asr_fst.io.store import load_arrays, save_arrays, stored_json
from asr_fst.jobs.outputs import whole_dir
from asr_fst.jobs.receipts import in_job
from asr_fst.lang.reserved import some
from asr_fst.textio import read_transcripts

log = logging.getLogger(__name__)

MARKER = "features.json"
_VERSION = 2
_PART_VALUES = 80 << 20  # about three hours of filterbanks: the most that writing holds in memory


@dataclass(frozen=True, eq=False)
class Utterance:
    """One utterance at one speed. `frames` is float16, frames x bins."""

    id: str
    speaker: str
    words: tuple[str, ...]
    speed: float
    frames: np.ndarray

    @cached_property
    def mean(self) -> np.ndarray:
        return self.frames.sum(0, np.float64) / max(len(self.frames), 1)


@dataclass(frozen=True, eq=False)
class Features:
    """The utterances of a feature folder, in order of id and speed, however it was sharded."""

    frontend: Frontend
    utterances: Sequence[Utterance]
    texts: Mapping[Path, Sequence[str]] = field(default_factory=dict)  # the ids that came from each data dir's `text`

    @classmethod
    def load(cls, path: str | Path) -> "Features":
        """Reads an output of `compute-fbank`, or a folder of them."""
        folder = Path(path)
        shards = [folder] if (folder / MARKER).exists() else sorted(m.parent for m in folder.glob(f"[!.]*/{MARKER}"))
        if not shards:
            raise InputError(f"no features here (no {MARKER}); `asr-fst compute-fbank` makes them, in stage 1", path)
        parts: list[Features] = []
        texts: dict[Path, list[str]] = defaultdict(list)
        for shard in shards:
            with stored_json(shard / MARKER, "features", _VERSION, "compute-fbank") as values:
                count, text = max(int(values["parts"]), 1), _find_text(folder, shard, values)
            parts += (own := [_read_part(shard / f"part-{number}.bin") for number in range(count)])
            if text:
                texts[text] += [u.id for part in own for u in part.originals]
        if len({part.frontend for part in parts}) > 1:
            raise InputError("the shards are of different filterbanks or encoders", path)
        utterances = sorted((u for part in parts for u in part.utterances), key=lambda u: (u.id, u.speed))
        for one, other in zip(utterances, utterances[1:], strict=False):
            if (one.id, one.speed) == (other.id, other.speed):
                raise InputError(f"{one.id} is in two shards; remove the shards of an earlier run", path)
        return cls(parts[0].frontend, utterances, texts)

    def with_current_texts(self) -> "Features":
        """With the words that the data dirs have now, and without the utterances that were deleted there."""
        current: dict[str, list[str] | None] = {}
        for path, names in self.texts.items():
            transcripts = read_transcripts(path)
            if not transcripts.keys().isdisjoint(names):  # Otherwise the folder now holds another set.
                current |= {name: transcripts.get(name) for name in names}
                if gone := [name for name in names if name not in transcripts]:
                    log.warning("%s no longer has %d utterance(s), which are left out: %s", path, len(gone), some(gone))
        pairs = ((u, current.get(u.id, u.words)) for u in self.utterances)
        return Features(self.frontend, [replace(u, words=tuple(words)) for u, words in pairs if words is not None])

    @property
    def originals(self) -> list[Utterance]:
        """The utterances at their own speed."""
        return [utterance for utterance in self.utterances if utterance.speed == 1]

    def speaker_offset(self, utterance: Utterance) -> np.ndarray:
        """The mean frame of the utterance's speaker (at that speed), less its own."""
        return (self._speaker_means[utterance.speaker, utterance.speed] - utterance.mean).astype(np.float32)

    @cached_property
    def _speaker_means(self) -> dict[tuple[str, float], np.ndarray]:
        groups = defaultdict(list)
        for utterance in self.utterances:
            groups[utterance.speaker, utterance.speed].append(utterance)
        return {
            key: np.sum([len(u.frames) * u.mean for u in group], 0) / max(sum(len(u.frames) for u in group), 1)
            for key, group in groups.items()
        }


def write_features(
    path: str | Path, frontend: Frontend, utterances: Iterable[Utterance], data_dir: Path | None = None
) -> None:
    """Writes a feature folder, whole or not at all."""
    # A job's shard is moved after it is written, so a relative path from it would lead astray.
    places = [*([] if in_job() else [os.path.relpath(data_dir, path)]), os.path.abspath(data_dir)] if data_dir else []
    with whole_dir(path, MARKER) as folder:
        for number, part in enumerate(_parts(utterances)):
            rows = [(u.id, u.speaker, u.words, u.speed, len(u.frames)) for u in part]
            frames = np.concatenate([np.empty((0, frontend.num_bins)), *(u.frames for u in part)], dtype=np.float16)
            meta = {"fbank": asdict(frontend), "utterances": rows}
            save_arrays(folder / f"part-{number}.bin", "features", _VERSION, meta, {"frames": frames})
        (folder / MARKER).write_text(json.dumps({"version": _VERSION, "parts": number + 1, "data": places}) + "\n")


def _parts(utterances: Iterable[Utterance]) -> Iterator[list[Utterance]]:
    part: list[Utterance] = []
    size = 0
    for utterance in utterances:
        if size >= _PART_VALUES:
            yield part
            part, size = [], 0
        part.append(utterance)
        size += utterance.frames.size
    yield part


def _find_text(folder: Path, shard: Path, values: dict[str, Any]) -> Path | None:
    """The `text` of the data dir that a shard was computed from, even if both have been moved or copied since."""
    places, folder = [Path(os.path.abspath(shard / place)) for place in values.get("data", ())], folder.absolute()
    if folder.parent.name == "fbank" and (not places or places[0].name == folder.name):
        places.insert(len(places) > 1, folder.parents[1] / folder.name)  # as in a work dir
    return next((place / "text" for place in places if (place / "text").is_file()), None)


def _read_part(path: Path) -> Features:
    meta, arrays = load_arrays(path, "features", _VERSION)
    utterances, start = [], 0
    for name, speaker, words, speed, length in meta["utterances"]:
        utterances.append(Utterance(name, speaker, tuple(words), speed, arrays["frames"][start : start + length]))
        start += length
    return Features(read_frontend(meta["fbank"]), utterances)
