"""AN4 (Carnegie Mellon University, 1991): spelled names, addresses and numbers, with a lexicon and a flat LM."""

import shutil
from pathlib import Path

from asr_fst import Builder, DataDir, locate, read_fields


def read_set(root: Path, name: str) -> DataDir:
    builder = Builder()
    audio = {path.stem: path for path in (root / "wav").glob("*/*/*")}
    transcripts = root / "etc" / f"an4_{name}.transcription"
    for _, (*words, bracketed) in read_fields(transcripts):
        utterance = bracketed.strip("()")
        builder.add_file(utterance, audio.get(utterance, root / "wav" / utterance))
        text = " ".join(word for word in words if word not in ("<s>", "</s>"))
        builder.add_utterance(utterance, text, speaker=utterance.split("-")[1])
    return builder.finish(transcripts)


def prepare(corpus: Path, local: Path) -> dict[str, DataDir]:
    root = locate(corpus, "etc/an4.dic")
    shutil.copyfile(root / "etc/an4.dic", local / "lexicon.txt")
    shutil.copyfile(root / "etc/an4.lm", local / "flat.arpa")
    return {name: read_set(root, name) for name in ("train", "test")}
