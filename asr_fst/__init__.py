"""Speech recognition recipes on weighted finite-state transducers.

The library's names are all here. Each is imported when it is first used, so that a command pays only for
what it needs.
"""

import importlib
from typing import Any

_NAMES = {
    "compat.compiler": "GraphCompiler",
    "compat.decoding": "get_decoding get_lattice lattice_paths_to_text one_best_decoding rescore_with_whole_lattice",
    "compat.lexicon": "Lexicon arpa_to_fst",
    "errors": "InputError",
    "fst.arc_map": "ArcMap",
    "fst.autograd": "with_weights",
    "fst.compose": "compose intersect",
    "fst.core": "Fst",
    "fst.dense": "intersect_dense",
    "fst.determinize": "determinize",
    "fst.distance": "arc_posteriors total_score",
    "fst.draw": "draw to_dot",
    "fst.epsilon": "remove_epsilon",
    "fst.k2_bridge": "from_k2 to_k2",
    "fst.k2_files": "read_k2 write_k2",
    "fst.minimize": "minimize",
    "fst.openfst": "read_openfst write_openfst",
    "fst.order": "arc_sort connect top_sort",
    "fst.paths": "nbest prune shortest_path",
    "fst.rational": "closure concat invert linear_fst project union",
    "fst.symbols": "SymbolTable",
    "fst.text": "from_text to_text",
    "compat.ctc_loss": "ctc_loss",
    "graph.graph": "Graph",
    "lang.lang": "Lang",
    "lattice.hypothesis": "Hypothesis Transcript Word",
    "lattice.lattice": "Lattice",
    "recognize.decoder": "Candidate Decoder",
    "recognize.recognizer": "Recognizer",
    "recognize.stream": "Stream",
    "search.load": "load_graph",
    "search.search": "Search",
    "search.settings": "SearchSettings",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
