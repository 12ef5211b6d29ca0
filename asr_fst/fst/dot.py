"""Graphviz's language and its `dot` program."""

import shutil
import subprocess

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.symbols import SymbolTable, label_names


def _caption(text: str, cost: float) -> str:
    text = f"{text}/{cost:.4g}" if cost else text
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") + '"'


def dot_source(
    src: np.ndarray, arcs: np.ndarray, finals: np.ndarray, isymbols: SymbolTable | None, osymbols: SymbolTable | None
) -> str:
    lines = ["digraph {", "rankdir=LR", "node [shape=circle]"]
    for state, final in enumerate(finals.tolist()):
        looks = f"shape=doublecircle label={_caption(str(state), final)}" if final < np.inf else ""
        lines.append(f"{state} [{looks}{'' if state else ' style=bold'}]")
    labels = label_names(arcs["ilabel"], isymbols)
    if (arcs["ilabel"] != arcs["olabel"]).any() or isymbols != osymbols:
        labels = [":".join(pair) for pair in zip(labels, label_names(arcs["olabel"], osymbols), strict=True)]
    for source, dst, label, cost in zip(src, arcs["dst"], labels, arcs["cost"].tolist(), strict=True):
        lines.append(f"{source} -> {dst} [label={_caption(label, cost)}]")
    return "\n".join([*lines, "}\n"])


def render(source: str, kind: str) -> bytes:
    if not shutil.which("dot"):
        raise InputError("drawing needs Graphviz's `dot` program (apt install graphviz); a .dot file does not")
    done = subprocess.run(["dot", f"-T{kind}"], input=source.encode(), capture_output=True, check=False)
    if done.returncode:
        raise InputError(f"Graphviz failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
