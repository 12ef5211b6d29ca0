"""Makes a file or folder appear whole or not at all."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from asr_fst.errors import InputError

_UNWRITABLE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES)
_MADE = ".made"  # lists what a command wrote into a folder, which is all that the next run may remove


@contextmanager
def _scratch(target: Path) -> Iterator[Path]:
    prefix = f".{target.name[:40]}.partial-"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=prefix, dir=target.parent) as folder:
            yield Path(folder)
    except OSError as error:
        # A full disk names no file, and a read-only one a scratch name that means nothing to the user.
        if error.errno in _UNWRITABLE and (not error.filename or prefix in f"{error.filename}{error.filename2}"):
            error.filename = str(target)
        raise


@contextmanager
def whole_file(path: str | Path) -> Iterator[Path]:
    """Gives a path to write; it becomes `path` when the block ends without an error."""
    target = Path(path).resolve()
    if target.is_dir():
        raise InputError("this is a folder; name a file to write", path)
    with _scratch(target) as scratch:
        yield scratch / target.name
        os.replace(scratch / target.name, target)


def _copy_additions(old: Path, new: Path) -> None:
    made = (old / _MADE).read_bytes().split(b"\0") if (old / _MADE).exists() else []
    for entry in old.iterdir():
        if os.fsencode(entry.name) not in made and not os.path.lexists(new / entry.name):
            if entry.is_dir() and not entry.is_symlink():
                shutil.copytree(entry, new / entry.name, symlinks=True)
            else:
                shutil.copy2(entry, new / entry.name, follow_symlinks=False)


@contextmanager
def whole_dir(path: str | Path, marker: str) -> Iterator[Path]:
    """Gives a folder to fill; it becomes `path` when the block ends without an error.

    `marker` names a file that every output of this kind holds. A folder that has other content and no
    marker is somebody else's, and is refused. What a user has added to an earlier output is kept.
    """
    target = Path(path).resolve()
    if target.exists() and not (target / marker).exists() and (target.is_file() or any(target.iterdir())):
        raise InputError(f"this exists and is not an earlier output (it has no {marker}); name another folder", path)
    with _scratch(target) as scratch:
        (scratch / "new").mkdir()
        yield scratch / "new"
        (scratch / "new" / _MADE).write_bytes(b"\0".join(sorted(os.listdir(os.fsencode(scratch / "new")))))
        if target.exists():
            _copy_additions(target, scratch / "new")
            target.rename(scratch / "old")
        shutil.move(scratch / "new", target)


def refuse_overwriting(out: str | Path, *inputs: str | Path) -> None:
    """A folder is replaced as a whole, so it must not hold what it is made from."""
    for source in inputs:
        if Path(source).resolve().is_relative_to(Path(out).resolve()):
            raise InputError(f"writing this folder would replace its input {source}; name another", out)
