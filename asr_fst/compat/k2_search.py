"""Decoding by k2's pruned intersection."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import Fst
from asr_fst.fst.epsilon import remove_epsilon
from asr_fst.fst.k2_bridge import dense_vector, from_k2, import_k2, k2_device, to_k2
from asr_fst.fst.order import keep_states
from asr_fst.fst.rational import concat, linear_fst
from asr_fst.graph.export import column_graph, stored_hlg
from asr_fst.graph.graph import Graph
from asr_fst.graph.views import array_view
from asr_fst.hmm.labels import output_rows
from asr_fst.lattice.hypothesis import Hypothesis
from asr_fst.search.search import Search
from asr_fst.search.settings import SearchSettings

if TYPE_CHECKING:
    from asr_fst.lattice.lattice import Lattice

_UNFINISHED = 1e4  # the cost of stopping in a state that is not final; k2 would otherwise find no path at all


def _for_k2(graph: Graph, settings: SearchSettings) -> Fst:
    """The graph over columns, with attributes from which its own labels and costs can be had again."""
    hlg = stored_hlg(graph)
    fst = column_graph(graph, settings.lm_weight, settings.word_penalty, settings.transition_weight)
    attrs = {"transition": hlg.ilabel, "word": fst.olabel, "lm": hlg.cost, "extra": graph.outputs["cost"][hlg.olabel]}
    fst = remove_epsilon(replace(fst, attrs=attrs, final_attrs={"lm": hlg.final}))
    if not fst.ilabel.all():
        raise InputError("k2 cannot search a graph that has words on epsilon arcs")
    final_attrs = {**fst.final_attrs, "lm": np.where(fst.final < np.inf, fst.final_attrs["lm"], _UNFINISHED)}
    return replace(fst, final=np.minimum(fst.final, _UNFINISHED), final_attrs=final_attrs)


class K2Search:
    """Takes the place of `Search` for whole utterances.

    k2 finds the best path, or the lattice. `Search` then walks only that, to read off words and their times.
    """

    def __init__(self, graph: Graph, settings: SearchSettings) -> None:
        self.k2, self.device, self.graph, self.settings = import_k2(), k2_device(), graph, settings
        fsa = to_k2([_for_k2(graph, settings)], label_offset=1, acceptor=True)
        self.fsa = self.k2.arc_sort(fsa).to(self.device)
        self._reader = Search(graph, settings)

    def decode(self, log_probs: np.ndarray) -> Hypothesis:
        import torch

        s, array = self.settings, np.asarray(log_probs)
        sound = array.ndim == 2 and array.dtype.kind == "f" and array.shape[1] >= self.graph.num_columns
        found = []
        if sound and len(array) and (array < np.inf).all():
            dense = dense_vector(torch.tensor(array[None], device=self.device).float(), np.array([len(array)]))
            limits = min(s.beam, 1e3), min(max(s.lattice_beam, 0.1), 1e3), s.min_active, s.max_active
            lattice = self.k2.intersect_dense_pruned(self.fsa, dense, *limits)
            found = from_k2(lattice if s.lattices else self.k2.shortest_path(lattice, use_double_scores=True))
        # Without a path from k2, `Search` on the whole graph says what is wrong with the emissions.
        graph = self._as_graph(found[0]) if found and found[0].num_states else self.graph
        self._reader = Search(graph, s if graph is self.graph else replace(s, beam=1e6, min_active=0))
        return self._reader.decode(array)

    def lattice(self) -> "Lattice":
        return self._reader.lattice()

    def _as_graph(self, found: Fst) -> Graph:
        fst = concat(found, linear_fst([]))  # final costs become arcs, which can have an output label
        fst = keep_states(fst, np.arange(1, fst.num_states), return_map=False)  # no epsilon may precede a blank
        arcs, attrs = fst.arcs.copy(), fst.attrs
        arcs["ilabel"], arcs["olabel"], arcs["cost"] = attrs["transition"], 1 + np.arange(len(arcs)), attrs["lm"]
        arcs["cost"][attrs["lm"] > _UNFINISHED / 2] = np.inf
        outputs = output_rows(np.append(0, attrs["word"]), np.append(0, attrs["extra"]))
        return replace(self.graph, view=array_view(Fst(fst.offsets, arcs, fst.final)), outputs=outputs, hlg=None)
