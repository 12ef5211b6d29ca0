"""Fetches published corpora and language models."""

import http.client
import shutil
import tarfile
import urllib.error
import urllib.request
import zlib
from pathlib import Path
from urllib.parse import unquote, urlsplit

from tqdm import tqdm

from asr_fst.errors import InputError
from asr_fst.jobs.atomic import atomic_file
from asr_fst.jobs.outputs import whole_dir


def download_file(url: str, target: Path) -> Path:
    """Fetches `url`, unless `target` is there already."""
    if target.exists():
        return target
    try:
        with urllib.request.urlopen(url, timeout=60) as response, atomic_file(target) as partial:
            size = int(response.headers.get("Content-Length", 0)) or None
            bar = tqdm.wrapattr(response, "read", total=size, desc=target.name, disable=None)
            with partial.open("wb") as file, bar as source:
                shutil.copyfileobj(source, file)
            if size and partial.stat().st_size != size:
                raise ConnectionError("the connection closed early")
    except (urllib.error.URLError, http.client.HTTPException, ConnectionError, TimeoutError, ValueError) as error:
        cause = getattr(error, "reason", error)
        raise InputError(f"could not download {url} ({cause}); fetch it yourself, and save it as {target}") from None
    return target


def download_archive(url: str, folder: Path) -> Path:
    """Fetches and unpacks a tar archive, once, and returns the folder of its content."""
    name = Path(unquote(urlsplit(url).path)).name
    unpacked = folder / f"{name}.unpacked"
    if not unpacked.exists():
        archive = download_file(url, folder / name)
        try:
            with whole_dir(unpacked, "*") as new, tarfile.open(archive) as tar:
                tar.extractall(new, filter="data")
        except (tarfile.TarError, EOFError, zlib.error) as error:
            raise InputError(f"could not unpack this archive; delete it and run again ({error})", archive) from None
    return unpacked
