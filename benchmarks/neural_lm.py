"""Word errors and speed of rescoring with a neural LM, with weights chosen on dev-clean."""

import json

import numpy as np
from accuracy import SETS, rate
from harness import ASR_FST, bench_lang, made, options, run, table

MODELS = ("HuggingFaceTB/SmolLM2-135M",)
GRID = "--lm-weight", "0.5,0.6,0.7,0.8,0.9,1,1.15", "--word-penalty", "-1,0,1,2"


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS)
    args = parser.parse_args()
    work, trigram, rows = args.work, args.data / "3gram.arpa", []
    graph = made(
        work / "graph-open", "compile-hlg", bench_lang(args), trigram, work / "graph-open", "--open-vocabulary"
    )
    for name in SETS:
        search = "--lm-weight", 0.5, "--lattices", "--lattice-beam", 10
        run(*ASR_FST, "decode", graph, args.data / f"{name}.npz", work / f"wide-{name}", *search)
    seconds = 0.02 * sum(map(len, np.load(args.data / f"{SETS[1]}.npz").values()))
    dev, test = (work / f"neural-{name}" for name in SETS)
    for model in args.models:
        commands = [(*ASR_FST, "rescore", work / f"wide-{name}", trigram, "--neural-lm", model) for name in SETS]
        run(*commands[0], dev, *GRID, "--reference", args.data / f"{SETS[0]}.text")
        timed, chosen = run(*commands[1], test, "--weights-from", dev), json.loads((dev / "weights.json").read_text())
        weights = "{lm_weight:g}, {word_penalty:g}, {neural_weight:g}".format(**chosen)
        rows.append([model, weights, rate(args, SETS[0], dev), rate(args, SETS[1], test), seconds / timed.seconds])
    rows.append(["none", "0.5, 0", *(rate(args, name, work / f"wide-{name}") for name in SETS), ""])
    table("Word errors in percent", ("LM", "LM weight, word penalty, neural weight", *SETS, "Times real time"), rows)


if __name__ == "__main__":
    main()
