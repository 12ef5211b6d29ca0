"""The best path through a token graph, unit by unit. The search finds it, as if each unit were a word."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from asr_fst.fst.core import Fst
from asr_fst.fst.symbols import SymbolTable
from asr_fst.graph.expand import expand_topology
from asr_fst.graph.graph import Graph
from asr_fst.graph.views import array_view
from asr_fst.hmm.hmms import Hmms
from asr_fst.hmm.labels import BEGINS, ENDS, LABELS_PER_UNIT, output_rows
from asr_fst.search.search import Search
from asr_fst.search.settings import SearchSettings

EXACT = SearchSettings(beam=np.inf, max_active=2**31 - 1)


class UnitPath(NamedTuple):
    """A unit has the frames from `start` up to `end`, and then any blanks. `cost` is theirs, without the graph's."""

    arcs: np.ndarray  # of the token graph
    start: np.ndarray
    end: np.ndarray
    cost: np.ndarray
    total: float  # the whole path's cost
    complete: bool  # whether it ends in a final state


def best_units(tokens: Fst, hmms: Hmms, log_probs: np.ndarray, settings: SearchSettings = EXACT) -> UnitPath:
    arcs, reads, count = tokens.arcs.copy(), tokens.ilabel > 0, tokens.num_arcs + 1
    arcs["ilabel"][reads] |= BEGINS | ENDS
    arcs["olabel"] = np.arange(1, count) * reads
    view = array_view(expand_topology(replace(tokens, arcs=arcs), hmms))
    search = Search(Graph(view, hmms.transitions, output_rows(np.arange(count)), SymbolTable([""] * count)), settings)
    best, found = search.decode(log_probs), search.best_arcs()[1:]
    taken, entries = tokens.arcs[found["word"] - 1], len(hmms.entry_arcs)
    ways = hmms.transitions[1 + taken["ilabel"][:, None] * entries + np.arange(entries)]
    first = (ways["cost"] - log_probs[found["start"][:, None], ways["column"]]).min(1)
    cost = found["cost"] - settings.lm_weight * found["lm"] - np.diff(first, append=0)
    return UnitPath(taken, found["start"], found["end"], cost, best.cost, best.complete)


def units_of(arcs: np.ndarray) -> np.ndarray:
    return arcs["ilabel"] // LABELS_PER_UNIT
