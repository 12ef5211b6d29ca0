"""Another tool's HLG as a decoding graph."""

from pathlib import Path

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import Fst
from asr_fst.fst.k2_files import from_k2_arrays
from asr_fst.fst.openfst import read_openfst
from asr_fst.fst.symbols import SymbolTable
from asr_fst.fst.torch_files import load_tensors
from asr_fst.graph.graph import Graph
from asr_fst.graph.views import array_view
from asr_fst.hmm.labels import column_transitions, output_rows
from asr_fst.lang.reserved import BACKOFF, BOS, EOS

MAX_COLUMNS = 1 << 22
_NAMES = ("HLG.fst", "HLG.pt", "HLG.fst.gz")


def graph_of(fst: Fst, words: SymbolTable, path: str | Path | None = None) -> Graph:
    """A graph from columns + 1 to words, where column 0 is the blank. All its costs count as the LM's."""
    columns = int(fst.ilabel.max(initial=0))
    if not columns or not (fst.final < np.inf).any():
        raise InputError("the graph is empty, or has no final state", path)
    if columns > MAX_COLUMNS:
        raise InputError(f"input label {columns} is past the limit of {MAX_COLUMNS:,} columns", path)
    named, labels = np.array([bool(word) for word in words] + [False]), np.arange(len(words))
    named[0] = True
    if not (known := named[np.minimum(fst.olabel, len(words))]).all():
        raise InputError(f"output label {fst.olabel[known.argmin()]} is not in words.txt; is it this graph's?", path)
    labels[[words.ids.get(mark, 0) for mark in (BACKOFF, BOS, EOS)]] = 0
    return Graph(array_view(fst.validated(path)), column_transitions(columns), output_rows(labels), words, hlg=fst)


def _read(path: Path) -> Fst:
    with path.open("rb") as file:
        if file.read(2) != b"PK" and path.suffix != ".pt":
            return read_openfst(path)
    entries = load_tensors(path)
    if "arcs" in entries and "aux_labels" not in entries:
        raise InputError("the graph has no aux_labels, so it writes no words", path)
    entries = {name: value for name, value in entries.items() if name.startswith(("arcs", "aux_labels"))}
    return from_k2_arrays(entries, 1, path).graph


def load_foreign(path: str | Path) -> Graph:
    """Reads icefall's HLG.pt or HLG.fst, or the folder that holds one. Its words.txt lies beside it."""
    path = Path(path)
    if path.is_dir():
        if not (found := [path / name for name in _NAMES if (path / name).is_file()]):
            raise InputError("there is neither an HLG.fst nor an HLG.pt in it", path)
        path = found[0]
    fst, table = _read(path), path.with_name("words.txt")
    if not (words := fst.osymbols or (SymbolTable.read(table) if table.is_file() else None)):
        raise InputError("the graph holds no word table, so its words.txt must be in the same folder", path)
    return graph_of(fst, words, path)
