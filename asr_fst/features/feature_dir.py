"""Feature folders: the frames of a data dir, with each utterance's speaker and words, memory-mapped."""

import hashlib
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
from asr_fst.features.utterances import Part, Utterance, Utterances
from asr_fst.fst.core import group_by
from asr_fst.io.store import copied, load_arrays, save_arrays, stored_json
from asr_fst.jobs.outputs import whole_dir
from asr_fst.jobs.receipts import in_job
from asr_fst.lang.reserved import some
from asr_fst.lang.transcripts import Transcripts
from asr_fst.lang.word_table import NEWLINE

log = logging.getLogger(__name__)

MARKER = "features.json"
_VERSION = 3
_PART_VALUES = 80 << 20  # about three hours of filterbanks: the most that writing holds in memory


@dataclass(frozen=True, eq=False)
class Features:
    """The utterances of a feature folder, in order of id and speed, however it was sharded."""

    frontend: Frontend
    utterances: Utterances
    texts: Mapping[Path, np.ndarray] = field(default_factory=dict)  # the `name`s that came from each data dir's `text`
    _speaker_means: dict[tuple[str, float], np.ndarray] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, frontend: Frontend, utterances: Sequence[Utterance]) -> "Features":
        return cls(frontend, Utterances.of_parts([Part.of(utterances, frontend.num_bins)]))

    @classmethod
    def load(cls, path: str | Path) -> "Features":
        """Reads an output of `compute-fbank`, or a folder of them. It reads no frame."""
        folder = Path(path)
        shards = [folder] if (folder / MARKER).exists() else sorted(m.parent for m in folder.glob(f"[!.]*/{MARKER}"))
        if not shards:
            raise InputError(f"no features here (no {MARKER}); `asr-fst compute-fbank` makes them, in stage 1", path)
        found: list[tuple[Frontend, Part]] = []
        sources: dict[Path | None, list[int]] = defaultdict(list)
        for shard in shards:
            with stored_json(shard / MARKER, "features", _VERSION, "compute-fbank") as values:
                count, text = max(int(values["parts"]), 1), _find_text(folder, shard, values)
            found += [_read_part(shard / f"part-{number}.bin") for number in range(count)]
            sources[text] += range(len(found) - count, len(found))
        frontends, parts = zip(*found, strict=True)
        if len(set(frontends)) > 1:
            raise InputError("the shards are of different filterbanks or encoders", path)
        utterances = Utterances.of_parts(parts)
        names, speeds, homes = (utterances.rows[column] for column in ("name", "speed", "part"))
        if len(twice := names[1:][(names[1:] == names[:-1]) & (speeds[1:] == speeds[:-1])]):
            name = utterances.ids[twice[0]].decode()
            raise InputError(f"{name} is in two shards; remove the shards of an earlier run", path)
        texts = {text: names[np.isin(homes, own) & (speeds == 1)] for text, own in sources.items() if text}
        return cls(frontends[0], utterances, texts)

    def with_current_texts(self) -> "Features":
        """With the words that the data dirs have now, and without the utterances that were deleted there."""
        table, kept = self.utterances, np.ones(len(self.utterances.ids), bool)
        for path, names in self.texts.items():
            (ids, current), wanted = Transcripts.read(path), table.ids[names]
            lines = ids.searchsorted(wanted).clip(max=len(ids) - 1)
            if len(ids) and (present := ids[lines] == wanted).any():  # Otherwise the folder now holds another set.
                table = replace(table, transcripts=table.transcripts.replaced(names, current.take(lines)))
                kept[names] = present
                if gone := [name.decode() for name in wanted[~present].tolist()]:
                    log.warning("%s no longer has %d utterance(s), which are left out: %s", path, len(gone), some(gone))
        return Features(self.frontend, table.take(kept[table.rows["name"]]))

    @property
    def originals(self) -> Utterances:
        """The utterances at their own speed."""
        return self.utterances.take(self.utterances.rows["speed"] == 1)

    def speaker_offset(self, utterance: Utterance) -> np.ndarray:
        """The mean frame of the utterance's speaker (at that speed), less its own."""
        if (key := (utterance.speaker, utterance.speed)) not in self._speaker_means:
            table, (bounds, order) = self.utterances, self._by_speaker
            speaker = table.speakers.searchsorted(utterance.speaker.encode())
            group = table.take(order[bounds[speaker] : bounds[speaker + 1]])
            group = group.take(group.rows["speed"] == utterance.speed)
            self._speaker_means[key] = np.sum([len(u.frames) * u.mean for u in group], 0) / max(group.lengths.sum(), 1)
        return (self._speaker_means[key] - utterance.mean).astype(np.float32)

    @cached_property
    def _by_speaker(self) -> tuple[np.ndarray, np.ndarray]:
        return group_by(self.utterances.rows["speaker"], len(self.utterances.speakers))


def write_features(
    path: str | Path, frontend: Frontend, utterances: Iterable[Utterance], data_dir: Path | None = None
) -> None:
    """Writes a feature folder, whole or not at all."""
    # A job's shard is moved after it is written, so a relative path from it would lead astray.
    places = [*([] if in_job() else [os.path.relpath(data_dir, path)]), os.path.abspath(data_dir)] if data_dir else []
    with whole_dir(path, MARKER) as folder:
        for number, some_utterances in enumerate(_parts(utterances)):
            write_part(folder / f"part-{number}.bin", frontend, Part.of(some_utterances, frontend.num_bins))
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


def write_part(path: Path, frontend: Frontend, part: Part) -> None:
    """The header has a digest of all that follows, so that the file's first bytes can stand for it."""
    digest = hashlib.sha256(b"".join(column.tobytes() for column in part[:-1])).hexdigest()
    save_arrays(path, "features", _VERSION, {"digest": digest, "fbank": asdict(frontend)}, part._asdict())


def _read_part(path: Path) -> tuple[Frontend, Part]:
    meta, arrays = load_arrays(path, "features", _VERSION)
    try:  # Before version 3, the header listed the utterances.
        part = Part.listing(meta["utterances"], arrays["frames"]) if "utterances" in meta else Part(**arrays)
        lines = np.count_nonzero(copied(part.text) == NEWLINE)
        if {len(column) for column in part[:-2]} == {lines} and part.lengths.sum() == len(part.frames):
            return read_frontend(meta["fbank"]), part
    except (KeyError, TypeError, IndexError):
        pass
    raise InputError("the file is damaged; run compute-fbank again", path)
