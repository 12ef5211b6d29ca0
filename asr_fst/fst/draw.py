"""Pictures of graphs, by Graphviz."""

from pathlib import Path

from asr_fst.errors import InputError
from asr_fst.fst.core import Fst
from asr_fst.fst.dot import dot_source, render
from asr_fst.jobs.atomic import atomic_file

MOST_DRAWN = 2000  # states and arcs; Graphviz takes minutes over more


def to_dot(fst: Fst) -> str:
    """The graph in Graphviz's language. An arc shows `input:output/cost`, and a final state is a double circle."""
    return dot_source(fst.src, fst.arcs, fst.final, fst.isymbols, fst.osymbols)


def draw(fst: Fst, path: str | Path) -> None:
    """Writes a picture, of the kind that the name ends in: .svg, .png, .pdf or .dot."""
    kind = Path(path).suffix.lower()[1:]
    if kind not in ("svg", "png", "pdf", "dot"):
        raise InputError("a picture's name must end in .svg, .png, .pdf or .dot", path)
    if kind != "dot" and fst.num_states + fst.num_arcs > MOST_DRAWN:
        raise InputError(f"{fst} is past the limit of {MOST_DRAWN:,} states and arcs in a picture; prune it first")
    with atomic_file(path) as partial:
        partial.write_bytes(to_dot(fst).encode() if kind == "dot" else render(to_dot(fst), kind))
