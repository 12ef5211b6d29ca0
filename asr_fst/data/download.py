"""Fetches published corpora and language models. A URL may end in #sha256=SUM or #md5=SUM, which is then checked."""

import filecmp
import hashlib
import http.client
import logging
import os
import re
import string
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from tqdm import tqdm

from asr_fst.data.archives import unpack
from asr_fst.errors import InputError
from asr_fst.jobs.atomic import atomic_file, link_or_copy

log = logging.getLogger(__name__)

_BLOCK = 1 << 20
_SMALL = 64 << 20  # bytes; to fetch such a file again is the surest way to know that it is the URL's
_FAILURES = (OSError, http.client.HTTPException, ValueError)


def _base_name(url: str) -> str:
    return Path(unquote(urlsplit(url).path)).name


def _name(url: str) -> str:
    return f"{hashlib.sha256(os.fsencode(url)).hexdigest()[:12]}-{os.fsdecode(os.fsencode(_base_name(url))[-200:])}"


def _checksum(url: str) -> tuple[str, str] | None:
    kind, _, value = urlsplit(url).fragment.lower().partition("=")
    if kind not in ("md5", "sha1", "sha256", "sha512"):
        return None
    if not re.fullmatch(f"[0-9a-f]{{{2 * hashlib.new(kind, usedforsecurity=False).digest_size}}}", value):
        raise InputError(f"what follows #{kind}= is not such a checksum", url)
    return kind, value


def _has_checksum(path: Path, kind: str, value: str) -> bool:
    hasher = hashlib.new(kind, usedforsecurity=False)
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            hasher.update(block)
    return hasher.hexdigest() == value


def _get(url: str, headers: dict[str, str]) -> Any:
    return urllib.request.urlopen(urllib.request.Request(quote(url, string.punctuation), None, headers), timeout=60)


def _version(response: Any) -> str:
    """What tells this content from a later one. If-Range does not take a weak tag."""
    tag = response.headers.get("ETag", "W/")
    return str(response.headers.get("Last-Modified", "") if tag.startswith("W/") else tag)


def _range(response: Any) -> tuple[int, int | None]:
    """Where in the file the response starts, and the file's size."""
    if part := re.match(r"bytes (\d+)-\d+/(\d+)?", response.headers.get("Content-Range", "")):
        return int(part[1]), int(part[2]) if part[2] else None
    return 0, int(response.headers.get("Content-Length", 0)) or None


def _rest(url: str, have: int, version: str) -> Any:
    """The response that goes on after `have` bytes, or else one with the whole file."""
    if have and (version or _checksum(url)):
        # The last byte is asked for again, since a range may not be empty.
        try:
            response = _get(url, {"Range": f"bytes={have - 1}-"} | ({"If-Range": version} if version else {}))
        except urllib.error.HTTPError as error:
            if error.code != http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                raise
        else:
            start, _ = _range(response)
            if not start or (start < have and version in ("", _version(response))):
                return response
            response.close()
    return _get(url, {})


def download(url: str, folder: Path) -> Path:
    """Fetches `url` into a hidden file in `folder`, for the caller to move. A call that failed is taken up again."""
    checksum, part = _checksum(url), folder / f".{_name(url)}.part"
    note = part.with_suffix(".version")
    folder.mkdir(parents=True, exist_ok=True)
    have = part.stat().st_size if part.exists() else 0
    try:
        with _rest(url, have, note.read_text() if note.exists() else "") as response, part.open("ab") as file:
            start, size = _range(response)
            file.truncate(start)
            note.write_text(_version(response))
            with tqdm(desc=_base_name(url), total=size, initial=start, unit="B", unit_scale=True, disable=None) as bar:
                while block := response.read1(_BLOCK):
                    bar.update(file.write(block))
        if size and part.stat().st_size != size:
            raise ConnectionError(f"the connection closed after {part.stat().st_size:,} of {size:,} bytes")
    except _FAILURES as error:
        cause = "the connection closed early" if isinstance(error, http.client.IncompleteRead) else error
        advice = "; run the command again to go on" if part.exists() else ""
        raise InputError(f"could not download {url} ({getattr(error, 'reason', cause)}){advice}") from None
    note.unlink()
    if checksum and not _has_checksum(part, *checksum):
        part.unlink()
        raise InputError(f"what {url} gave does not have that checksum; it was damaged on the way, or has changed")
    return part


def _is_copy(path: Path, url: str) -> bool:
    """Whether a file of unknown origin is the URL's: by the checksum or, if large, by its size."""
    if checksum := _checksum(url):
        return _has_checksum(path, *checksum)
    if (size := path.stat().st_size) <= _SMALL:
        return False
    with suppress(*_FAILURES), _get(url, {}) as response:
        return _range(response)[1] == size
    return False


def fetch(url: str, folder: Path) -> Path:
    """The file of `url` in `folder`, downloaded once. Its name is a hash of the URL and then the URL's base name.

    A file with only the base name, as a user or version 0.1 saved it, is taken if it proves to be the URL's.
    """
    target, plain = folder / _name(url), folder / _base_name(url)
    if target.exists():
        return target
    if plain.is_file() and _is_copy(plain, url):
        log.info("%s is what %s holds, so it is not downloaded", plain, url)
        with atomic_file(target) as partial:
            link_or_copy(plain.resolve(), partial)
        return target
    try:
        return download(url, folder).replace(target)
    except InputError as error:
        if plain.is_file() and not _checksum(url):
            raise InputError(f"{error}. If {plain} came from there, rename it to {target}") from None
        raise InputError(f"{error}. You can also fetch it yourself, and save it as {target}") from None


def download_archive(url: str, folder: Path) -> Path:
    """Fetches and unpacks a tar archive, once, and returns the folder of its content."""
    unpacked = folder / f"{_name(url)}.unpacked"
    plain, plain_unpacked = folder / _base_name(url), folder / f"{_base_name(url)}.unpacked"
    if unpacked.exists():
        return unpacked
    if plain_unpacked.is_dir() and not plain.exists() and not (folder / _name(url)).exists():
        advice = f"if it came from {url}, run `ln -s {plain_unpacked.name} {unpacked}`, and if not, move it away"
        raise InputError(f"nothing says where this came from; {advice}", plain_unpacked)
    archive = fetch(url, folder)
    if plain_unpacked.is_dir() and plain.is_file() and filecmp.cmp(plain, archive):
        unpacked.symlink_to(plain_unpacked.name)  # The audio keeps its paths, and so its features.
    else:
        unpack_download(archive, unpacked)
    return unpacked


def unpack_download(archive: Path, target: Path) -> None:
    try:
        unpack(archive, target)
    except InputError as error:
        raise InputError(f"{error}; to download it again, delete it") from None
