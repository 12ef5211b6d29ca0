"""A 4-gram that is not pruned: its conversion for rescoring beside KenLM's load, and its conversion to G."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from harness import ASR_FST, bench_lang, made, options, run, table

CONVERT = "import sys; from asr_fst.lm.model import map_ngrams; print([len(map_ngrams(sys.argv[1]).trie.prob)])"


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--kenlm", default=shutil.which("query"), help="KenLM's program `query`; by default from PATH")
    parser.add_argument("--arpa", type=Path, help="another model")
    parser.add_argument("--g", action="store_true", help="also time arpa-to-fst")
    args = parser.parse_args()
    arpa = args.arpa or args.work / "full4.arpa"
    made(arpa, "train-lm", args.data / "lm_text.txt", arpa, "--order", 4)
    with tempfile.TemporaryDirectory(dir=args.work) as cache:
        os.environ["ASR_FST_CACHE"] = cache
        run(sys.executable, "-c", CONVERT, args.data / "3gram.arpa")  # which compiles the kernels
        runs = []
        for _ in range(3):
            shutil.rmtree(Path(cache, "lm"))
            runs.append(run(sys.executable, "-c", CONVERT, arpa))
        first, again = min(runs, key=lambda each: each.seconds), run(sys.executable, "-c", CONVERT, arpa)
        size, (count,) = next(Path(cache, "lm").glob("*.bin")).stat().st_size, first.result
    del os.environ["ASR_FST_CACHE"]
    results = {"Converting": first, "Opening it again": again}
    if args.kenlm:
        results["KenLM's load"] = run("sh", "-c", 'exec "$0" "$1" </dev/null', args.kenlm, arpa, repeats=2)
    if args.g:
        results["`arpa-to-fst`"] = run(*ASR_FST, "arpa-to-fst", bench_lang(args), arpa, args.work / "full4.fst")
    rows = [
        (name, r.seconds, r.seconds / first.seconds, round(r.megabytes * 2**20 / count)) for name, r in results.items()
    ]
    header = "", "Seconds", "Times converting", "Peak bytes an n-gram"
    table(f"{count:,} n-grams, {size / count:.1f} bytes each on disk", header, rows)


if __name__ == "__main__":
    main()
