"""A streaming export on its recipe's test set: word errors in Python and C, delays, confidences, and long streams."""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

import numpy as np
from harness import HERE, table

from asr_fst import Recognizer
from asr_fst.features.extraction import read_utterances
from asr_fst.io.audio import to_mono
from asr_fst.lang.normalize import read_references
from asr_fst.recognize.confidence import calibration_error
from asr_fst.scoring.calibration import are_right
from asr_fst.scoring.errors import align, count_errors

sys.path.append(str(HERE.parent / "embedded"))
import emulate

RATE, BLOCK = 16000, 320


def read_set(work: Path, name: str) -> tuple[dict[str, np.ndarray], dict[str, list[str]]]:
    data = work / "data" / name
    audio = {segment.id: to_mono(samples, rate, RATE) for segment, samples, rate in read_utterances(data)}
    return audio, read_references(data / "text", work / "data/lang")


def delays(recognizer: Recognizer, samples: np.ndarray, ends: list[tuple[str, float]]) -> list[float]:
    """For each right word, the seconds from its true end until the text first reaches it and has it right."""
    samples, stream, final, shown = (
        np.r_[samples, np.resize(samples[: RATE // 20], RATE // 2)],
        recognizer.stream(),
        [],
        [],
    )
    for at in range(BLOCK, len(samples), BLOCK):
        final += [word.word for heard in stream.accept(samples[at - BLOCK : at]) for word in heard.words]
        shown.append((at / RATE, final + stream.partial().text.split()))
    found, said, heard = [], 0, 0
    for own, other in align([word for word, _ in ends], shown[-1][1]):
        if own == other:
            found.append(next(time for time, words in shown if words[heard : heard + 1] == [own]) - ends[said][1])
        said, heard = said + bool(own), heard + bool(other)
    return found


def word_ends(ctm: Path) -> dict[str, list[tuple[str, float]]]:
    ends: dict[str, list[tuple[str, float]]] = {}
    for name, _, start, duration, word, *_ in map(str.split, ctm.read_text().splitlines()):
        ends.setdefault(name, []).append((word, float(start) + float(duration)))
    return ends


def long_stream(export: Path, clips: list[np.ndarray], hours: int) -> list[list[object]]:
    """Feeds the clips again and again, to Python and to the C program."""
    subprocess.run(["make", "-s", "-C", export], check=True)
    program = subprocess.Popen([export / "recognize"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    stream, heard, coming, rows = Recognizer(export).stream(), 0, cycle(clips), []
    for mark in (0, 1, hours):
        while heard < mark * 3600 * RATE:
            stream.accept(clip := next(coming))
            program.stdin.write((clip * 32767).astype("<i2").tobytes())
            heard += len(clip)
        spent = []
        for block in np.array_split(np.concatenate(clips[:10]), 300):
            stream.accept(block)
            program.stdin.write((block * 32767).astype("<i2").tobytes())
            start = time.perf_counter()
            stream.partial()
            spent.append(time.perf_counter() - start)
        python = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        rows.append([mark, 1000 * float(np.median(spent)), python, peak_megabytes(program.pid)])
    program.communicate()
    return rows


def peak_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a work dir in which a recipe has finished with --streaming true")
    parser.add_argument("--set", default="test")
    parser.add_argument("--targets", nargs="*", default=["host"], choices=list(emulate.TARGETS))
    parser.add_argument("--ends", type=Path, help="a CTM of the set's true words, from a model that does not stream")
    parser.add_argument("--hours", type=int, default=0, help="the length of a long stream")
    args = parser.parse_args()
    (audio, said), export = read_set(args.work, args.set), (args.work / "exp/export").resolve()
    recognizer, seconds = Recognizer(export), sum(map(len, audio.values())) / RATE
    if args.hours:
        header = "After hours", "A partial result, ms", "Python's peak MB", "C's peak MB"
        table("One stream", header, long_stream(export, list(audio.values()), args.hours))

    heard = {name: recognizer.transcribe(samples, RATE) for name, samples in audio.items()}
    words = {name: transcript.text.split() for name, transcript in heard.items()}
    rows: list[list[object]] = [["Python", f"{count_errors(said, words).rate:.2f}", ""]]
    for target in args.targets:
        with tempfile.TemporaryDirectory() as folder:
            lines, instructions = emulate.recognize(target, export, list(audio.values()), Path(folder))
        rate = count_errors(said, {name: " ".join(own).split() for name, own in zip(audio, lines, strict=True)}).rate
        rows.append([f"C, {target}", f"{rate:.2f}", round(instructions / seconds / 1e6) or ""])
    table(f"{args.work.name}, {args.set}", ("Runtime", "Word errors %", "Million instructions a second"), rows)

    right = np.array([flag for name in audio for flag in are_right(said[name], words[name])])
    chances = np.array([word.confidence for transcript in heard.values() for word in transcript.words])
    row = [calibration_error(chances, right), float(chances[right].mean()), float(chances[~right].mean())]
    table("Confidences", ("Calibration error %", "Mean of right words", "Mean of wrong words"), [row])
    if args.ends:
        ends = word_ends(args.ends)
        found = [
            delay
            for name in list(ends)[:: len(ends) // 40 + 1]
            for delay in delays(recognizer, audio[name], ends[name])
        ]
        row = [len(found), *(round(1000 * delay) for delay in np.percentile(found, [50, 90]))]
        table("From a word's end to the partial result", ("Words", "Median ms", "90th percentile"), [row])


if __name__ == "__main__":
    main()
