"""How commands write their outputs: whole or not at all, and destroying nothing that they did not make.

    What is there                                          What happens to it
    a file that the command wrote, unchanged               it is replaced
    a file that was edited since, or another of its kind   it moves to .backup/N/, with a warning
    a file that the user added to an output folder         it stays
    any other file or folder                               it stays, and the command stops before its work

A model takes long to make, so `keep_beside` keeps even the command's own.
"""

import itertools
import logging
import os
import re
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from asr_fst.errors import InputError
from asr_fst.jobs.atomic import file_target, scratch_for
from asr_fst.jobs.edits import unedited
from asr_fst.jobs.receipts import FOLDER_RECEIPT, Receipt, content_mark, files_below, in_job, receipt_of

log = logging.getLogger(__name__)


class Kind(NamedTuple):
    """A kind of output file. `start` is a pattern for its first bytes, if those tell it from a user's own text."""

    name: str
    start: bytes | None = None


def _looks_like(path: Path, kind: Kind) -> bool:
    with path.open("rb") as file:
        head = file.read(1 << 12)
    with suppress(zlib.error):
        head = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(head)
    return kind.start is not None and bool(re.match(kind.start, head, re.DOTALL))


def check_file(path: str | Path, kind: Kind) -> Receipt:
    """Refuses a file that `whole_file` may not write. Returns its receipt."""
    target = file_target(path)
    receipt = Receipt.read(target.parent / receipt_of(target))
    if receipt.kind == kind.name or not target.exists() or not target.stat().st_size:
        return receipt
    # The paths of a work dir are the recipe's, but a link leads out of it.
    if os.path.islink(path) or not (in_job() or _looks_like(target, kind)):
        raise InputError(f"this exists, and is not {kind.name} that asr-fst wrote; name another, or delete it", path)
    return Receipt()


@contextmanager
def whole_file(path: str | Path, kind: Kind) -> Iterator[Path]:
    """Gives a path to write; it becomes `path` when the block ends without an error."""
    earlier, target = check_file(path, kind), file_target(path)
    with scratch_for(target) as scratch:
        yield scratch / target.name
        _install(scratch, [target.name], target.parent, earlier, kind.name, receipt_of(target))


def write_texts(texts: Iterable[str], path: Path, kind: Kind) -> None:
    with whole_file(path, kind) as new, new.open("w", encoding="utf-8", errors="surrogateescape") as file:
        file.writelines(texts)


def remove_file(path: Path) -> None:
    """Removes an output of `whole_file`."""
    receipt = path.parent / receipt_of(path)
    if path.exists() and not Receipt.read(receipt).owns(path.name, content_mark(path)):
        log.warning("%s is kept in %s", path, _move_to_backup(path.parent, [path.name]))
    path.unlink(missing_ok=True)
    receipt.unlink(missing_ok=True)


def check_dir(path: str | Path, marker: str) -> Receipt:
    """Refuses a folder that `whole_dir` may not write. Returns its receipt."""
    target = Path(path)
    receipt = Receipt.read(target / FOLDER_RECEIPT)
    if any(target.glob(marker)) or any(Path(name).match(marker) for name in receipt.files):
        return receipt
    if target.exists() and (not target.is_dir() or any(target.glob("[!.]*"))):
        raise InputError(f"this exists and is not an earlier output (it has no {marker}); name another folder", path)
    return receipt


@contextmanager
def whole_dir(path: str | Path, marker: str, back_up: bool = False) -> Iterator[Path]:
    """Gives a folder to fill; its files become those of `path` when the block ends without an error.

    `marker` is the name or pattern of a file that every such output holds. `back_up` keeps all of the earlier one.
    """
    earlier, target = check_dir(path, marker), Path(path).resolve()
    with scratch_for(target) as scratch:
        (new := scratch / "new").mkdir()
        yield new
        names = sorted(files_below(new), key=lambda name: Path(name).match(marker))
        if target.exists():  # It stays the same folder, since a shell may be in it.
            _install(new, names, target, earlier, marker, Path(FOLDER_RECEIPT), back_up)
        else:
            Receipt(marker, in_job(), _marks(new, names)).write(new / FOLDER_RECEIPT)
            new.rename(target)


def _marks(folder: Path, names: Iterable[str]) -> dict[str, list[str]]:
    return {name: [content_mark(unedited(folder / name))] for name in names}


def _install(
    new: Path, names: list[str], folder: Path, earlier: Receipt, kind: str, receipt: Path, back_up: bool = False
) -> None:
    """Moves files from `new` into `folder`, in place of the earlier output.

    The last one marks a finished output, so it leaves first and arrives last. At each moment the receipt covers every
    file that is there, so a run that is killed here can be run again.
    """
    made, old = _marks(new, names), dict.fromkeys([*reversed(names), *earlier.files])
    found = {name: content_mark(folder / name) for name in old if os.path.lexists(folder / name)}
    differing = [name for name, mark in found.items() if name not in made or mark != content_mark(new / name)]
    theirs = [name for name in differing if not earlier.owns(name, found[name]) and not _is_trifle(folder / name)]
    if back_up and differing:
        log.info("%s as it was is in %s", folder, _move_to_backup(folder, found))
    elif theirs:
        listed = ", ".join(theirs[:3]) + (f" and {len(theirs) - 3} more" if len(theirs) > 3 else "")
        message = "%s: %s may hold your own work, so the earlier version is kept in %s"
        log.warning(message, folder, listed, _move_to_backup(folder, theirs))
    both = {name: earlier.files.get(name, []) + made.get(name, []) for name in old}
    Receipt(kind, in_job(), both).write(folder / receipt)
    for name in found if len(old) > 1 else ():
        (folder / name).unlink(missing_ok=True)
        for parent in Path(name).parents[:-1]:
            with suppress(OSError):  # It holds something else.
                (folder / parent).rmdir()
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        os.replace(new / name, folder / name)
    Receipt(kind, in_job(), made).write(folder / receipt)


def _is_trifle(path: Path) -> bool:
    """Hidden files of an output are its bookkeeping."""
    return path.name.startswith(".") or (path.is_file() and not path.lstat().st_size)


def _unused(parent: Path, prefix: str) -> Path:
    return next(path for n in itertools.count(1) if not os.path.lexists(path := parent / f"{prefix}{n}"))


def _move_to_backup(folder: Path, names: Iterable[str]) -> Path:
    backup = _unused(folder / ".backup", "")
    for name in names:
        (backup / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).rename(backup / name)
    return backup


def keep_beside(folder: Path, names: Iterable[str]) -> Path:
    """Copies these files and subfolders to a new folder FOLDER.N, which appears whole, and returns it."""
    folder = folder.resolve()
    kept = _unused(folder.parent, f"{folder.name}.")
    with scratch_for(kept) as scratch:
        (new := scratch / "new").mkdir()
        for name in names:
            if (folder / name).is_dir():
                shutil.copytree(folder / name, new / name)
            else:
                shutil.copy2(folder / name, new / name)
        new.rename(kept)
    return kept


def refuse_overwriting(out: str | Path, *inputs: str | Path) -> None:
    """An output must not be, or hold, what it is made from."""
    for source in inputs:
        if Path(source).resolve().is_relative_to(Path(out).resolve()):
            raise InputError(f"writing this would replace its input {source}; name another", out)
