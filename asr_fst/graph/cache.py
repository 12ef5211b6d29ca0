"""Keeps compiled graphs, by the content of all that goes into them."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from asr_fst.graph.graph import VERSION, Graph
from asr_fst.io.cache import cache_key, cached
from asr_fst.jit import cache_dir


def cached_graph(inputs: Sequence[object], build: Callable[[Path], Graph], cache: str | Path | None = None) -> Graph:
    """The graph that `build` makes, given a scratch folder. Of `inputs`, a path counts by content, others by repr."""
    folder = Path(cache or cache_dir() / "graphs") / cache_key([VERSION, *inputs])

    def make() -> None:
        with tempfile.TemporaryDirectory(prefix="asr-fst-") as scratch:
            build(Path(scratch)).save(folder)

    return cached(folder, Graph.load, make)
