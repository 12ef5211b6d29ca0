"""Mini LibriSpeech: trains on train-clean-5, and tests on dev-clean or on its subset dev-clean-2."""

from pathlib import Path

from asr_fst import DataDir
from asr_fst.data.librispeech import download_parts, read_part


def download(folder: Path) -> Path:
    return download_parts(folder, "train-clean-5", "dev-clean-2")


def prepare(corpus: Path, local: Path) -> dict[str, DataDir]:
    return {"train": read_part(corpus, "train-clean-5"), "test": read_part(corpus, "dev-clean", fallback="dev-clean-2")}
