"""AISHELL-1 (Bu, Du, Na, Wu and Zheng, 2017; OpenSLR 33), or a sample of it: text, lm_text.txt and wav/SPEAKER/."""

import hashlib
from pathlib import Path

from lhotse import SupervisionSegment
from lhotse.recipes.aishell import text_normalize

from asr_fst import Builder, DataDir, audio_files, download_archive, locate, read_lines, read_transcripts
from asr_fst.data.archives import unpack as unpack_archive
from asr_fst.data.builder import Leniency
from asr_fst.data.corpus import SETS

URL = "https://www.openslr.org/resources/33/data_aishell.tgz#md5=2f494334227864a8a8fec932999db9d8"
TRANSCRIPTS = "transcript/aishell_transcript_v0.8.txt"


def download(folder: Path) -> Path:
    by_lhotse = folder / "aishell" / "data_aishell"
    return by_lhotse if (by_lhotse / ".completed").exists() else download_archive(URL, folder)


def is_sample(corpus: Path) -> bool:
    return any(corpus.glob("lm_text.txt")) or any(corpus.glob("*/lm_text.txt"))


def unpack(corpus: Path, folder: Path) -> Path:
    """The archive holds an archive for each speaker. They are unpacked in `folder`, beside links to the corpus."""
    if is_sample(corpus):
        return corpus
    root = locate(corpus, TRANSCRIPTS).resolve()
    unpacked = {path.name for path in root.glob("wav/*/*")}
    packed = [path for path in sorted(root.glob("wav/[!.]*.tar.gz")) if path.name.split(".")[0] not in unpacked]
    if not packed:
        return root
    whole = folder / f"aishell-{hashlib.sha256(bytes(root)).hexdigest()[:12]}"
    (whole / "wav").mkdir(parents=True, exist_ok=True)
    for link, original in (("transcript", "transcript"), ("wav/given", "wav")):
        if not (whole / link).is_symlink():
            (whole / link).symlink_to(root / original)
    for archive in packed:
        if not (speaker := whole / "wav" / archive.name.split(".")[0]).exists():
            unpack_archive(archive, speaker)
    return whole


def characters(text: str) -> str:
    return " ".join("".join(text.split()))


def read_whole(root: Path) -> tuple[dict[str, DataDir], list[str]]:
    """A file is SET/SPEAKER/UTTERANCE.wav. Some have no transcript."""
    texts = read_transcripts(root / TRANSCRIPTS)
    paths = {path.stem: path for path in audio_files(root / "wav") if path.stem in texts}
    sets = {}
    for name in SETS:
        builder = Builder(Leniency(skip_bad=True))
        for utterance, path in paths.items():
            if path.parts[-3] == name:
                with builder.at(root):
                    builder.add_file(utterance, path)
                    seconds, text = builder.recordings[utterance].duration, text_normalize("".join(texts[utterance]))
                    builder.add_supervision(
                        SupervisionSegment(
                            utterance, utterance, 0.0, seconds, 0, characters(text), "Chinese", path.parent.name
                        )
                    )
        sets[name] = builder.finish(root / "wav" / name)
    return sets, [s.text for s in sets["train"].supervisions]


def read_sample(root: Path) -> tuple[dict[str, DataDir], list[str]]:
    builder, texts = Builder(), read_transcripts(root / "text")
    for path in sorted(root.glob("wav/*/*.wav")):
        if path.stem in texts:
            builder.add_file(path.stem, path)
            builder.add_utterance(path.stem, characters("".join(texts[path.stem])), speaker=path.parent.name)
    return {"train": builder.finish(root)}, [characters(line) for _, line in read_lines(root / "lm_text.txt")]


def prepare(corpus: Path, local: Path) -> dict[str, DataDir]:
    sets, sentences = read_sample(locate(corpus, "lm_text.txt")) if is_sample(corpus) else read_whole(corpus)
    (local / "lm_text.txt").write_text("".join(f"{sentence}\n" for sentence in sentences), encoding="utf-8")
    return sets
