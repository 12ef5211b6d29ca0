"""Keeps compiled graphs, by the content of all that goes into them. The cache is safe to delete."""

import fcntl
import hashlib
import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from asr_fst.errors import InputError
from asr_fst.graph.graph import VERSION, Graph
from asr_fst.jit import cache_dir
from asr_fst.jobs.receipts import file_digest


def _key(inputs: Sequence[object]) -> str:
    parts = [VERSION, *(part.exists() and file_digest(part) if isinstance(part, Path) else part for part in inputs)]
    with suppress(PackageNotFoundError):
        parts.append(version("asr-fst"))
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def cached_graph(inputs: Sequence[object], build: Callable[[Path], Graph], cache: str | Path | None = None) -> Graph:
    """The graph that `build` makes, given a scratch folder. Of `inputs`, a path counts by content and others by repr.

    Of the processes that want a missing or damaged graph, one builds it and the others wait.
    """
    folder = Path(cache or cache_dir() / "graphs") / _key(inputs)
    with suppress(InputError, OSError):
        return Graph.load(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_name(f".{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with suppress(InputError, OSError):
            return Graph.load(folder)
        shutil.rmtree(folder, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix="asr-fst-") as scratch:
            build(Path(scratch)).save(folder)
        return Graph.load(folder)
