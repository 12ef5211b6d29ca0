"""Carries a user's edits of a generated table, such as transcripts or a lexicon, over to its next version.

Beside such a file lies a hidden copy of it as it was generated. The edits are what differs from that copy.
"""

import logging
import shutil
from collections.abc import Callable
from pathlib import Path

from asr_fst.textio import read_fields

Table = dict[str, list[list[str]]]  # the fields of each line, by the first of them


def _hidden_copy(path: Path) -> Path:
    return path.with_name(f".{path.name}.generated")


def unedited(path: Path) -> Path:
    """The file as it was generated."""
    return copy if (copy := _hidden_copy(path)).exists() else path


def read_table(path: Path) -> Table:
    table: Table = {}
    for _, fields in read_fields(path):
        table.setdefault(fields[0], []).append(fields)
    return table


def _write_table(table: Table, path: Path) -> None:
    path.write_text("".join(" ".join(line) + "\n" for lines in table.values() for line in lines), encoding="utf-8")


def carry_edits(
    old: Path, new: Path, generated: Callable[[], Table] | None = None, usable: Callable[[list[str]], bool] = bool
) -> bool:
    """Makes the edits of `old` in `new`, which was just generated, and says whether that changed it.

    An entry takes the new value if it has changed at its source too, or if an edited line is not `usable`; that edit is
    in the backup that `whole_dir` keeps. `generated` gives `old` as it was, where that has no hidden copy.
    """
    shutil.copyfile(new, _hidden_copy(new))
    if (copy := _hidden_copy(old)).exists():
        generated = None if not old.exists() or copy.read_bytes() == old.read_bytes() else lambda: read_table(copy)
    if not generated or not old.exists():
        return False
    before, after, fresh = generated(), read_table(old), read_table(new)
    edited = [
        key for key in before | after if before.get(key) != after.get(key) and all(map(usable, after.get(key, [])))
    ]
    kept = [key for key in edited if fresh.get(key) in (before.get(key), after.get(key))]
    applied = [key for key in kept if fresh.get(key) != after.get(key)]
    if kept:
        _write_table(fresh | {key: before.get(key, []) for key in kept}, _hidden_copy(new))
    if applied:
        _write_table(fresh | {key: after.get(key, []) for key in applied}, new)
        logging.getLogger(__name__).info("%s: your edits of %d entries carry over", old, len(applied))
    return bool(applied)
