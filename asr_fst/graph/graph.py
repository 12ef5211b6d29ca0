"""A decoding graph, and the folder that holds it."""

import hashlib
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import Fst, frozen
from asr_fst.fst.symbols import SymbolTable
from asr_fst.graph.views import array_view
from asr_fst.hmm.context_tree import ContextTree
from asr_fst.hmm.hmms import Hmms
from asr_fst.hmm.labels import BEGINS, OUTPUT, TRANSITION
from asr_fst.io.store import load_arrays, save_arrays
from asr_fst.jobs.outputs import whole_dir

VERSION = 1
GRAPH_FILE = "HLG.bin"
SOURCES_FILE = "LG.bin"
NO_TREE = "none"


def tree_id(tree: ContextTree | None) -> str:
    """Tells context trees apart. Their HMMs do not, since two trees with as many leaves have equal columns."""
    return hashlib.sha256(tree.units.astype("<i4").tobytes()).hexdigest()[:16] if tree else NO_TREE


@dataclass(frozen=True)
class Lg:
    """A token graph whose arcs are sorted by cost, and how its states stand to G's (-1 for none)."""

    fst: Fst
    after_word: np.ndarray  # for each state of G, where a word that leads to it ends
    root: np.ndarray  # for each state of G, where its words begin

    @classmethod
    def unmapped(cls, fst: Fst) -> "Lg":
        """A token graph whose states do not stand for G's, such as CLG."""
        return cls(fst, np.empty(0, np.int32), np.empty(0, np.int32))


@dataclass(frozen=True)
class Sources:
    """What HLG was made from; hotwords and the compact blob layouts start from here."""

    lg: Lg
    g: Fst  # as `LanguageModel.fst`, with an open vocabulary's cost of the unknown word put in
    lang_dir: Path


@dataclass(frozen=True, eq=False)
class Graph:
    """All that a search needs: a view, and the tables that give its labels their meaning (see labels.py).

    Whoever makes one has checked that the view's labels lie inside the tables.
    """

    view: Any
    transitions: np.ndarray
    outputs: np.ndarray
    words: SymbolTable
    tokens: SymbolTable | None = None
    hmms: Hmms | None = None  # None for another tool's graph
    unknown_cost: float | None = None  # set if the vocabulary is open
    hlg: Fst | None = None  # the view as arrays, if it is stored that way
    sources: Sources | None = None
    frame_shift: float | None = None  # seconds, if the graph knows its model
    tree: str | None = None  # the `tree_id` that it was built on; None if its file does not say
    grammar: bool = False  # whether its LM lists what may be said, so that other speech is no match

    def __post_init__(self) -> None:
        object.__setattr__(self, "transitions", frozen(self.transitions, TRANSITION))
        object.__setattr__(self, "outputs", frozen(self.outputs, OUTPUT))
        words, columns = self.outputs["word"], self.transitions["column"]
        if not len(words) or not len(columns) or columns.min() < 0:
            raise InputError("the graph's label tables are empty or damaged")
        if words.max() >= len(self.words) or -int(words.min()) >= max(len(self.tokens or ()), 1):
            raise InputError("the graph has an output label that its symbol tables lack")
        if not (np.isfinite(self.outputs["cost"]).all() and np.isfinite(self.transitions["cost"]).all()):
            raise InputError("the graph's label tables hold a cost that is not finite")

    @classmethod
    def from_hlg(cls, hlg: Fst, hmms: Hmms, outputs: np.ndarray, words: SymbolTable, **others: Any) -> "Graph":
        """From the result of `expand_topology` over a token graph that is sorted by cost."""
        return cls(array_view(hlg, hmms.first_stay), hmms.transitions, outputs, words, hmms=hmms, hlg=hlg, **others)

    @property
    def num_columns(self) -> int:
        return int(self.transitions["column"].max()) + 1

    @property
    def marks_words(self) -> bool:
        """Whether input labels say where words begin. If not, a word begins at its output label."""
        return bool((self.transitions["flags"] & BEGINS).any())

    @property
    def facts(self) -> dict[str, Any]:
        """The fields that graph dirs and blobs store as JSON. The C runtime looks for the first."""
        facts = {"unknown_cost": self.unknown_cost, "frame_shift": self.frame_shift, "tree": self.tree}
        return {"grammar": True} | facts if self.grammar else facts

    def with_hmms(self, hmms: Hmms) -> "Graph":
        """The same graph with a model's transition costs."""
        if self.hmms is None:
            return self
        if not self.hmms.topology.same_shape(hmms.topology):
            names = f"topology {self.hmms.topology.name}, and the model {hmms.topology.name}"
            raise InputError(f"the graph has {names}; run compile-hlg with --model")
        if not np.array_equal(self.hmms.columns, hmms.columns):
            raise InputError("the graph and the model have different units; run compile-hlg with --model")
        return replace(self, hmms=hmms, transitions=hmms.transitions)

    def save(self, path: str | Path) -> None:
        """Writes a graph dir. Only a graph that `compile_graph` made has all that one holds."""
        if self.hlg is None or self.hmms is None or self.tokens is None or self.sources is None:
            raise InputError("only a graph compiled from a lang dir can be saved as a graph dir", path)
        meta, arrays = self.hmms.to_parts()
        arrays |= {"outputs": self.outputs, "words": self.words.to_array(), "tokens": self.tokens.to_array()}
        lg = self.sources.lg
        parts = lg.fst.to_arrays("lg") | self.sources.g.to_arrays("g") | {"after_word": lg.after_word, "root": lg.root}
        with whole_dir(path, GRAPH_FILE) as folder:
            save_arrays(folder / GRAPH_FILE, "graph", VERSION, meta | self.facts, arrays | self.hlg.to_arrays("hlg"))
            save_arrays(folder / SOURCES_FILE, "token graph", VERSION, {}, parts)
            (folder / "lang").mkdir()
            for file in self.sources.lang_dir.iterdir():
                if file.suffix in (".txt", ".json", ".model", ".bin") and file.is_file():
                    shutil.copyfile(file, folder / "lang" / file.name)

    @classmethod
    def load(cls, path: str | Path) -> "Graph":
        """Memory-maps a graph dir. `sources` is not validated, so whoever uses it does that."""
        folder = Path(path)
        if not (folder / GRAPH_FILE).is_file():
            raise InputError(f"this is not a graph dir (it has no {GRAPH_FILE}); compile-hlg (stage 4) makes one", path)
        meta, arrays = load_arrays(folder / GRAPH_FILE, "graph", VERSION)
        try:
            hmms, outputs, sources = Hmms.from_parts(meta, arrays), arrays["outputs"], None
            hlg = Fst.from_arrays(arrays, "hlg").validated(folder / GRAPH_FILE, len(hmms.transitions), len(outputs))
            if not hlg.num_states:
                raise InputError("the graph is empty", path)
            if (folder / SOURCES_FILE).exists():
                _, parts = load_arrays(folder / SOURCES_FILE, "token graph", VERSION)
                lg = Lg(Fst.from_arrays(parts, "lg"), parts["after_word"], parts["root"])
                sources = Sources(lg, Fst.from_arrays(parts, "g"), folder / "lang")
            words, tokens = (SymbolTable.from_array(arrays[name]) for name in ("words", "tokens"))
            others = {"tokens": tokens, "unknown_cost": meta["unknown_cost"], "sources": sources}
            # Early graph dirs name no tree, but only one without a tree maps G's states to LG's.
            tree = meta.get("tree", NO_TREE if sources and len(sources.lg.root) else None)
            shift = float(meta["frame_shift"]) if meta.get("frame_shift") else None
            others |= {"frame_shift": shift, "tree": tree, "grammar": bool(meta.get("grammar"))}
            return cls.from_hlg(hlg, hmms, outputs, words, **others)
        except InputError:
            raise
        except (KeyError, TypeError, ValueError):
            raise InputError("the graph is damaged; run compile-hlg again", path) from None
