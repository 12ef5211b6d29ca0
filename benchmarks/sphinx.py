"""An export's `recognize` program beside PocketSphinx with its English model, on the recipe's test set."""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

from harness import table
from streaming import RATE, peak_megabytes, read_set

from asr_fst.scoring.errors import count_errors

# Without its two later passes PocketSphinx streams, as we do, and is at its fastest.
PEER = """
import os, sys, pocketsphinx
passes = sys.argv[1] == "all"
decoder = pocketsphinx.Decoder(fwdflat=passes, bestpath=passes, loglevel="FATAL")
for name in sys.argv[2:]:
    with open(name, "rb") as file:
        samples = file.read()
    if samples:
        decoder.start_utt()
        decoder.process_raw(samples, full_utt=True)
        decoder.end_utt()
        print(name, decoder.hyp().hypstr.upper() if decoder.hyp() else "", flush=True)
"""
PEER_SIZE = """
import pathlib, pocketsphinx
folder = pathlib.Path(pocketsphinx.get_model_path("en-us"))
print(sum(p.stat().st_size for p in folder.rglob("*") if p.is_file() and "phone" not in p.name))
"""


def measure(command: list[object], names: list[str], folder: Path) -> tuple[dict[str, list[str]], float, float]:
    """The words, CPU seconds and peak megabytes. The last file is a pipe, which holds the program while we look."""
    process = subprocess.Popen([*map(str, command), *names, "end"], cwd=folder, stdout=(folder / "out").open("w"))
    with (folder / "end").open("w"):
        megabytes = peak_megabytes(process.pid)
    usage, words = os.wait4(process.pid, 0)[2], {name: list[str]() for name in names}
    for name, *heard in map(str.split, (folder / "out").read_text().splitlines()):
        words[name] += heard
    return words, usage.ru_utime + usage.ru_stime, megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a work dir in which mini_librispeech has finished, streaming")
    parser.add_argument("--peer-python", required=True, help="a Python that has pocketsphinx")
    parser.add_argument("--every", type=int, default=1, help="take every so manyth utterance")
    parser.add_argument("--passes", nargs="*", default=["first", "all"], choices=["first", "all"])
    args = parser.parse_args()
    (audio, said), export = read_set(args.work, "test"), (args.work / "exp/export").resolve()
    names = list(audio)[:: args.every]
    subprocess.run(["make", "-s", "-C", export], check=True)
    own_size = sum((export / name).stat().st_size for name in ("recognize", "network.bin", "graph.wfst"))
    peer_size = int(subprocess.check_output([args.peer_python, "-c", PEER_SIZE]))
    systems = [("`recognize`", [export / "recognize"], own_size)]
    systems += [(f"PocketSphinx, {n} pass(es)", [args.peer_python, "-c", PEER, n], peer_size) for n in args.passes]
    seconds, rows = sum(len(audio[name]) for name in names) / RATE, []
    with tempfile.TemporaryDirectory() as scratch:
        os.mkfifo((folder := Path(scratch)) / "end")
        for name in names:
            (audio[name] * 32767).round().clip(-32768, 32767).astype("<i2").tofile(folder / name)
        for label, command, size in systems:
            words, spent, megabytes = measure(command, names, folder)
            rate = count_errors({name: said[name] for name in names}, words).rate
            rows.append([label, rate, seconds / spent, megabytes, size / 2**20])
    header = "Program", "Word errors %", "Times real time", "Peak MB", "MB on disk"
    table(f"{len(names)} utterances, {seconds / 60:.1f} minutes", header, rows)


if __name__ == "__main__":
    main()
