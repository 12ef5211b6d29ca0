"""LibriSpeech: dev is dev-clean, test is test-clean, and test_other is test-other. A subset is used as it is."""

from pathlib import Path

from asr_fst import DataDir
from asr_fst.data.librispeech import download_parts, read_part

TRAINING = ("train-clean-100", "train-clean-360", "train-other-500")


def download(folder: Path) -> Path:
    return download_parts(folder, *TRAINING, "dev-clean", "test-clean", "test-other")


def prepare(corpus: Path, local: Path) -> dict[str, DataDir]:
    sets = {
        "train": read_part(corpus, *TRAINING, fallback="train-clean-5"),
        "dev": read_part(corpus, "dev-clean"),
        "test": read_part(corpus, "test-clean", fallback="test-other"),
    }
    if (other := read_part(corpus, "test-other", fallback="test-clean")).speakers != sets["test"].speakers:
        sets["test_other"] = other
    return sets
