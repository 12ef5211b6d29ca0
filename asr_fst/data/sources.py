"""Reads one set of utterances, in whichever form the user has it."""

import logging
import os
from pathlib import Path

from lhotse import Recording
from lhotse.utils import fastcopy

from asr_fst.data.builder import STRICT, Builder, Leniency, as_id, find_audio
from asr_fst.data.datadir import DataDir, parse_supervision, read_manifest
from asr_fst.data.kaldi_dir import read_kaldi_dir, read_table
from asr_fst.data.table import read_table_file
from asr_fst.errors import InputError
from asr_fst.io.audio_files import AUDIO_SUFFIXES, audio_files
from asr_fst.lang.reserved import some
from asr_fst.textio import read_text

log = logging.getLogger(__name__)


def manifests_in(folder: Path) -> list[Path]:
    """The lhotse supervision manifests of a folder."""
    return sorted(folder.glob("*supervisions*.jsonl*"))


def tables_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in (".csv", ".tsv"))


def _read_recordings(path: Path, builder: Builder) -> None:
    for line, recording in read_manifest(path, Recording.from_dict):
        if any(source.type != "file" for source in recording.sources):
            builder.allow_command(recording.id, path, line)
        with builder.at(path, line):
            for source in recording.sources:
                if source.type == "file":
                    source.source = os.path.realpath(find_audio(source.source, [Path(), *path.resolve().parents]))
            builder.add_recording(recording)


def _read_manifests(path: Path, builder: Builder) -> None:
    """Reads supervisions and the recordings beside them. In a data dir, `text` has the last word."""
    _read_recordings(path.with_name(path.name.replace("supervisions", "recordings")), builder)
    edited = path.with_name("text")
    texts = read_table(edited) if path.name.startswith("supervisions.") and edited.exists() else None
    supervisions = read_manifest(path, parse_supervision)
    for line, s in supervisions:
        with builder.at(path, line):
            text = s.text if texts is None else texts.get(s.id, (0, None))[1]
            if text is None:
                raise InputError(f"{s.id} has no transcript")
            if s.recording_id not in builder.recordings:
                raise InputError(f"{s.id} lies in {s.recording_id}, which is not among the recordings")
            builder.add_supervision(fastcopy(s, id=as_id(s.id), text=text))
    known = {s.id for _, s in supervisions}
    for name, (line, _) in (texts or {}).items():
        with builder.at(edited, line):
            if name not in known:
                raise InputError(f"{name} is not in {path.name}")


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
            text = read_text(transcript)
            with builder.at(folder):
                builder.add_file(name, path)
                builder.add_utterance(name, text, "-".join(parts[:-1]))
    if not builder.supervisions:
        raise InputError("found no wav.scp, lhotse manifests, CSV or TSV file, or audio with text files beside", folder)
    if untranscribed := sorted(set(untranscribed) - builder.supervisions.keys()):
        log.warning("there is no .txt or .lab file beside %s; left out", some(untranscribed))


def read_source(source: Path, leniency: Leniency = STRICT) -> DataDir:
    """Reads a Kaldi data dir, lhotse manifests, a CSV or TSV file, or a folder of audio and text files."""
    builder = Builder(leniency)
    files = [source] if source.is_file() else manifests_in(source) or tables_in(source)
    if (source / "wav.scp").exists():
        read_kaldi_dir(source, builder)
    elif len(files) > 1:
        raise InputError(f"name the one file to read, of {some([path.name for path in files])}", source)
    elif not files:
        _read_audio_folder(source, builder)
    elif ".jsonl" in files[0].suffixes:
        _read_manifests(files[0].with_name(files[0].name.replace("recordings", "supervisions")), builder)
    else:
        read_table_file(files[0], builder)
    return builder.finish(source)
