"""Opens graph files that need not be decoding graphs, and may have no word table."""

import zipfile
from pathlib import Path

from asr_fst.errors import InputError
from asr_fst.fst.core import Fst
from asr_fst.fst.k2_files import read_k2
from asr_fst.fst.openfst import read_openfst
from asr_fst.fst.symbols import MAX_SYMBOLS, SymbolTable
from asr_fst.graph.foreign import graph_of
from asr_fst.graph.graph import Graph
from asr_fst.lang.reserved import EPS


def is_k2_file(path: Path) -> bool:
    return path.suffix == ".pt" or zipfile.is_zipfile(path)


def is_lang_dir(path: Path) -> bool:
    """icefall keeps HLG in its lang dir, which then counts as a graph."""
    return (path / "lexicon.txt").is_file() and not any(path.glob("HLG.*"))


def read_graph_file(path: Path, k2_label_offset: int = 0) -> Fst:
    return read_k2(path, k2_label_offset) if is_k2_file(path) else read_openfst(path)


def numbered_graph(path: Path) -> Graph:
    """An OpenFst or k2 file alone. Unless it holds a word table, each word is the number of its label."""
    fst = read_graph_file(path, 1)
    if (highest := int(fst.olabel.max(initial=0))) >= MAX_SYMBOLS:
        raise InputError(f"output label {highest} is past the limit of {MAX_SYMBOLS:,} symbols", path)
    return graph_of(fst, fst.osymbols or SymbolTable([EPS, *map(str, range(1, highest + 1))]), path)
