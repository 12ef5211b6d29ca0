"""A data dir: lhotse manifests, with `text`, `utt2spk` and `utt2dur` beside them for tools that need no audio."""

import gzip
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from lhotse import Recording, RecordingSet, SupervisionSegment, SupervisionSet
from lhotse.utils import fastcopy

from asr_fst.data.skipped import SKIPPED, Skipped, write_skipped
from asr_fst.errors import InputError
from asr_fst.jobs.edits import Table, carry_edits
from asr_fst.jobs.outputs import whole_dir
from asr_fst.textio import read_lines, read_transcripts, split_fields

RECORDINGS, SUPERVISIONS = "recordings.jsonl.gz", "supervisions.jsonl.gz"
Item = TypeVar("Item")


def _check_types(numbers: list[Any], names: list[Any]) -> None:
    """lhotse takes any JSON value for any field."""
    if not all(isinstance(n, int | float) for n in numbers) or not all(isinstance(n, str) for n in names):
        raise TypeError("a field has the wrong type")


def parse_recording(values: dict[str, Any]) -> Recording:
    r = Recording.from_dict(values)
    _check_types([r.sampling_rate, r.num_samples, r.duration], [r.id, *(s.source for s in r.sources)])
    return r


def parse_supervision(values: dict[str, Any]) -> SupervisionSegment:
    """`custom` stays as it is written. lhotse guesses at the objects in it, and may write them back changed."""
    custom = values.pop("custom", None)
    s = fastcopy(SupervisionSegment.from_dict(values), custom=custom)
    _check_types([s.start, s.duration], [s.id, s.recording_id, s.text or ""])
    return s


def parse_line(
    text: str, parse: Callable[[dict[str, Any]], Item], path: Path | None = None, line: int | None = None
) -> Item:
    try:
        return parse(json.loads(text))
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError, AssertionError, RecursionError) as error:
        raise InputError(f"this is not a line of such a lhotse manifest ({error})", path, line) from None


def read_manifest(path: Path, parse: Callable[[dict[str, Any]], Item]) -> list[tuple[int, Item]]:
    """The items of a JSON-lines manifest, each with its line number."""
    return [(line, parse_line(text, parse, path, line)) for line, text in read_lines(path)]


@dataclass(frozen=True)
class DataDir:
    """Utterances sorted by id, and exactly the recordings that they lie in."""

    recordings: RecordingSet
    supervisions: SupervisionSet
    skipped: tuple[Skipped, ...] = field(default=(), compare=False)  # what was left out when a corpus was read

    @classmethod
    def of(cls, recordings: Iterable[Recording], supervisions: Iterable[SupervisionSegment]) -> "DataDir":
        utterances = sorted(supervisions, key=lambda s: s.id)
        used = {s.recording_id for s in utterances}
        kept = sorted((r for r in recordings if r.id in used), key=lambda r: r.id)
        return cls(RecordingSet.from_recordings(kept), SupervisionSet.from_segments(utterances))

    @classmethod
    def load(cls, folder: str | Path) -> "DataDir":
        """Reads a data dir. Its `text` has the last word, so transcripts can be edited there."""
        folder = Path(folder)
        if not (folder / SUPERVISIONS).exists():
            raise InputError(f"this is not a data dir (it has no {SUPERVISIONS}); prepare-data makes one", folder)
        texts = read_transcripts(folder / "text")
        supervisions = [s for _, s in read_manifest(folder / SUPERVISIONS, parse_supervision)]
        if odd := sorted(texts.keys() ^ {s.id for s in supervisions}):
            raise InputError(f"{odd[0]} is in only one of text and {SUPERVISIONS}; fix-data-dir mends that", folder)
        recordings = (r for _, r in read_manifest(folder / RECORDINGS, parse_recording))
        return cls.of(recordings, supervisions).with_texts(texts)

    def __len__(self) -> int:
        return len(self.supervisions)

    @property
    def speakers(self) -> dict[str, str]:
        """The speaker of each utterance."""
        return {s.id: s.speaker or s.id for s in self.supervisions}

    def filter(self, keep: Callable[[SupervisionSegment], bool]) -> "DataDir":
        return DataDir.of(self.recordings, self.supervisions.filter(keep))

    def spread(self, count: int) -> "DataDir":
        """At most `count` utterances, evenly spaced."""
        every = list(self.supervisions)
        count = min(count, len(every))
        return DataDir.of(self.recordings, (every[index * len(every) // count] for index in range(count)))

    def describe(self) -> str:
        hours = sum(s.duration for s in self.supervisions) / 3600
        return f"{len(self):,} utterances, {len(set(self.speakers.values())):,} speakers, {hours:.2f} hours"

    def save(self, folder: str | Path, back_up: bool = False, notes: Mapping[str, str] = {}) -> None:
        """Edits of an earlier `text` there carry over. Equal data gives equal bytes, so later stages see no change.

        `notes` are more files to write, by name.
        """
        folder = Path(folder)
        if (folder / "wav.scp").exists():
            raise InputError("this is a Kaldi data dir, whose wav.scp would count; name another folder", folder)
        with whole_dir(folder, SUPERVISIONS, back_up) as new:
            _write_table(new / "text", {s.id: s.text for s in self.supervisions})
            data = self
            if carry_edits(folder / "text", new / "text", lambda: _first_texts(folder)):
                data = self.with_texts(read_transcripts(new / "text"))
                _write_table(new / "text", {s.id: s.text for s in data.supervisions})
            if not len(data):
                raise InputError("no utterance is left to write here", folder)
            for name, manifest in ((RECORDINGS, data.recordings), (SUPERVISIONS, data.supervisions)):
                lines = "".join(json.dumps(item.to_dict(), ensure_ascii=False) + "\n" for item in manifest)
                (new / name).write_bytes(gzip.compress(lines.encode(), 6, mtime=0))
            _write_table(new / "utt2spk", data.speakers)
            _write_table(new / "utt2dur", {s.id: s.duration for s in data.supervisions})
            for name, text in notes.items():
                (new / name).write_text(text, encoding="utf-8")
            if self.skipped:
                write_skipped(new / SKIPPED, self.skipped)

    def with_texts(self, texts: dict[str, list[str]]) -> "DataDir":
        kept = (fastcopy(s, text=" ".join(texts[s.id])) for s in self.supervisions if s.id in texts)
        return DataDir.of(self.recordings, kept)


def _write_table(path: Path, table: dict[str, Any]) -> None:
    path.write_text("".join(f"{key} {value}".rstrip(" ") + "\n" for key, value in table.items()), encoding="utf-8")


def _first_texts(folder: Path) -> Table:
    """A data dir's `text` before any edit, as its supervisions have it."""
    supervisions = read_manifest(folder / SUPERVISIONS, parse_supervision)
    return {s.id: [[s.id, *split_fields(s.text or "")]] for _, s in supervisions}
