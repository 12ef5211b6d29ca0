"""Makes a file or folder appear whole or not at all. Commands write through `outputs`, which adds their rule."""

import errno
import fcntl
import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from asr_fst.errors import InputError

_UNWRITABLE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES)


def _prefix(target: Path) -> str:
    return f".{target.name[:40]}.partial-"


@contextmanager
def scratch_for(target: Path) -> Iterator[Path]:
    """A temporary folder on the file system of `target`: inside it if it is a folder, and else beside it."""
    home = target if target.is_dir() else target.parent
    try:
        home.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=_prefix(target), dir=home) as folder:
            yield Path(folder)
    except OSError as error:
        # A full disk names no file, and a read-only one a scratch name that means nothing to the user.
        if error.errno in _UNWRITABLE and (not error.filename or ".partial-" in f"{error.filename}{error.filename2}"):
            error.filename = str(target)
        raise


def remove_scratch(target: Path) -> None:
    """Deletes what killed writers of `target`, or of files in it, left behind. None may still be alive."""
    for path in [*target.parent.glob(glob.escape(_prefix(target)) + "*"), *target.glob(".*.partial-*")]:
        shutil.rmtree(path, ignore_errors=True)


def file_target(path: str | Path) -> Path:
    """Where the file `path` really is."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"this is a {'folder' if os.path.isdir(path) else 'device or pipe'}; name a file", path)
    return Path(path).resolve()


@contextmanager
def atomic_file(path: str | Path) -> Iterator[Path]:
    """Gives a path to write; it replaces `path`, whatever that holds, when the block ends without an error."""
    target = file_target(path)
    with scratch_for(target) as scratch:
        yield scratch / target.name
        os.replace(scratch / target.name, target)


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """A copy of a file that is only ever replaced, never changed in place."""
    try:
        os.link(source, target)
    except OSError:  # Some file systems have no hard links.
        shutil.copy2(source, target)


def lock(descriptor: int, folder: Path) -> None:
    """Keeps other runs out of `folder`, until every process that has this open file has closed it."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(f"another run is using {folder}; wait for it, or name another folder") from None
