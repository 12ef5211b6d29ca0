"""Pictures of graphs, by Graphviz."""

import shutil
import subprocess
from pathlib import Path

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import Fst
from asr_fst.fst.text import label_names
from asr_fst.jobs.atomic import atomic_file

MOST_DRAWN = 2000  # states and arcs; Graphviz takes minutes over more
MOST_IN_NOTEBOOK = 300


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") + '"'


def _with_cost(text: str, cost: float) -> str:
    return _quoted(f"{text}/{cost:.4g}" if cost else text)


def to_dot(fst: Fst) -> str:
    """The graph in Graphviz's language. An arc shows `input:output/cost`, and a final state is a double circle."""
    lines = ["digraph {", "rankdir=LR", "node [shape=circle]"]
    for state, final in enumerate(fst.final.tolist()):
        looks = f"shape=doublecircle label={_with_cost(str(state), final)}" if final < np.inf else ""
        lines.append(f"{state} [{looks}{'' if state else ' style=bold'}]")
    labels = label_names(fst.ilabel, fst.isymbols)
    if not fst.is_acceptor or fst.isymbols != fst.osymbols:
        labels = [":".join(pair) for pair in zip(labels, label_names(fst.olabel, fst.osymbols), strict=True)]
    for src, dst, label, cost in zip(fst.src, fst.dst, labels, fst.cost.tolist(), strict=True):
        lines.append(f"{src} -> {dst} [label={_with_cost(label, cost)}]")
    return "\n".join([*lines, "}\n"])


def _render(fst: Fst, kind: str) -> bytes:
    if fst.num_states + fst.num_arcs > MOST_DRAWN:
        raise InputError(f"{fst} is past the limit of {MOST_DRAWN:,} states and arcs in a picture; prune it first")
    if not shutil.which("dot"):
        raise InputError("drawing needs Graphviz's `dot` program (apt install graphviz); a .dot file does not")
    done = subprocess.run(["dot", f"-T{kind}"], input=to_dot(fst).encode(), capture_output=True, check=False)
    if done.returncode:
        raise InputError(f"Graphviz failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def draw(fst: Fst, path: str | Path) -> None:
    """Writes a picture, of the kind that the name ends in: .svg, .png, .pdf or .dot."""
    kind = Path(path).suffix.lower()[1:]
    if kind not in ("svg", "png", "pdf", "dot"):
        raise InputError("a picture's name must end in .svg, .png, .pdf or .dot", path)
    with atomic_file(path) as partial:
        partial.write_bytes(to_dot(fst).encode() if kind == "dot" else _render(fst, kind))


def notebook_picture(fst: Fst) -> str | None:
    """SVG for a small graph, where Graphviz is installed."""
    if fst.num_states + fst.num_arcs > MOST_IN_NOTEBOOK or not shutil.which("dot"):
        return None
    return _render(fst, "svg").decode()
