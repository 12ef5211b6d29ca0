"""Sums up the content of files, so that a job can tell whether its inputs changed."""

import gzip
import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from asr_fst.io.ark_audio import ArkEntry
from asr_fst.io.audio_files import AUDIO_SUFFIXES
from asr_fst.io.records import read_record, write_record
from asr_fst.jobs.receipts import file_digest


def digest(value: object) -> str:
    """A hash of a JSON value."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def _stamp(path: str | Path) -> list[int]:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return []
    return [status.st_size, status.st_mtime_ns]


def _files(folder: Path, ignored: set[str]) -> Iterator[Path]:
    """The files below a folder in a fixed order, without hidden or ignored ones."""
    seen = set(ignored)
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__pycache__")
        yield from (Path(parent, n) for n in sorted(names) if n[0] != "." and os.path.join(real, n) not in ignored)


def _file_of(source: dict[str, str]) -> str | None:
    if entry := ArkEntry.of_command(source["source"]):
        return entry.path
    return source["source"] if source["type"] == "file" else None


def audio_fingerprint(data_dir: Path) -> str:
    """The sizes and times of a data dir's audio files, and all about its utterances but their transcripts."""
    if not (data_dir / "recordings.jsonl.gz").exists():
        return ""
    with (
        gzip.open(data_dir / "recordings.jsonl.gz") as recordings,
        gzip.open(data_dir / "supervisions.jsonl.gz") as lines,
    ):
        sources = (source for line in recordings for source in json.loads(line)["sources"])
        stamps = [_stamp(path) for path in map(_file_of, sources) if path]
        return digest([stamps, [digest(json.loads(line) | {"text": None}) for line in lines]])


class Fingerprints:
    """Hashes of content, each remembered in `cache` until its file is touched. Audio counts by size and time."""

    def __init__(self, cache: Path) -> None:
        self.cache = cache
        self.known: dict[str, list] = read_record(cache).get("files", {})
        self.grown = False

    def of(self, path: Path, ignored: Iterable[Path] = ()) -> str:
        """The fingerprint of a file, or of all in a folder."""
        if not path.is_dir():
            return self._of_file(path)
        files = _files(path, {os.path.realpath(other) for other in ignored} - {os.path.realpath(path)})
        return digest([(str(file.relative_to(path)), self._of_file(file)) for file in files])

    def _of_file(self, path: Path) -> str:
        if path.name.lower().endswith(AUDIO_SUFFIXES) or not path.is_file():
            return digest(_stamp(path))
        status, name = path.stat(), os.path.abspath(path)
        stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
        if self.known.get(name, [None])[0] != stamp:
            self.known[name] = [stamp, file_digest(path)[:16]]
            self.grown = True
        return str(self.known[name][1])

    def save(self) -> None:
        if self.grown:
            write_record(self.cache, files=self.known)
