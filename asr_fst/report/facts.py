"""Named values about a file or folder, and how they are printed."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from asr_fst.fst.core import Fst
from asr_fst.hmm.hmms import Hmms

if TYPE_CHECKING:
    from asr_fst.graph.graph import Graph

Facts = dict[str, Any]  # a value may be more facts


def fact_lines(facts: Facts, indent: str = "") -> Iterator[str]:
    width = max(map(len, facts), default=0)
    for name, value in facts.items():
        if isinstance(value, dict):
            yield f"{indent}{name}"
            yield from fact_lines(value, indent + "  ")
        elif value is not None:
            yield f"{indent}{name:{width}}  {_text(value)}"


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else f"{value:g}" if isinstance(value, float) else str(value)


def size_text(size: int) -> str:
    return f"{size:,} bytes" + (f" ({size / 1e6:,.1f} MB)" if size >= 1e6 else "")


def fst_facts(fst: Fst) -> Facts:
    return {
        "states": fst.num_states,
        "arcs": fst.num_arcs,
        "final states": int(np.isfinite(fst.final).sum()),
        "arcs with input label 0": int((fst.ilabel == 0).sum()),
    }


def hmm_facts(hmms: Hmms) -> Facts:
    topology = hmms.topology
    return {
        "topology": f"{topology.name}: {topology.num_states} state(s) a unit, {'a' if topology.blank else 'no'} blank",
        "units": hmms.num_units - 1,
        "columns": hmms.num_columns,
        "learned transitions": not np.allclose(hmms.costs[1:], Hmms.for_tokens(topology, 2).costs[1]),
    }


def graph_facts(graph: "Graph") -> Facts:
    facts = hmm_facts(graph.hmms) if graph.hmms else {"columns": graph.num_columns}
    vocabulary = "closed" if graph.unknown_cost is None else f"open: an unknown word costs {graph.unknown_cost:g}"
    return facts | {"word symbols": len(graph.words), "vocabulary": vocabulary, "frame shift": graph.frame_shift}
