"""Mini LibriSpeech: trains on train-clean-5, and tests on dev-clean or on its subset dev-clean-2."""

from pathlib import Path

from lhotse.recipes.librispeech import download_librispeech

from asr_fst.data.datadir import DataDir
from asr_fst.data.librispeech import read_part


def download(folder: Path) -> Path:
    return download_librispeech(folder, "mini_librispeech")


def prepare(corpus: Path, local: Path) -> dict[str, DataDir]:
    return {"train": read_part(corpus, "train-clean-5"), "test": read_part(corpus, "dev-clean", fallback="dev-clean-2")}
