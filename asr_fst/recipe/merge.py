"""Joins the outputs of a job's shards."""

import shutil
import zipfile
from pathlib import Path

from asr_fst.jobs.atomic import link_or_copy
from asr_fst.jobs.outputs import whole_dir, whole_file
from asr_fst.jobs.receipts import files_below


def merge_archives(parts: list[Path], out: Path) -> None:
    """One .npz file with the arrays of all parts."""
    from asr_fst.search.emissions import EMISSIONS

    with whole_file(out, EMISSIONS) as partial, zipfile.ZipFile(partial, "w") as merged:
        for part in parts:
            with zipfile.ZipFile(part) as archive:
                merged.comment = archive.comment or merged.comment
                for member in archive.infolist():
                    merged.writestr(member, archive.read(member))


def merge_folders(parts: list[Path], out: Path) -> None:
    """A folder that holds each part as a subfolder. The parts stay, in case this is cut short."""
    with whole_dir(out, "*") as new:
        for index, part in enumerate(parts, 1):
            shutil.copytree(part, new / f"{index:04d}", copy_function=link_or_copy)


def merge_texts(parts: list[Path], out: Path) -> None:
    """One folder, in which files of the same name are joined end to end."""
    with whole_dir(out, "*") as new:
        for part in parts:
            for path in [part / name for name in files_below(part) if not name.startswith(".")]:
                target = new / path.relative_to(part)
                target.parent.mkdir(parents=True, exist_ok=True)
                with path.open("rb") as source, target.open("ab") as joined:
                    shutil.copyfileobj(source, joined)


MERGERS = {"archives": merge_archives, "folders": merge_folders, "texts": merge_texts}
