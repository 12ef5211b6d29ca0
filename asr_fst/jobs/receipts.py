"""A receipt says which files a command wrote, and what they held. By it, the next run tells them from a user's."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from asr_fst.jobs.atomic import atomic_file

VERSION = 2
FOLDER_RECEIPT = ".made"
_JOB_VARIABLE = "ASR_FST_JOB"

# Nobody edits these in place, and they can be huge, so their size and their two ends stand for them.
_SEALED = (".bin", ".npz", ".pt", ".wfst", ".zip")
_BLOCK = 1 << 20


@contextmanager
def as_job() -> Iterator[None]:
    """What the block writes, and the programs that it starts, is the work of a recipe's job."""
    usual, os.environ[_JOB_VARIABLE] = os.environ.get(_JOB_VARIABLE, ""), "1"
    try:
        yield
    finally:
        os.environ[_JOB_VARIABLE] = usual


def in_job() -> bool:
    return bool(os.environ.get(_JOB_VARIABLE))


def receipt_of(file: Path) -> Path:
    """Where the receipt of a single output file is, from that file's folder."""
    return Path(".asr-fst", f"{file.name}.made")


def file_digest(path: str | Path) -> str:
    hasher = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(_BLOCK):
            hasher.update(block)
    return hasher.hexdigest()


def content_mark(path: Path) -> str:
    """A short text that changes when the file does."""
    if path.is_symlink() or not path.is_file():
        return "not a plain file"
    if (size := path.stat().st_size) <= 2 * _BLOCK or path.suffix not in _SEALED:
        return file_digest(path)[:16]
    with path.open("rb") as file:
        head = file.read(_BLOCK)
        file.seek(-_BLOCK, os.SEEK_END)
        return hashlib.sha256(b"%d %b%b" % (size, head, file.read())).hexdigest()[:16]


def files_below(folder: Path) -> list[str]:
    return sorted(str(Path(parent, n).relative_to(folder)) for parent, _, names in os.walk(folder) for n in names)


@dataclass(frozen=True)
class Receipt:
    """`files` has the content marks of each file: one, or two while it is being replaced."""

    kind: str = ""
    by_job: bool = False
    files: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "Receipt":
        """Empty if there is none, or if it is damaged or newer: every file then counts as the user's."""
        try:
            content = path.read_bytes()
            if not content.startswith(b"{"):
                return cls._of_version_1(path.parent, os.fsdecode(content).split("\0"))
            values = json.loads(content)
            files = {name: list(marks) for name, marks in dict(values["files"]).items()}
            inside = not any(os.path.isabs(name) or ".." in Path(name).parts for name in files)
            return cls(values["kind"], values["by_job"], files) if inside and values["version"] == VERSION else cls()
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            return cls()

    @classmethod
    def _of_version_1(cls, folder: Path, entries: list[str]) -> "Receipt":
        """It only listed a folder's entries, so any file that can be edited may have been."""
        paths = {name: folder / name for name in files_below(folder) if Path(name).parts[0] in entries}
        files = {name: [content_mark(path)] if path.suffix in _SEALED else [] for name, path in paths.items()}
        return cls("", True, files)

    def write(self, path: Path) -> None:
        with atomic_file(path) as partial:
            partial.write_text(json.dumps({"version": VERSION} | vars(self)) + "\n")

    def owns(self, name: str, mark: str) -> bool:
        """Whether the file is as it was written. To a recipe's job, what a user made by a command is the user's."""
        return mark in self.files.get(name, ()) and (self.by_job or not in_job())
