"""What the benchmarks share: their options, timing, and the table of ratios."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
ASR_FST = (sys.executable, "-m", "asr_fst")
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


def options(description: str | None) -> argparse.ArgumentParser:
    """The options of every benchmark."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="the bench set (see docs/benchmarks.md)")
    parser.add_argument("--work", type=Path, required=True, help="a folder for graphs and LMs, kept between runs")
    parser.add_argument("--peer-python", default=sys.executable, help="a Python that has k2, kenlm and pyctcdecode")
    return parser


@dataclass(frozen=True)
class Run:
    seconds: float  # wall clock, start-up included
    megabytes: float  # peak resident memory
    output: str

    @property
    def result(self) -> Any:
        """The JSON on the last line of the output."""
        return json.loads([line for line in self.output.splitlines() if line.startswith(("{", "["))][-1])


def run(*command: object, repeats: int = 1) -> Run:
    """The fastest of some runs of a program on one thread. Any Python that it starts can import asr_fst."""
    environment = os.environ | ONE_THREAD | {"PYTHONPATH": str(HERE.parent)}
    runs = []
    for _ in range(repeats):
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            start = time.perf_counter()
            process = subprocess.Popen([str(part) for part in command], stdout=log, stderr=log, env=environment)
            _, status, usage = os.wait4(process.pid, 0)
            seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
            log.seek(0)
            runs.append(Run(seconds, usage.ru_maxrss / 1024, log.read()))
        if status:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{runs[-1].output[-3000:]}")
    return min(runs, key=lambda each: each.seconds)


def best_time(work: Callable[[], object], repeats: int = 3) -> float:
    """The fastest of some calls, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def made(path: Path, *command: object) -> Path:
    """`path`, after running the asr-fst command that makes it if it is missing."""
    if not path.exists():
        run(*ASR_FST, *command)
    return path


def bench_lang(args: argparse.Namespace) -> Path:
    lang, data = args.work / "lang", args.data
    return made(
        lang, "prepare-lang", "--lexicon", data / "lexicon.txt", "--tokens", data / "tokens.txt", "--sil-prob", 0, lang
    )


def bench_g(args: argparse.Namespace) -> Path:
    return made(args.work / "G.fst", "arpa-to-fst", bench_lang(args), args.data / "3gram.arpa", args.work / "G.fst")


def bench_graph(args: argparse.Namespace) -> Path:
    return made(args.work / "graph", "compile-hlg", bench_lang(args), bench_g(args), args.work / "graph")


def convert(source: Path, target: Path) -> None:
    """Turns a k2 graph into an OpenFst one, or back."""
    functions = ("read_k2", "write_openfst") if source.suffix == ".pt" else ("read_openfst", "write_k2")
    program = "import sys, asr_fst; asr_fst.{1}(asr_fst.{0}(sys.argv[1]), sys.argv[2])".format(*functions)
    run(sys.executable, "-c", program, source, target)


def table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Prints a Markdown table."""
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(
            "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row) + " |",
            flush=True,
        )
