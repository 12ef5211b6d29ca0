"""Sums up the content of files, so that a job can tell whether its inputs changed."""

import gzip
import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import cycle
from pathlib import Path

from asr_fst.io.ark_audio import ArkEntry
from asr_fst.io.audio_files import AUDIO_SUFFIXES
from asr_fst.io.records import read_record, write_record
from asr_fst.jobs.receipts import file_digest

MOST_WATCHED = 50_000  # files; on a network's disk, a look at each of millions would take minutes
_RECORDINGS, _SUPERVISIONS = "recordings.jsonl.gz", "supervisions.jsonl.gz"
_HEAD_BYTES = 4096
_WITH_DIGEST = re.compile(rb'ASR-FST\n.{8}\{"kind": "features", "version": \d+, "meta": \{"digest"', re.DOTALL)


def digest(value: object) -> str:
    """A hash of a JSON value."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def _stamp(path: str | Path) -> list[int]:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return []
    return [status.st_size, status.st_mtime_ns]


def _listing(folder: Path, ignored: set[str]) -> Iterator[tuple[str, list[str]]]:
    """Each folder below this one with its files, in a fixed order, without hidden or ignored ones."""
    seen = set(ignored)
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__pycache__")
        skipped = {os.path.basename(path) for path in ignored if os.path.dirname(path) == real}
        yield parent, [name for name in sorted(names) if name[0] != "." and name not in skipped]


def _stride(count: int) -> int:
    return -(-count // MOST_WATCHED) or 1


def _file_of(source: dict[str, str]) -> str | None:
    if entry := ArkEntry.of_command(source["source"]):
        return entry.path
    return source["source"] if source["type"] == "file" else None


def _describe_audio(data_dir: Path) -> tuple[list[str], list[str] | str]:
    """The paths to watch, and digests of the utterances without their transcripts."""
    with gzip.open(data_dir / _RECORDINGS) as recordings, gzip.open(data_dir / _SUPERVISIONS) as lines:
        paths = list(filter(None, (_file_of(source) for line in recordings for source in json.loads(line)["sources"])))
        digests = [digest(json.loads(line) | {"text": None}) for line in lines]
    if len(paths) > MOST_WATCHED:
        folders = sorted(set(map(os.path.dirname, paths)))
        paths = paths[:: _stride(len(paths))] + folders[:: _stride(len(folders))]
    return paths, digest(digests) if len(digests) > MOST_WATCHED else digests


class Fingerprints:
    """Hashes of content, each remembered in `cache` until its file is touched. Audio counts by size and time.

    Of more than `MOST_WATCHED` files of one kind, an even sample counts, with all names and the folders' times.
    """

    def __init__(self, cache: Path) -> None:
        self.cache = cache
        self.known: dict[str, list] = read_record(cache).get("files", {})
        self.grown = False

    def of(self, path: Path, ignored: Iterable[Path] = ()) -> str:
        """The fingerprint of a file, or of all in a folder."""
        if not path.is_dir():
            return self._of_file(str(path))
        listing = list(_listing(path, {os.path.realpath(other) for other in ignored} - {os.path.realpath(path)}))
        kinds = Counter(name.rpartition(".")[2] for _, names in listing for name in names)
        turns = {kind: cycle([True] + [False] * (_stride(count) - 1)) for kind, count in kinds.items()}
        parts: list[object] = []
        for parent, names in listing:
            place = parent[len(str(path)) :].lstrip("/")
            watched = [name for name in names if next(turns[name.rpartition(".")[2]])]
            parts += [(os.path.join(place, name), self._of_file(os.path.join(parent, name))) for name in watched]
            if len(watched) < len(names):
                parts.append([digest(names), _stamp(parent)])
        return digest(parts)

    def of_audio(self, data_dir: Path) -> str:
        """The sizes and times of a data dir's audio files, and all about its utterances but their transcripts."""
        if not (data_dir / _RECORDINGS).exists():
            return ""
        manifests = [self.of(data_dir / name) for name in (_RECORDINGS, _SUPERVISIONS)]
        memo = self.cache.with_name(f".audio-{digest(os.path.abspath(data_dir))}.json")
        if (record := read_record(memo)).get("manifests") != manifests:
            write_record(memo, **(record := {"manifests": manifests, "audio": _describe_audio(data_dir)}))
        paths, utterances = record["audio"]
        return digest([list(map(_stamp, paths)), utterances])

    def _of_file(self, path: str) -> str:
        if path.lower().endswith(AUDIO_SUFFIXES) or not os.path.isfile(path):
            return digest(_stamp(path))
        status, name = os.stat(path), os.path.abspath(path)
        stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
        if self.known.get(name, [None])[0] != stamp:
            self.known[name] = [stamp, (_own_digest(path) or file_digest(path))[:16]]
            self.grown = True
        return str(self.known[name][1])

    def save(self) -> None:
        if self.grown:
            write_record(self.cache, files=self.known)


def _own_digest(path: str) -> str | None:
    """A file of features has a digest of its content in its header."""
    with open(path, "rb") as file:
        head = file.read(_HEAD_BYTES)
    return hashlib.sha256(head).hexdigest() if _WITH_DIGEST.match(head) else None
