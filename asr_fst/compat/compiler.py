"""`GraphCompiler`: decoding graphs, cached by the content of all that goes into them."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from asr_fst.compat.lexicon import Lexicon
from asr_fst.fst.core import Fst
from asr_fst.fst.openfst import write_openfst
from asr_fst.graph.cache import cached_graph
from asr_fst.graph.compile import compile_graph
from asr_fst.graph.graph import Graph
from asr_fst.hmm.topology import Topology, get_topology
from asr_fst.hmm.units import HMMS_FILE, MODEL_FILE, TREE_FILE
from asr_fst.lang.lang import SETTINGS

_LANG_FILES = ("tokens.txt", "words.txt", "lexicon.txt", "bpe.model", SETTINGS)


@contextmanager
def lm_file(lm: Fst | str | Path) -> Iterator[Path]:
    """The path of an LM. A graph is written to a temporary file, and so is checked like any other G."""
    if not isinstance(lm, Fst):
        yield Path(lm)
        return
    with tempfile.TemporaryDirectory() as folder:
        write_openfst(lm, Path(folder) / "G.fst", keep_symbols=True)
        yield Path(folder) / "G.fst"


class GraphCompiler:
    """Compiles what `compile-hlg` does. A model dir takes the place of `topology`."""

    def __init__(
        self, lexicon: Lexicon | str | Path, topology: str | Path | Topology = "ctc", model: str | Path | None = None
    ) -> None:
        self.lexicon = lexicon if isinstance(lexicon, Lexicon) else Lexicon(lexicon)
        self.topology, self.model = get_topology(topology), model

    def compile_HL(self, cache_dir: str | Path | None = None, cache: bool = True) -> Graph:
        """The graph in which any word may follow any other."""
        return self._compile(None, cache_dir, cache, open_vocabulary=False)

    def compile_HLG(
        self,
        G: Fst | str | Path,
        cache_dir: str | Path | None = None,
        cache: bool = True,
        open_vocabulary: bool = False,
    ) -> Graph:
        """`G` is a graph, or any LM file that `compile-hlg` reads."""
        with lm_file(G) as path:
            return self._compile(path, cache_dir, cache, open_vocabulary)

    def _compile(self, lm: Path | None, cache_dir: str | Path | None, cache: bool, open_vocabulary: bool) -> Graph:
        lang_dir = self.lexicon.lang_dir

        def build(scratch: Path | None = None) -> Graph:
            return compile_graph(lang_dir, lm, self.topology, model=self.model, open_vocabulary=open_vocabulary)

        files = [lang_dir / name for name in _LANG_FILES]
        files += [Path(self.model, name) for name in (MODEL_FILE, HMMS_FILE, TREE_FILE) if self.model]
        return cached_graph((self.topology, open_vocabulary, lm, *files), build, cache_dir) if cache else build()
