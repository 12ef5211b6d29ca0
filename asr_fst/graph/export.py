"""A decoding graph for other tools' decoders: Kaldi's, sherpa-onnx and k2."""

import json
from collections.abc import Collection
from pathlib import Path

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import Fst
from asr_fst.fst.epsilon import remove_epsilon
from asr_fst.fst.k2_files import write_k2
from asr_fst.fst.openfst import write_openfst
from asr_fst.fst.order import sorted_arcs
from asr_fst.graph.graph import Graph
from asr_fst.hmm.labels import weighted_tables
from asr_fst.jobs.outputs import whole_dir

MARKER = "export.json"


def stored_hlg(graph: Graph) -> Fst:
    if graph.hlg is None:
        raise InputError("this needs a whole HLG, as in a graph dir; a packed blob or a graph with hotwords is not one")
    return graph.hlg


def column_graph(graph: Graph, lm_weight: float = 1, word_penalty: float = 0, transition_weight: float = 1) -> Fst:
    """HLG with the same states and arcs, from columns + 1 to words, and with every cost on its arcs.

    A piece of a spelled word has the label of minus its token, which no other tool can read.
    """
    transitions, outputs = weighted_tables(graph.transitions, graph.outputs, transition_weight, word_penalty)
    hlg, labels = stored_hlg(graph), transitions["column"] + 1
    labels[0] = 0
    arcs, final = hlg.arcs.copy(), hlg.final.copy()
    for costs in (arcs["cost"], final):
        np.multiply(costs, lm_weight, out=costs, where=costs < np.inf)
    arcs["cost"] += transitions["cost"][hlg.ilabel] + outputs["cost"][hlg.olabel]
    arcs["ilabel"], arcs["olabel"] = labels[hlg.ilabel], outputs["word"][hlg.olabel]
    return Fst(hlg.offsets, arcs, final)


def export_graph(
    graph: Graph,
    out: str | Path,
    formats: Collection[str] = ("fst", "pt"),
    lm_weight: float = 1,
    word_penalty: float = 0,
    transition_weight: float = 1,
) -> None:
    """Writes HLG.fst (input label = column + 1), HLG.pt (label = column, no epsilons) and the symbol tables."""
    if graph.unknown_cost is not None:
        raise InputError("other decoders cannot spell unknown words; compile the graph without --open-vocabulary")
    fst = column_graph(graph, lm_weight, word_penalty, transition_weight)
    with whole_dir(out, MARKER) as folder:
        weights = {"lm_weight": lm_weight, "word_penalty": word_penalty, "transition_weight": transition_weight}
        (folder / MARKER).write_text(json.dumps({"version": 1, "columns": graph.num_columns} | weights) + "\n")
        graph.words.write(folder / "words.txt")
        if graph.tokens:
            graph.tokens.write(folder / "tokens.txt")
        if "fst" in formats:
            write_openfst(fst, folder / "HLG.fst")
        if "pt" in formats:
            fst = remove_epsilon(fst)
            for field in ("dst", "ilabel"):  # k2 calls arcs sorted only if equal labels are in order of state
                fst = Fst(fst.offsets, sorted_arcs(fst, field)[0], fst.final)
            write_k2(fst, folder / "HLG.pt", label_offset=1, ragged=not fst.ilabel.all())
