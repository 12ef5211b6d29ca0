"""Keeps what is slow to make, by the content of all that goes into it. A cache is safe to delete."""

import fcntl
import hashlib
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from asr_fst.errors import InputError
from asr_fst.jobs.receipts import file_digest

Made = TypeVar("Made")


def cache_key(inputs: Sequence[object]) -> str:
    """A name for what this release makes of `inputs`, of which a path counts by content and others by repr."""
    from importlib.metadata import PackageNotFoundError, version  # which is slow to import

    parts = [part.exists() and file_digest(part) if isinstance(part, Path) else part for part in inputs]
    with suppress(PackageNotFoundError):
        parts.append(version("asr-fst"))
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def cached(path: Path, load: Callable[[Path], Made], make: Callable[[], None]) -> Made:
    """Loads a file or folder. Of the processes that find it missing or damaged, one calls `make` and others wait."""
    with suppress(InputError, OSError):
        return load(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name(f".{path.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with suppress(InputError, OSError):
            return load(path)
        shutil.rmtree(path, ignore_errors=True)
        make()
        return load(path)
