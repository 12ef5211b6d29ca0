"""AISHELL-1 (Bu, Du, Na, Wu and Zheng, 2017; OpenSLR 33), or a sample of it: text, lm_text.txt and wav/SPEAKER/."""

from pathlib import Path

from lhotse.recipes.aishell import download_aishell, prepare_aishell
from lhotse.utils import fastcopy

from asr_fst.data.builder import Builder
from asr_fst.data.corpus import locate
from asr_fst.data.datadir import DataDir
from asr_fst.textio import read_lines, read_transcripts

download = download_aishell


def characters(text: str) -> str:
    return " ".join("".join(text.split()))


def read_whole(root: Path) -> tuple[dict[str, DataDir], list[str]]:
    sets = {
        name: DataDir.of(part["recordings"], (fastcopy(s, text=characters(s.text)) for s in part["supervisions"]))
        for name, part in prepare_aishell(root.resolve()).items()
    }
    return sets, [s.text for s in sets["train"].supervisions]


def read_sample(root: Path) -> tuple[dict[str, DataDir], list[str]]:
    builder, texts = Builder(), read_transcripts(root / "text")
    for path in sorted(root.glob("wav/*/*.wav")):
        if path.stem in texts:
            builder.add_file(path.stem, path)
            builder.add_utterance(path.stem, characters("".join(texts[path.stem])), speaker=path.parent.name)
    return {"train": builder.finish(root)}, [characters(line) for _, line in read_lines(root / "lm_text.txt")]


def prepare(corpus: Path, local: Path) -> dict[str, DataDir]:
    if any(corpus.glob("lm_text.txt")) or any(corpus.glob("*/lm_text.txt")):
        sets, sentences = read_sample(locate(corpus, "lm_text.txt"))
    else:
        landmark = "data_aishell/transcript"
        sets, sentences = read_whole(locate(corpus.parent if corpus.name == "data_aishell" else corpus, landmark))
    (local / "lm_text.txt").write_text("".join(f"{sentence}\n" for sentence in sentences), encoding="utf-8")
    return sets
