"""Reads one set of utterances, in whichever form the user has it."""

import re
from pathlib import Path

from asr_fst.data.builder import STRICT, Builder, Leniency, as_id
from asr_fst.data.datadir import DataDir
from asr_fst.data.json_lines import first_object, json_rows, names_audio
from asr_fst.data.kaldi_dir import read_kaldi_dir
from asr_fst.data.lhotse_manifests import is_cut, read_cuts, read_supervisions
from asr_fst.data.rows import add_rows
from asr_fst.data.skipped import Cause
from asr_fst.data.stm import read_stm_files
from asr_fst.data.table import is_table, table_rows
from asr_fst.errors import InputError
from asr_fst.io.audio_files import AUDIO_SUFFIXES, audio_files
from asr_fst.lang.reserved import some
from asr_fst.textio import read_text

SET_NAMES = {"train": {"train", "training"}, "dev": {"dev", "valid", "validation", "val"}, "test": {"test", "eval"}}


def sets_named(path: Path) -> set[str]:
    """The sets that a file or folder is named after."""
    return {name for name, words in SET_NAMES.items() if words & set(re.findall("[a-z]+", path.name.lower()))}


def file_type(path: Path) -> str:
    """Such as `csv`, also for TRAIN.CSV.gz."""
    return path.name.lower().removesuffix(".gz").rpartition(".")[2]


def _files(folder: Path, *types: str) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if file_type(path) in types and path.is_file())


def _is_note(path: Path) -> bool:
    return path.with_suffix(".txt").exists() or path.with_suffix(".lab").exists()


def lists_in(folder: Path) -> list[Path]:
    """The files of a folder that list utterances, all of one form. Tables and JSON may be about something else."""
    if supervisions := sorted(folder.glob("*supervisions*.jsonl*")):
        return supervisions
    if any(map(is_table, tables := _files(folder, "csv", "tsv"))):
        return tables
    # Beside talk.wav and talk.txt, talk.json is only a note on them.
    json_files = [path for path in _files(folder, "json", "jsonl") if sets_named(path) or not _is_note(path)]
    if manifests := {path for path in json_files if is_cut(first := first_object(path)) or names_audio(first)}:
        return [path for path in json_files if path in manifests or (sets_named(path) and not first_object(path))]
    return _files(folder, "stm") or _files(folder / "stm", "stm") or tables


def _read_audio_folder(folder: Path, builder: Builder) -> None:
    """Audio files with a .txt or .lab file beside each. A subfolder is a speaker.

    Files with one transcript, such as talk.wav and talk.mp4, are copies, and the best format is taken.
    """
    untranscribed, used = [], set()
    for path in sorted(audio_files(folder), key=lambda path: AUDIO_SUFFIXES.index(path.suffix.lower())):
        beside = [path.with_suffix(".txt"), path.with_suffix(".TXT"), path.with_suffix(".lab"), Path(f"{path}.txt")]
        parts = path.relative_to(folder).with_suffix("").parts
        name = as_id("-".join(parts))
        if not (transcript := next(filter(Path.exists, beside), None)):
            untranscribed.append(name)
        elif transcript not in used:
            used.add(transcript)
            with builder.at(folder, name=name):
                builder.add_file(name, path)
                builder.add_utterance(name, read_text(transcript), "-".join(parts[:-1]))
    if not used:
        message = "found no wav.scp, table, manifest or STM file, and no audio with text files beside"
        others = [path.name for path in _files(folder, "json", "jsonl", "txt")]
        raise InputError(message + f"; if the list is among {some(others)}, name that file" * bool(others), folder)
    for name in sorted(set(untranscribed) - builder.supervisions.keys()):
        builder.leave_out(name, Cause.NO_TRANSCRIPT, f"{folder}: there is no .txt or .lab file beside {name}")


def _read_list(path: Path, builder: Builder) -> None:
    first = first_object(path)
    if is_cut(first):
        read_cuts(path, builder)
    elif ".jsonl" in path.suffixes and re.search("supervisions|recordings", path.name) and not names_audio(first):
        read_supervisions(path.with_name(path.name.replace("recordings", "supervisions")), builder)
    elif first or file_type(path) in ("json", "jsonl"):
        add_rows(json_rows(path), path, builder)
    else:
        add_rows(table_rows(path), path, builder)


def read_source(source: Path, leniency: Leniency = STRICT) -> DataDir:
    """Reads a Kaldi data dir, lhotse's or NeMo's manifests, a table, STM files, or a folder of audio and text files."""
    builder = Builder(leniency)
    if (source / "wav.scp").exists():
        read_kaldi_dir(source, builder)
    elif not (files := [source] if source.is_file() else lists_in(source)):
        _read_audio_folder(source, builder)
    elif file_type(files[0]) == "stm":
        read_stm_files(files, builder)
    elif len(files) > 1:
        raise InputError(f"name the one file to read, of {some([path.name for path in files])}", source)
    else:
        _read_list(files[0], builder)
    return builder.finish(source)
