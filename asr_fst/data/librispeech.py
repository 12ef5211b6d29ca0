"""Reads LibriSpeech (Panayotov, Chen, Povey and Khudanpur, 2015; OpenSLR 12 and 31), which several recipes use."""

import logging
from pathlib import Path

from asr_fst.data.builder import Builder
from asr_fst.data.corpus import locate
from asr_fst.data.datadir import DataDir
from asr_fst.errors import InputError
from asr_fst.textio import read_transcripts

log = logging.getLogger(__name__)


def read_part(corpus: Path, *names: str, fallback: str | None = None) -> DataDir:
    """Those of the named parts, such as dev-clean, that `corpus` has; with none of them, the part `fallback`."""
    root = locate(corpus, "[dt]*-[co][lt]*/[0-9]*")
    present = [name for name in names if (root / name).is_dir()]
    if not present and fallback and (root / fallback).is_dir():
        present = [fallback]
    if not present:
        raise InputError(f"this copy of LibriSpeech has no {' or '.join(names)}", root)
    if missing := [name for name in names if name not in present]:
        log.warning("%s has no %s; using %s", root, ", ".join(missing), ", ".join(present))
    builder = Builder()
    for transcripts in (path for name in present for path in sorted((root / name).glob("*/*/*.trans.txt"))):
        for utterance, words in read_transcripts(transcripts).items():
            builder.add_file(utterance, transcripts.with_name(f"{utterance}.flac"))
            builder.add_utterance(utterance, " ".join(words), speaker=utterance.split("-")[0])
    return builder.finish(root)
