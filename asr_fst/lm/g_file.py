"""G.fst, and the small file beside it that says which word table its labels belong to."""

import hashlib
import json
import re
from pathlib import Path

from asr_fst.errors import InputError
from asr_fst.fst.core import Fst
from asr_fst.fst.openfst import MAGIC, write_openfst
from asr_fst.fst.symbols import SymbolTable
from asr_fst.jobs.atomic import atomic_file
from asr_fst.jobs.outputs import Kind, whole_file
from asr_fst.jobs.receipts import file_digest

VERSION = 1
G_FILE = Kind("an OpenFst file", re.escape(MAGIC))


def words_digest(words: SymbolTable, size: int | None = None) -> str:
    return hashlib.sha256("\n".join(words.symbols[:size]).encode()).hexdigest()


def write_g(fst: Fst, words: SymbolTable, path: str | Path) -> None:
    with whole_file(path, G_FILE) as partial:
        write_openfst(fst, partial)
    label = {"version": VERSION, "fst": file_digest(path), "size": len(words), "words": words_digest(words)}
    with atomic_file(f"{path}.json") as partial:
        partial.write_text(json.dumps(label) + "\n")


def check_words(path: str | Path, words: SymbolTable) -> None:
    """Refuses a G that is known to have been made for other words. Words added to the table since do no harm."""
    try:
        label = json.loads(Path(f"{path}.json").read_bytes())
        foreign = label["words"] != words_digest(words, label["size"]) and label["fst"] == file_digest(path)
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return
    if foreign:
        raise InputError("this G was made for another words.txt; run arpa-to-fst again with this lang dir", path)
