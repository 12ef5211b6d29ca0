"""Minimisation, by OpenFst."""

import tempfile
from dataclasses import replace
from pathlib import Path

import kaldifst
import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.arc_map import batched
from asr_fst.fst.core import Fst
from asr_fst.fst.distance import to_end
from asr_fst.fst.openfst import read_openfst, write_openfst
from asr_fst.fst.order import arc_sort, select, useful_states

_DELTA = 2.0**-14  # costs are rounded to multiples of this


def _pushed(fst: Fst) -> Fst:
    """Moves costs towards the start, so that states with the same future have the same arcs."""
    ahead, arcs = to_end(fst, log=False).cost, fst.arcs.copy()
    ahead[ahead == np.inf] = 0
    # The best path's own cost has to go somewhere: on the first arcs, unless a path can take them twice.
    total = ahead[0] if (fst.dst == 0).any() else 0
    ahead[0] = total
    arcs["cost"] = fst.cost + ahead[fst.dst] - ahead[fst.src]
    return Fst(fst.offsets, arcs, fst.final - ahead + total)


@batched
def minimize(fst: Fst, push: bool = True) -> Fst:
    """Merges the states that have the same future. Needs a deterministic graph; labels stay on their arcs.

    `push` first moves costs towards the start, which merges more and needs a graph with no cycle of negative
    cost. There is no arc map: attributes and gradients end here.
    """
    graph = arc_sort(select(fst, useful_states(fst))[0])
    if ((np.diff(graph.ilabel) == 0) & (np.diff(graph.src) == 0)).any():
        raise InputError("minimize needs a deterministic graph; determinize it first")
    if graph.num_states:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "graph.fst"
            write_openfst(_pushed(graph) if push else graph, path)
            theirs = kaldifst.StdVectorFst.read(str(path))
            kaldifst.minimize_encoded(theirs, _DELTA)
            theirs.write(str(path))
            graph = arc_sort(read_openfst(path))
    return replace(graph, isymbols=fst.isymbols, osymbols=fst.osymbols)
