"""A data dir: lhotse manifests, with `text`, `utt2spk` and `utt2dur` beside them for tools that need no audio."""

import gzip
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lhotse import Recording, RecordingSet, SupervisionSegment, SupervisionSet
from lhotse.utils import fastcopy

from asr_fst.errors import InputError
from asr_fst.jobs.outputs import whole_dir
from asr_fst.textio import read_lines, read_transcripts

RECORDINGS, SUPERVISIONS = "recordings.jsonl.gz", "supervisions.jsonl.gz"
_FILES = {RECORDINGS, SUPERVISIONS, "text", "utt2spk", "utt2dur"}


def _check_types(item: Recording | SupervisionSegment) -> None:
    """lhotse takes any JSON value for any field."""
    if isinstance(item, Recording):
        numbers, names = [item.sampling_rate, item.num_samples, item.duration], [s.source for s in item.sources]
    else:
        numbers, names = [item.start, item.duration], [item.recording_id, item.text or ""]
    if not all(isinstance(n, int | float) for n in numbers) or not all(isinstance(n, str) for n in [item.id, *names]):
        raise TypeError("a field has the wrong type")


def read_manifest(path: Path, parse: Callable[[dict[str, Any]], Any]) -> list[tuple[int, Any]]:
    """The items of a JSON-lines manifest, each with its line number."""
    items = []
    for number, line in read_lines(path):
        try:
            item = parse(json.loads(line))
            _check_types(item)
            items.append((number, item))
        except (ValueError, TypeError, KeyError, AttributeError, AssertionError, RecursionError) as error:
            raise InputError(f"this is not a line of such a lhotse manifest ({error})", path, number) from None
    return items


@dataclass(frozen=True)
class DataDir:
    """Utterances sorted by id, and exactly the recordings that they lie in."""

    recordings: RecordingSet
    supervisions: SupervisionSet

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
        supervisions = [s for _, s in read_manifest(folder / SUPERVISIONS, SupervisionSegment.from_dict)]
        if odd := sorted(texts.keys() ^ {s.id for s in supervisions}):
            raise InputError(f"{odd[0]} is in only one of text and {SUPERVISIONS}; fix-data-dir mends that", folder)
        recordings = (r for _, r in read_manifest(folder / RECORDINGS, Recording.from_dict))
        return cls.of(recordings, (fastcopy(s, text=" ".join(texts[s.id])) for s in supervisions))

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

    def save(self, folder: str | Path) -> None:
        """Equal data gives equal bytes, so that later stages see that nothing changed."""
        if not len(self):
            raise InputError("no utterance is left to write here", folder)
        if other := sorted(path.name for path in Path(folder).glob("[!.]*") if path.name not in _FILES):
            raise InputError(f"this folder holds other files, such as {other[0]}; name another folder", folder)
        tables = {
            "text": {s.id: s.text for s in self.supervisions},
            "utt2spk": self.speakers,
            "utt2dur": {s.id: s.duration for s in self.supervisions},
        }
        with whole_dir(folder, SUPERVISIONS) as new:
            for name, manifest in ((RECORDINGS, self.recordings), (SUPERVISIONS, self.supervisions)):
                lines = "".join(json.dumps(item.to_dict(), ensure_ascii=False) + "\n" for item in manifest)
                (new / name).write_bytes(gzip.compress(lines.encode(), 6, mtime=0))
            for name, table in tables.items():
                lines = "".join(f"{key} {value}".rstrip(" ") + "\n" for key, value in table.items())
                (new / name).write_text(lines, encoding="utf-8")
