"""Times every command through run.sh, its script, `asr-fst` and Python, on a tenth of AN4 and on all of it."""

import argparse
import contextlib
import os
import shlex
import shutil
import sys
from pathlib import Path

from harness import ASR_FST, HERE, best_time, run, table

from asr_fst.cli import main as asr_fst
from asr_fst.data.datadir import DataDir

ROOT = HERE.parent
JOBS = {
    0: "data",
    1: "fbank_train",
    2: "lang",
    3: "lm_large G",
    4: "graph",
    5: "check train",
    6: "emissions_test decode_test fit",
    7: "rescore_dev",
    8: "blob onnx calibrate c",
    9: "report",
}
OTHERS = """
align data/lang exp/model data/fbank/test other/align
transcribe exp/export {audio}
align-audio exp/export data/test -o other/aligned/
score data/test exp/rescore_test
nbest exp/decode_test
oracle data/test/text exp/decode_test
prune-lattices exp/decode_test other/pruned --beam 2
merge-decodes other/merged exp/decode_dev exp/decode_test
export-lattices exp/decode_test other/lattices
export-fst exp/graph other/fst
info exp/export/graph.wfst
perplexity data/lm/large.arpa data/train/text --utterance-ids
validate-lang data/lang
sym2int -f 2- data/lang/words.txt data/train/text
prepare-data data/train other/data
validate-data-dir data/train
fix-data-dir other/data
subset-data-dir data/train other/subset --count 20
split-data-dir data/train 2 other/parts
combine-data-dirs other/combined data/train data/dev
"""


def interfaces(work: Path, name: str, arguments: list[str]) -> list[float]:
    """Seconds through the script, the command, and a Python that has already imported everything."""
    script = next(ROOT.glob(f"[lsu]*/{name.replace('-', '_')}.py"))

    def afresh() -> None:
        if name == "train":  # which would otherwise find its checkpoint
            shutil.rmtree(work / "exp/model")

    def call() -> None:
        with open(os.devnull, "w") as sink, contextlib.redirect_stdout(sink), contextlib.redirect_stderr(sink):
            asr_fst([name, *arguments], standalone_mode=False)

    ways = (
        lambda: run("env", f"ASR_FST_PYTHON={sys.executable}", script, *arguments),
        lambda: run(*ASR_FST, name, *arguments),
        call,
    )
    return [afresh() or best_time(way, 1) for way in ways]


def measure(corpus: Path, work: Path) -> dict[str, list[float]]:
    shutil.rmtree(work, ignore_errors=True)
    recipe = "env", f"ASR_FST_PYTHON={sys.executable}", ROOT / "run.sh", "--recipe", "template", "--corpus", corpus
    settings = "--work-dir", work, "--epochs", 2, "--streaming", "true", "--nj", 1, "--train-cpus", 1
    times = {f"stage {n}": [run(*recipe, *settings, "--stage", n, "--stop-stage", n).seconds] for n in JOBS}
    times["all, up to date"] = [run(*recipe, *settings).seconds]
    logged = [(work / f"exp/log/{job}.log").read_text().split("\n")[0] for job in " ".join(JOBS.values()).split()]
    commands = [(Path(script).stem.replace("_", "-"), rest) for _, _, script, *rest in map(shlex.split, logged)]
    audio = shlex.join(each.sources[0].source for each in DataDir.load(corpus / "test").audio.values())
    commands += [(name, rest) for name, *rest in map(shlex.split, OTHERS.format(audio=audio).strip().split("\n"))]
    os.chdir(work)
    return times | {name: interfaces(work, name, arguments) for name, arguments in commands}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--an4", type=Path, required=True, help="the data folder of the an4 recipe, after stage 0")
    parser.add_argument("--work", type=Path, required=True, help="a folder for two work dirs")
    args = parser.parse_args()
    results, an4, work = [], args.an4.resolve(), args.work.resolve()
    for share in (10, 1):
        corpus = work / f"corpus-{share}"
        for name in ("train", "dev", "test"):
            count = len((an4 / name / "text").read_text().splitlines()) // share
            run(*ASR_FST, "subset-data-dir", an4 / name, corpus / name, "--count", count)
        results.append(measure(corpus, work / f"work-{share}"))
    small, large = results
    rows = [(name, *small[name], *large[name]) for name in small]
    table("Seconds through run.sh", ("Stage", "A tenth", "All"), [row for row in rows if len(row) == 3])
    header = ("Command", *(f"{way}, {size}" for size in ("a tenth", "all") for way in ("Script", "Command", "Python")))
    table("Seconds by interface", header, [row for row in rows if len(row) > 3])


if __name__ == "__main__":
    main()
