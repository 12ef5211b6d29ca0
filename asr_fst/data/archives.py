"""Unpacks tar archives. Unlike Python's own filter, it refuses one that is damaged near its end."""

import gzip
import lzma
import os
import shutil
import tarfile
import zlib
from pathlib import Path, PurePosixPath

from asr_fst.errors import InputError
from asr_fst.jobs.atomic import scratch_for


def unpack(archive: Path, target: Path) -> None:
    """Makes the new folder `target`, whole or not at all. Nothing is written outside it, and no link leads out."""
    with scratch_for(target) as scratch:
        (new := scratch / "new").mkdir()
        try:
            with tarfile.open(archive) as tar:
                _extract(tar, new.resolve())
        except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
            cause = "it is not a tar archive" if "\n" in str(error) else error  # one line for each kind that was tried
            raise InputError(f"this cannot be unpacked ({cause})", archive) from None
        new.rename(target)


def _inside(root: Path, name: str) -> Path:
    """As in tar, a name that starts with a slash is taken without it."""
    if ".." in PurePosixPath(name).parts:
        raise tarfile.TarError(f"{name} lies outside its folder")
    return root / name.lstrip("/")


def _extract(tar: tarfile.TarFile, root: Path) -> None:
    """Symbolic links are made last, when all folders exist, so nothing is ever written through one."""
    links = {}
    for member in tar:
        path = _inside(root, member.name)
        try:
            (path if member.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
            if member.issym():
                links[path] = member.linkname
            elif member.islnk():
                if (original := _inside(root, member.linkname)) != path:
                    os.link(original, path)
            elif member.isfile():
                path.unlink(missing_ok=True)
                with path.open("wb") as file:
                    shutil.copyfileobj(tar.extractfile(member), file)  # type: ignore[arg-type]
                os.utime(path, (member.mtime, member.mtime))
                if member.mode & 0o100:
                    path.chmod(path.stat().st_mode | 0o100)
            elif not member.isdir():
                raise tarfile.TarError(f"{member.name} is a device or pipe")
        except (FileNotFoundError, FileExistsError, NotADirectoryError, IsADirectoryError, OverflowError, ValueError):
            raise tarfile.TarError(f"{member.name} cannot be made as the archive describes it") from None
    # tarfile stops without a word at a damaged header, and before the checksum at the end of compressed data.
    if tar.fileobj.read(tarfile.BLOCKSIZE).strip(b"\0"):
        raise tarfile.TarError("it is damaged")
    while tar.fileobj.read(1 << 20):
        pass
    for path, link in links.items():
        if os.path.lexists(path):
            raise tarfile.TarError(f"the link {path.relative_to(root)} is also a file or folder")
        path.symlink_to(link)
    for path, link in links.items():
        # The folder gets another name, so a link may not leave it even to come back.
        leaves = os.path.normpath(path.parent.relative_to(root) / link).split("/")[0] in ("", "..")
        if leaves or not Path(os.path.realpath(path)).is_relative_to(root):
            raise tarfile.TarError(f"the link {path.relative_to(root)} leads outside its folder")
