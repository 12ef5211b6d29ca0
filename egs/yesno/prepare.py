"""yesno (OpenSLR 1, recorded for the Kaldi project). A file's name is its transcript: 1 for yes and 0 for no."""

from pathlib import Path

from asr_fst import Builder, DataDir, locate

PATTERN = "[01]_[01]_*.wav"
MISLABELLED = "0_1_0_1_0_0_0_0"  # Its name has eight words, and its waveform only seven.


def read_set(paths: list[Path], root: Path) -> DataDir:
    builder = Builder()
    for path in paths:
        builder.add_file(path.stem, path)
        words = ["YES" if digit == "1" else "NO" for digit in path.stem.split("_")]
        builder.add_utterance(path.stem, " ".join(words), speaker="global")
    return builder.finish(root)


def prepare(corpus: Path, local: Path) -> dict[str, DataDir]:
    """Every other file is for testing, as in lhotse's recipe, except for one whose name is wrong."""
    root = locate(corpus, PATTERN)
    paths = sorted(root.glob(PATTERN))
    (local / "lexicon.txt").write_text("YES Y\nNO N\n")
    test = [path for path in paths[1::2] if path.stem != MISLABELLED]
    return {"train": read_set(paths[::2], root), "test": read_set(test, root)}
