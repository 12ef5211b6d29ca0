"""A data dir: lhotse manifests, with `text`, `utt2spk` and `utt2dur` beside them for tools that need no audio."""

import gzip
import json
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from asr_fst.data.manifests import (
    Recording,
    Supervision,
    lhotse_recording,
    lhotse_supervision,
    parse_recording,
    parse_supervision,
    read_manifest,
)
from asr_fst.data.skipped import SKIPPED, Skipped, write_skipped
from asr_fst.errors import InputError
from asr_fst.jobs.edits import Table, carry_edits
from asr_fst.jobs.outputs import whole_dir
from asr_fst.textio import read_transcripts, split_fields

if TYPE_CHECKING:
    import lhotse

RECORDINGS, SUPERVISIONS = "recordings.jsonl.gz", "supervisions.jsonl.gz"


def check_data_dir(folder: Path) -> None:
    if not (folder / SUPERVISIONS).exists():
        raise InputError(f"this is not a data dir (it has no {SUPERVISIONS}); prepare-data makes one", folder)


def check_same_ids(in_text: Set[str], in_supervisions: Set[str], folder: Path) -> None:
    if odd := in_text ^ in_supervisions:
        raise InputError(f"{min(odd)} is in only one of text and {SUPERVISIONS}; fix-data-dir mends that", folder)


def describe_size(utterances: int, speakers: int, seconds: float) -> str:
    return f"{utterances:,} utterances, {speakers:,} speakers, {seconds / 3600:.2f} hours"


@dataclass(frozen=True)
class DataDir:
    """Utterances sorted by id, and exactly the recordings that they lie in. A recipe may give lhotse's objects."""

    audio: dict[str, Recording]
    segments: list[Supervision]
    skipped: tuple[Skipped, ...] = field(default=(), compare=False)  # what was left out when a corpus was read

    @classmethod
    def of(cls, recordings: Iterable[Recording], supervisions: Iterable[Supervision]) -> "DataDir":
        utterances = sorted(supervisions, key=lambda s: s.id)
        used = {s.recording_id for s in utterances}
        kept = sorted((r for r in recordings if r.id in used), key=lambda r: r.id)
        return cls({r.id: r for r in kept}, utterances)

    @cached_property
    def recordings(self) -> "lhotse.RecordingSet":
        from lhotse import RecordingSet

        return RecordingSet.from_recordings(map(lhotse_recording, self.audio.values()))

    @cached_property
    def supervisions(self) -> "lhotse.SupervisionSet":
        from lhotse import SupervisionSet

        return SupervisionSet.from_segments(map(lhotse_supervision, self.segments))

    @classmethod
    def load(cls, folder: str | Path) -> "DataDir":
        """Reads a data dir. Its `text` has the last word, so transcripts can be edited there."""
        folder = Path(folder)
        check_data_dir(folder)
        texts = read_transcripts(folder / "text")
        supervisions = [s for _, s in read_manifest(folder / SUPERVISIONS, parse_supervision)]
        check_same_ids(texts.keys(), {s.id for s in supervisions}, folder)
        recordings = (r for _, r in read_manifest(folder / RECORDINGS, parse_recording))
        return cls.of(recordings, supervisions).with_texts(texts)

    def __len__(self) -> int:
        return len(self.segments)

    @property
    def speakers(self) -> dict[str, str]:
        """The speaker of each utterance."""
        return {s.id: s.speaker or s.id for s in self.segments}

    def filter(self, keep: Callable[[Supervision], bool]) -> "DataDir":
        return DataDir.of(self.audio.values(), filter(keep, self.segments))

    def spread(self, count: int) -> "DataDir":
        """At most `count` utterances, evenly spaced."""
        every = self.segments
        count = min(count, len(every))
        return DataDir.of(self.audio.values(), (every[index * len(every) // count] for index in range(count)))

    def describe(self) -> str:
        return describe_size(len(self), len(set(self.speakers.values())), sum(s.duration for s in self.segments))

    def save(self, folder: str | Path, back_up: bool = False, notes: Mapping[str, str] = {}) -> None:
        """Edits of an earlier `text` there carry over. Equal data gives equal bytes, so later stages see no change.

        `notes` are more files to write, by name.
        """
        folder = Path(folder)
        if (folder / "wav.scp").exists():
            raise InputError("this is a Kaldi data dir, whose wav.scp would count; name another folder", folder)
        with whole_dir(folder, SUPERVISIONS, back_up) as new:
            _write_table(new / "text", {s.id: s.text for s in self.segments})
            data = self
            if carry_edits(folder / "text", new / "text", lambda: _first_texts(folder)):
                data = self.with_texts(read_transcripts(new / "text"))
                _write_table(new / "text", {s.id: s.text for s in data.segments})
            if not len(data):
                raise InputError("no utterance is left to write here", folder)
            for name, manifest in ((RECORDINGS, data.audio.values()), (SUPERVISIONS, data.segments)):
                lines = "".join(json.dumps(item.to_dict(), ensure_ascii=False) + "\n" for item in manifest)
                (new / name).write_bytes(gzip.compress(lines.encode(), 6, mtime=0))
            _write_table(new / "utt2spk", data.speakers)
            _write_table(new / "utt2dur", {s.id: s.duration for s in data.segments})
            for name, text in notes.items():
                (new / name).write_text(text, encoding="utf-8")
            if self.skipped:
                write_skipped(new / SKIPPED, self.skipped)

    def with_texts(self, texts: dict[str, list[str]]) -> "DataDir":
        kept = (replace(s, text=" ".join(texts[s.id])) for s in self.segments if s.id in texts)
        return DataDir.of(self.audio.values(), kept)


def _write_table(path: Path, table: dict[str, Any]) -> None:
    path.write_text("".join(f"{key} {value}".rstrip(" ") + "\n" for key, value in table.items()), encoding="utf-8")


def _first_texts(folder: Path) -> Table:
    """A data dir's `text` before any edit, as its supervisions have it."""
    supervisions = read_manifest(folder / SUPERVISIONS, parse_supervision)
    return {s.id: [[s.id, *split_fields(s.text or "")]] for _, s in supervisions}
