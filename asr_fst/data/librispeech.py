"""Fetches and reads LibriSpeech (Panayotov, Chen, Povey and Khudanpur, 2015; OpenSLR 12 and 31)."""

import logging
from pathlib import Path

from asr_fst.data.builder import Builder
from asr_fst.data.corpus import locate
from asr_fst.data.datadir import DataDir
from asr_fst.data.download import fetch, unpack_download
from asr_fst.errors import InputError
from asr_fst.jobs.atomic import scratch_for
from asr_fst.textio import read_transcripts

log = logging.getLogger(__name__)

OPENSLR = "https://www.openslr.org/resources"
ARCHIVES = {
    "dev-clean": "12/dev-clean.tar.gz#md5=42e2234ba48799c1f50f24a7926300a1",
    "dev-other": "12/dev-other.tar.gz#md5=c8d0bcc9cca99d4f8b62fcc847357931",
    "test-clean": "12/test-clean.tar.gz#md5=32fa31d27d2e1cad72775fee3f4849a9",
    "test-other": "12/test-other.tar.gz#md5=fb5a50374b501bb3bac4815ee91d3135",
    "train-clean-100": "12/train-clean-100.tar.gz#md5=2a93770f6d5c6c964bc36631d331a522",
    "train-clean-360": "12/train-clean-360.tar.gz#md5=c0e676e450a7ff2f54aeade5171606fa",
    "train-other-500": "12/train-other-500.tar.gz#md5=d1a0fd59409feb2c614ce4d30c387708",
    "dev-clean-2": "31/dev-clean-2.tar.gz#md5=6d7ab67ac6a1d2c993d050e16d61080d",
    "train-clean-5": "31/train-clean-5.tar.gz#md5=5df7d4e78065366204ca6845bb08f490",
}


def download_parts(folder: Path, *names: str) -> Path:
    """Fetches the named parts into folder/LibriSpeech, and returns that. A finished part is marked as lhotse does."""
    root = folder / "LibriSpeech"
    for name in names:
        if (root / name / ".completed").exists():
            continue
        if (root / name).exists():
            advice = f"delete it or, if it is whole, run `touch {root / name / '.completed'}`"
            raise InputError(f"this may be only partly unpacked; {advice}", root / name)
        archive = fetch(f"{OPENSLR}/{ARCHIVES[name]}", folder)
        with scratch_for(folder) as scratch:
            unpack_download(archive, scratch / name)
            new = scratch / name / root.name
            (new / name / ".completed").touch()
            root.mkdir(exist_ok=True)
            for path in new.iterdir():  # the part, and the licence and lists that come with each
                if not (root / path.name).exists():
                    path.rename(root / path.name)
    return root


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
