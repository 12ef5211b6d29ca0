"""What texts and hotwords do for Hugging Face CTC models with default settings, on their stored emissions."""

import argparse
import random
from collections import Counter
from pathlib import Path

import numpy as np
from harness import made, table
from pretrained import MODELS

from asr_fst import Recognizer
from asr_fst.data.librispeech import read_part
from asr_fst.hub.ctc import CtcVocabulary
from asr_fst.hub.source import Source
from asr_fst.scoring.errors import count_errors
from asr_fst.search.emissions import Emissions
from asr_fst.textio import read_lines, read_transcripts

SIZES = 700, 30_000, 500_000  # words, beside the whole text
_SOUND = np.sin(np.arange(8000) ** 1.5).astype(np.float32)  # anything but steady noise


class Replayed:
    """An `AcousticModel` that gives stored emissions."""

    folder, sample_rate, frame_shift = None, 16000, 0.02

    def __init__(self, name: str, data: Path) -> None:
        self.tokens, self.said = CtcVocabulary(Source.find(name)).tokens, read_transcripts(data / "text")
        path = data.with_name(f"{data.name}-{name.rpartition('/')[2]}.npz")
        self._stored, self._name = Emissions(made(path, "compute-emissions", name, data, path)), ""

    def emissions(self, samples: np.ndarray) -> np.ndarray:
        return np.asarray(self._stored[self._name], np.float32)

    def heard(self, **options: object) -> dict[str, list[str]]:
        recognizer, found = Recognizer(self, confidences=False, **options), {}
        for name in self.said:
            self._name = name
            found[name] = recognizer.transcribe(_SOUND, 16000).text.upper().split()
        return found

    def rate(self, heard: dict[str, list[str]]) -> str:
        return f"{count_errors(self.said, heard).rate:.2f}"


def cut_texts(text: Path, work: Path) -> list[Path]:
    lines = [line for _, line in read_lines(text)]
    random.Random(1).shuffle(lines)
    totals = np.cumsum([len(line.split()) for line in lines])
    for size in SIZES:
        (work / f"text-{size}").write_text("\n".join(lines[: totals.searchsorted(size) + 1]) + "\n")
    return [*(work / f"text-{size}" for size in SIZES), text]


def hotword_cells(model: Replayed, words: set[str], **options: object) -> list[str]:
    """Before and after: the share of these words that is found, those written in error, and all word errors."""
    cells = []
    for heard in (model.heard(**options), model.heard(hotwords=sorted(words), **options)):
        pairs = [[Counter(w for w in side[name] if w in words) for side in (model.said, heard)] for name in heard]
        found, false = sum((a & b).total() for a, b in pairs), sum((b - a).total() for a, b in pairs)
        cells.append((f"{100 * found / sum(a.total() for a, _ in pairs):.0f}", str(false), model.rate(heard)))
    return [" to ".join(pair) for pair in zip(*cells, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, required=True, help="the bench set's lm_text.txt")
    parser.add_argument("--librispeech", type=Path, required=True)
    parser.add_argument("--domains", type=Path, nargs="*", default=[], help="folders with the data dirs train and test")
    parser.add_argument("--work", type=Path, required=True, help="a folder for emissions, kept between runs")
    parser.add_argument("--set", default="test-other", help="the part of LibriSpeech")
    args = parser.parse_args()
    if not (books := args.work / args.set).exists():
        read_part(args.librispeech, args.set).save(books)
    texts, known = cut_texts(args.text, args.work), set(args.text.read_text().split())
    related, own, hot = [], [], []
    for name in MODELS:
        model = Replayed(name, books)
        related.append([name, *(model.rate(model.heard(lm=text)) for text in (None, *texts))])
        rare = {word for words in model.said.values() for word in words} - known
        hot += [[name, lm, len(rare), *hotword_cells(model, rare, lm=lm and args.text)] for lm in (None, "3-gram")]
        for number, domain in enumerate(args.domains):
            data = args.work / f"domain-{number}"
            made(data, "combine-data-dirs", data, domain / "test")
            lines = (" ".join(words) + "\n" for words in read_transcripts(domain / "train/text").values())
            (text := args.work / f"domain-{number}.txt").write_text("".join(lines))
            model = Replayed(name, data)
            own.append([name, domain, *(model.rate(model.heard(lm=lm)) for lm in (None, text))])
    table(f"Word errors in percent, {args.set}", ("Model", "No LM", *(f"{n:,} words" for n in SIZES), "All"), related)
    table("With a corpus's own training text", ("Model", "Corpus", "No LM", "With it"), own)
    table("Hotwords that the text lacks", ("Model", "LM", "Words", "Found %", "False alarms", "Word errors %"), hot)


if __name__ == "__main__":
    main()
