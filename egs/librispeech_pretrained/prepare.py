"""LibriSpeech without its training parts: dev is dev-clean, and test is test-other."""

from pathlib import Path

from asr_fst import DataDir
from asr_fst.data.librispeech import download_parts, read_part

PARTS = {"dev": "dev-clean", "test": "test-other"}


def download(folder: Path) -> Path:
    return download_parts(folder, *PARTS.values())


def prepare(corpus: Path, local: Path) -> dict[str, DataDir]:
    return {name: read_part(corpus, part) for name, part in PARTS.items()}
