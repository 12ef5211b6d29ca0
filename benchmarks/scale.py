"""Training on a made-up corpus of thousands of hours, in sparse files, with at most 1,024 open files.

The lexicon and the words are real; the frames are zeros, and the audio files are empty.
"""

import argparse
import gzip
import json
import os
import resource
import shutil
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from pathlib import Path

import numpy as np
from harness import ASR_FST, made, run, table

from asr_fst.features.fbank import Fbank
from asr_fst.features.utterances import Part
from asr_fst.io import store

PART, SHARD = 900, 30  # utterances, and parts
WORDS, FRAMES = 33, 1200  # of an average utterance
STEP = 0.05  # seconds
LOAD_SHARD = "import sys, pathlib, asr_fst.data.shard as s; s.load_shard(pathlib.Path(sys.argv[1]), sys.argv[2])"


def write_sparse(path: Path, part: Part) -> None:
    """As `write_part`, but the frames are a hole in the file."""
    arrays = part._asdict() | {"frames": np.empty((0, 80), np.float16)}
    store.save_arrays(path, "features", 3, {"digest": path.name, "fbank": asdict(Fbank()), "pad": " " * 9}, arrays)
    frames = b"%d" % part.lengths.sum()
    data = (
        path.read_bytes().replace(b" " * 9, b" " * (10 - len(frames)), 1).replace(b"[0, 80]", b"[%b, 80]" % frames, 1)
    )
    path.write_bytes(data)
    os.truncate(path, len(data) + 160 * int(frames))


def make_corpus(work: Path, text: Path, count: int) -> None:
    words, rng = [word for word in text.read_text().split() if word.isalpha()], np.random.default_rng(0)
    (data := work / "data/train").mkdir(parents=True)
    with (
        (data / "text").open("w") as transcripts,
        gzip.open(data / "recordings.jsonl.gz", "wt", 1) as recordings,
        gzip.open(data / "supervisions.jsonl.gz", "wt", 1) as supervisions,
    ):
        for number in range(count // PART):
            sizes, starts = rng.integers(WORDS // 2, 3 * WORDS // 2 + 2, PART), rng.integers(len(words) - 99, size=PART)
            (audio := work / f"corpus/{number:05d}").mkdir(parents=True)
            rows = []
            for index, (size, start) in enumerate(zip(sizes.tolist(), starts.tolist(), strict=True)):
                name, frames = f"speaker{number:05d}-{index:04d}", size * FRAMES // WORDS
                rows.append((name, name[:12], [" ".join(words[start : start + size])], 1.0, frames))
                said, seconds = rows[-1][2][0], frames / 100
                transcripts.write(f"{name} {said}\n")
                os.mknod(f"{audio}/{name}.flac")
                source = {"type": "file", "channels": [0], "source": f"{audio}/{name}.flac"}
                recording = {"sources": [source], "sampling_rate": 16000, "num_samples": 160 * frames}
                recordings.write(json.dumps({"id": name} | recording | {"duration": seconds}) + "\n")
                segment = {"recording_id": name, "start": 0, "duration": seconds, "channel": 0, "text": said}
                supervisions.write(json.dumps({"id": name} | segment) + "\n")
            shard = work / f"data/fbank/train/{number // SHARD:04d}"
            write_sparse(shard / f"part-{number % SHARD}.bin", Part.listing(rows, np.empty(0)))
            (shard / "features.json").write_text(json.dumps({"version": 3, "parts": number % SHARD + 1}))


def stand_in(steps: int, arguments: list[str]) -> None:
    """`asr-fst train`, but a step only sleeps. Prints the times, and ends after so many steps."""
    from asr_fst.cli import main
    from asr_fst.train.trainer import Trainer

    spans: list[tuple[float, float]] = []

    def step(trainer: Trainer, *_: object) -> None:
        start = time.time()
        time.sleep(STEP)
        trainer.progress.frames += 1
        spans.append((start, time.time()))
        if len(spans) == steps:
            busy = np.diff(spans).sum() / (spans[-1][1] - spans[0][0])
            print(json.dumps({"first": spans[0][0], "busy": busy}), flush=True)
            sys.exit()

    Trainer._step = step  # type: ignore[method-assign, assignment]
    main(["train", *arguments], standalone_mode=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the bench set (see docs/benchmarks.md)")
    parser.add_argument("--work", type=Path, required=True, help="a folder for the corpus, kept between runs")
    parser.add_argument("--hours", type=int, nargs="+", default=[1000, 10_000])
    args, rows = parser.parse_args(), []
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    lang = made(args.work / "lang", "prepare-lang", "--text", args.data / "lm_text.txt", args.work / "lang")
    for hours in args.hours:
        work, count = args.work.resolve() / str(hours), hours * 360_000 // FRAMES
        if not work.exists():
            with ProcessPoolExecutor(1) as pool:  # A program's peak memory starts at its parent's.
                pool.submit(make_corpus, work, args.data / "lm_text.txt", count).result()
        shutil.rmtree(work / "model", ignore_errors=True)
        options = ["--workers", "1", "--checkpoint-seconds", "2", "--mmi-order", "2", "--batch-seconds", "200"]
        train = lang, work / "data/fbank/train", work / "model", *options
        for what in ("The first step", "The first step of a resumed run"):
            started, done = time.time(), run(sys.executable, __file__, "--stand-in", 200, *train)
            rows.append(
                (hours, what, done.result["first"] - started, round(done.megabytes), f"{done.result['busy']:.1%}")
            )
        done = run(sys.executable, "-c", LOAD_SHARD, work / "data/train", f"{hours // 200}/{hours // 100}")
        rows.append((hours, "Reading the manifests of a 100-hour shard", done.seconds, round(done.megabytes), ""))
        watched = "--in", work / "corpus", "--in", work / "data/fbank/train", "--in", work / "data/train/text"
        job = (
            *ASR_FST,
            "job",
            "all",
            "--work-dir",
            work / "model",
            *watched,
            "--audio",
            work / "data/train",
            "--out",
            work / "out",
        )
        for what in ("A first look at corpus, data dir and features", "Finding them unchanged"):
            done = run(*job, "--", "touch", work / "out")
            rows.append((hours, what, done.seconds, round(done.megabytes), ""))
    table("A made-up corpus", ("Hours", "", "Seconds", "Peak MB", f"Busy, at {STEP} s a step"), rows)


if __name__ == "__main__":
    stand_in(int(sys.argv[2]), sys.argv[3:]) if sys.argv[1:2] == ["--stand-in"] else main()
