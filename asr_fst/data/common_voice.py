"""Reads one language of Common Voice: clips/, with validated.tsv, train.tsv, dev.tsv and test.tsv."""

import logging
import unicodedata
from pathlib import Path

from asr_fst.data.builder import Builder, Leniency
from asr_fst.data.datadir import DataDir
from asr_fst.data.rows import Row, add_rows
from asr_fst.data.skipped import Cause
from asr_fst.data.sources import sets_named
from asr_fst.data.table import table_rows
from asr_fst.errors import InputError
from asr_fst.lang.reserved import some

log = logging.getLogger(__name__)


def find_common_voice(corpus: Path) -> Path | None:
    """The language's folder. An archive holds it as cv-corpus-VERSION/LANGUAGE."""
    has_own_lists = (corpus / "wav.scp").exists() or any("train" in sets_named(path) for path in corpus.glob("*"))
    for above in ("",) if has_own_lists else ("", "*/", "cv-corpus*/*/"):
        found = sorted(path.parent for path in corpus.glob(f"{above}validated.tsv") if path.with_name("clips").is_dir())
        if len(found) > 1:
            names = [str(path.relative_to(corpus)) for path in found]
            raise InputError(f"name the folder of one language of Common Voice, of {some(names)}", corpus)
        if found:
            return found[0]
    return None


def _sentence(row: Row) -> str:
    """Only its letters and digits, since some sentences are there twice with other punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", row.cells["text"]).casefold()))


def _more_training(validated: list[Row], sets: dict[str, list[Row]]) -> list[Row]:
    """The sets have one clip of each sentence, which is few of a small language's. These are the others that can
    be trained on without hearing a voice, or reading a sentence, of dev or test."""
    held_out = sets["dev"] + sets["test"]
    if len(validated) - len(held_out) <= 2 * len(sets["train"]):
        return []
    clips = {row.cells["audio"] for rows in sets.values() for row in rows}
    speakers, sentences = {row.cells.get("speaker") for row in held_out} - {None}, set(map(_sentence, held_out))
    unused = (row for row in validated if row.cells["audio"] not in clips)
    return [row for row in unused if row.cells.get("speaker") not in speakers and _sentence(row) not in sentences]


def _read_set(parts: dict[Path, list[Row]], leniency: Leniency) -> DataDir:
    builder = Builder(leniency)
    for path, rows in parts.items():
        add_rows((row for row in rows if row.cells["text"] or row.fault), path, builder)
        for line, cells, _ in (row for row in rows if not row.cells["text"] and not row.fault):
            builder.leave_out(cells["audio"], Cause.NO_TRANSCRIPT, f"{path}, line {line}: the sentence is empty")
    return builder.finish(next(iter(parts)))


def read_common_voice(folder: Path, leniency: Leniency) -> dict[str, DataDir]:
    """The sets that have any clips. If the split leaves nothing to train on, all validated clips are one set."""
    paths = {name: folder / f"{name}.tsv" for name in ("train", "dev", "test", "validated")}
    rows = {name: list(table_rows(path)) if path.exists() else [] for name, path in paths.items()}
    validated = rows.pop("validated")
    more = _more_training(validated, rows)
    if not rows["train"] and not (more and (rows["dev"] or rows["test"])):
        log.warning("%s has no training set, so validated.tsv is split anew; the sets may share sentences", folder)
        return {"train": _read_set({paths["validated"]: validated}, leniency)}
    parts = {name: {paths[name]: found} for name, found in rows.items() if found or name == "train"}
    if more:
        message = "train.tsv has only %s of %s validated clips, so training also takes %s whose voices and sentences"
        counts = (f"{len(found):,}" for found in (rows["train"], validated, more))
        log.warning(f"{message} are not in dev or test", *counts)
        parts["train"][paths["validated"]] = more
    return {name: _read_set(files, leniency) for name, files in parts.items()}
