"""`asr_fst.Decoder` beside pyctcdecode, each with its default settings, on the same labels, ARPA file and logits."""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import Run, best_time, options, run, table

SETS = ("dev-clean", "test-other")


def work(kind: str, data: str, arpa: str) -> dict:
    """Runs in a process of its own. Construction includes the imports, and decoding is one call an utterance."""
    names = [line.split()[0] for line in Path(data, "tokens.txt").read_text(encoding="utf-8").splitlines()]
    labels, start = ["<pad>", *names[1:]], time.perf_counter()
    if kind == "pyctcdecode":
        from pyctcdecode import build_ctcdecoder as build
    else:
        from asr_fst import Decoder as build
    decoder = build(labels, arpa or None)
    decoder.decode(np.zeros((1, len(labels)), np.float32))
    result = {"construction": time.perf_counter() - start}

    def measure(name: str) -> dict:
        logits, text = {key: array.astype(np.float32) for key, array in np.load(Path(data, f"{name}.npz")).items()}, {}
        seconds = best_time(lambda: text.update({key: decoder.decode(array).split() for key, array in logits.items()}))
        return {"seconds": seconds, "text": text}

    return result | {name: measure(name) for name in SETS}


def compare(args: argparse.Namespace, title: str, arpa: Path | str) -> None:
    from asr_fst.jit import cache_dir
    from asr_fst.scoring.errors import count_errors
    from asr_fst.textio import read_transcripts

    def ours() -> Run:
        return run(sys.executable, __file__, "work", "asr-fst", args.data, arpa)

    ours()  # Kernels are compiled once for an installation, so that is not counted.
    usual = cache_dir()
    with tempfile.TemporaryDirectory() as cache:
        for entry in usual.iterdir():
            if entry.name not in ("graphs", "lm"):
                Path(cache, entry.name).symlink_to(entry)
        os.environ["ASR_FST_CACHE"] = cache
        runs = {"asr-fst, first use": ours(), "asr-fst, cached": ours()}
        os.environ["ASR_FST_CACHE"] = str(usual)
    runs["pyctcdecode"] = run(args.peer_python, __file__, "work", "pyctcdecode", args.data, arpa)
    rows, own = [], runs["asr-fst, cached"].result[SETS[-1]]["seconds"]
    for name, done in runs.items():
        result = done.result
        rates = (count_errors(read_transcripts(args.data / f"{s}.text"), result[s]["text"]).rate for s in SETS)
        seconds = result[SETS[-1]]["seconds"]
        rows.append(
            (
                name,
                result["construction"],
                seconds,
                seconds / own,
                f"{done.megabytes:.0f}",
                *(f"{rate:.2f}" for rate in rates),
            )
        )
    header = "Decoder", "Construction, s", f"{SETS[-1]}, s", "Times ours", "Peak MB", *(f"{s} errors %" for s in SETS)
    table(title, header, rows)


if __name__ == "__main__":
    if sys.argv[1:2] == ["work"]:
        print(json.dumps(work(*sys.argv[2:])))
    else:
        arguments = options(__doc__).parse_args()
        compare(arguments, "With the 3-gram", arguments.data / "3gram.arpa")
        compare(arguments, "With no LM", "")
