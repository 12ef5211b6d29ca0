"""Lattices of a batch, their best paths, and rescoring."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from asr_fst.compat.compiler import GraphCompiler, lm_file
from asr_fst.errors import InputError
from asr_fst.fst.core import Fst
from asr_fst.fst.dense import as_array, utterances
from asr_fst.fst.paths import shortest_path
from asr_fst.fst.symbols import SymbolTable
from asr_fst.graph.foreign import graph_of
from asr_fst.graph.graph import Graph
from asr_fst.lattice.lattice import Lattice
from asr_fst.lattice.rescore import Rescorer
from asr_fst.lattice.weights import check_weights
from asr_fst.lm.model import LanguageModel, load_for_scoring
from asr_fst.lm.trie import MappedNgrams
from asr_fst.search.load import load_graph
from asr_fst.search.search import Search
from asr_fst.search.settings import SearchSettings

Lm = LanguageModel | MappedNgrams | Fst | str | Path
_METHODS = ("onebest", "1best", "whole-lattice-rescoring")


def _batch(nnet_output: Any, lengths: Any) -> list[Any]:
    if getattr(nnet_output, "ndim", 3) != 3:
        raise InputError(f"expected batch x frames x columns, or a list of matrices; found {tuple(nnet_output.shape)}")
    if lengths is None:
        return utterances(nnet_output, None)
    given = np.asarray(lengths.cpu() if hasattr(lengths, "cpu") else lengths)
    if given.ndim == 2 and given.shape[1] == 3:  # icefall's segments: utterance, first frame, frames
        if len(given) and not (given.min() >= 0 and given[:, 0].max() < len(nnet_output)):
            raise InputError("a supervision segment lies outside the batch")
        return [nnet_output[index][first : first + count] for index, first, count in given.astype(int).tolist()]
    if given.dtype.kind == "f" and (given <= 1).all():  # SpeechBrain's fractions of the longest
        given = np.rint(given * max(map(len, nnet_output), default=0))
    return utterances(nnet_output, given)


def _graph(graph: Graph | Fst | str | Path) -> Graph:
    if not isinstance(graph, Fst):
        return graph if isinstance(graph, Graph) else load_graph(graph)
    if graph.osymbols is None:
        raise InputError("a decoding graph needs its words as `osymbols`")
    return graph_of(graph, graph.osymbols)


def get_lattice(
    nnet_output: Any,
    decoding_graph: Graph | Fst | str | Path,
    lengths: Any = None,
    search_beam: float = 20.0,
    output_beam: float = 8.0,
    min_active_states: int = 30,
    max_active_states: int = 10_000,
    ac_scale: float = 1.0,
    **weights: Any,
) -> list[Lattice]:
    """The word lattice of each utterance, by the search that `decode` runs. It has no gradient.

    `nnet_output` is log-probabilities, batch x frames x columns, which are multiplied by `ac_scale`.
    `lengths` is frames, fractions of the longest (floats), or icefall's supervision segments. `weights`
    are `lm_weight`, `word_penalty` and `transition_weight`.
    """
    if not 0 < ac_scale < 1e6:
        raise InputError(f"ac_scale is {ac_scale}; it must be above 0 and below a million")
    active: dict[str, Any] = {"min_active": min(min_active_states, max_active_states), "max_active": max_active_states}
    settings = SearchSettings(beam=search_beam, lattices=True, lattice_beam=output_beam, **active, **weights)
    search, lattices = Search(_graph(decoding_graph), settings), []
    for log_probs in _batch(nnet_output, lengths):
        search.decode(as_array(log_probs) * np.float32(ac_scale))
        lattices.append(search.lattice())
    return lattices


def one_best_decoding(lattice: Sequence[Lattice]) -> list[Lattice]:
    """The best path of each lattice, as a lattice of one path."""
    return [replace(one, fst=shortest_path(one.fst)) for one in lattice]


def lattice_paths_to_text(best_paths: Sequence[Lattice]) -> list[str]:
    """The words of each path; of a whole lattice, its best. Lattices hold their own word tables."""
    return [path.best().text for path in best_paths]


def _language_model(lm: Lm, words: SymbolTable | None) -> LanguageModel | MappedNgrams:
    if isinstance(lm, LanguageModel | MappedNgrams):
        return lm
    with lm_file(lm) as path:
        own = lm.osymbols if isinstance(lm, Fst) else None
        return load_for_scoring(path, own or words)


def rescore_with_whole_lattice(
    lattice: Sequence[Lattice], G: Lm, lm_scale_list: Sequence[float] | None = None, words: SymbolTable | None = None
) -> Any:
    """Replaces the lattices' LM costs with those of `G`, as `rescore` does. `words` names the labels of a G.fst.

    Returns the best paths under each LM weight, by the keys "lm_scale_0.5" and so on; without
    `lm_scale_list`, the new lattices. A lattice of which `G` accepts no path keeps its costs.
    """
    for scale in lm_scale_list or ():
        check_weights(scale, 0)
    model = _language_model(G, words)
    rescorers = {cost: Rescorer(model, cost) for cost in {one.unknown_cost for one in lattice}}
    rescored = [rescorers[one.unknown_cost](one) or one for one in lattice]
    if lm_scale_list is None:
        return rescored
    return {
        f"lm_scale_{scale}": one_best_decoding([one.weighted(scale) for one in rescored]) for scale in lm_scale_list
    }


def get_decoding(settings: Mapping[str, Any], compiler: GraphCompiler) -> dict[str, Any]:
    """Picks a "decoding_graph" for `get_lattice`, and a "decoding_method" from its lattices to paths by name.

    It reads these settings, and ignores others: `G_arpa` (without it, or if `compose_HL_with_G` is false, the
    graph is HL), `decoding_method` ("onebest" or "whole-lattice-rescoring"), `G_rescoring_arpa`,
    `rescoring_lm_scale` (one or a list), `lm_dir` (where the two LMs are), `caching` and `output_folder`.
    """

    def lm(name: str) -> Path:
        if not settings.get(name):
            raise InputError(f"these settings need `{name}`")
        return Path(settings.get("lm_dir", ""), settings[name])

    method: Callable[[Sequence[Lattice]], dict[str, list[Lattice]]]
    if (name := settings.get("decoding_method", "onebest")) not in _METHODS:
        raise InputError(f"decoding_method is onebest or whole-lattice-rescoring, not {name!r}")
    if name == "whole-lattice-rescoring":
        model = _language_model(lm("G_rescoring_arpa"), compiler.lexicon.word_table)
        scales = np.atleast_1d(settings.get("rescoring_lm_scale", 1.0)).tolist()
        method = functools.partial(rescore_with_whole_lattice, G=model, lm_scale_list=scales)
    else:
        method = _one_best_by_name
    caching = settings.get("output_folder"), settings.get("caching", True)
    with_g = settings.get("compose_HL_with_G", bool(settings.get("G_arpa")))
    graph = compiler.compile_HLG(lm("G_arpa"), *caching) if with_g else compiler.compile_HL(*caching)
    return {"decoding_graph": graph, "decoding_method": method}


def _one_best_by_name(lattice: Sequence[Lattice]) -> dict[str, list[Lattice]]:
    return {"1best": one_best_decoding(lattice)}
