"""Word errors of the open vocabulary, of rescoring and of hotwords, and how good confidences are.

Weights are chosen on dev-clean and then applied to test-other.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from harness import ASR_FST, bench_graph, bench_lang, made, options, run, table

from asr_fst.fst.symbols import SymbolTable
from asr_fst.scoring.errors import align, count_errors
from asr_fst.textio import read_fields, read_transcripts

SETS = ("dev-clean", "test-other")


def decode(args: argparse.Namespace, graph: Path, name: str, *more: object) -> Path:
    out = args.work / f"{graph.name}-{name}"
    run(*ASR_FST, "decode", graph, args.data / f"{name}.npz", out, *more)
    return out


def rate(args: argparse.Namespace, name: str, decoded: Path) -> str:
    return f"{count_errors(read_transcripts(args.data / f'{name}.text'), read_transcripts(decoded / 'text')).rate:.2f}"


def tuned(args: argparse.Namespace, graph: Path, lm: Path, second_pass: bool) -> list[str]:
    """The weights that are best for `lm` on the dev set's lattices, and both sets' errors under them."""
    first, out = ("--lm-weight", 0.5, "--lattices"), args.work / "tuned"
    sweep = (
        "--lm-weight",
        "0.3,0.4,0.5,0.6,0.7,0.8",
        "--word-penalty",
        "-1,0,1,2",
        "--reference",
        args.data / "dev-clean.text",
    )
    run(*ASR_FST, "rescore", decode(args, graph, SETS[0], *first), lm, out, *sweep)
    best = json.loads((out / "weights.json").read_text())
    weights, rates = ("--lm-weight", best["lm_weight"], "--word-penalty", best["word_penalty"]), []
    for name in SETS:
        decoded = decode(args, graph, name, *(first if second_pass else (*weights, "--lattices")))
        if second_pass:
            run(*ASR_FST, "rescore", decoded, lm, decoded := args.work / "rescored", *weights)
        rates.append(rate(args, name, decoded))
    return [f"{best['lm_weight']:g}, {best['word_penalty']:g}", *rates]


def confidence_quality(reference: Path, ctm: Path) -> list[float]:
    """The area under the ROC curve, and the mean confidence of right and of wrong words."""
    said: dict[str, list[tuple[str, float]]] = {}
    for _, (name, _, _, _, word, confidence) in read_fields(ctm):
        said.setdefault(name, []).append((word, float(confidence)))
    truth, right, wrong = read_transcripts(reference), [], []
    for name, pairs in said.items():
        words, confidences = zip(*pairs, strict=True)
        verdicts = [ref == hyp for ref, hyp in align(truth[name], words) if hyp]
        for verdict, confidence in zip(verdicts, confidences, strict=True):
            (right if verdict else wrong).append(confidence)
    differences = np.subtract.outer(right, wrong)
    return [float((1 + np.sign(differences).mean()) / 2), float(np.mean(right)), float(np.mean(wrong))]


def hotwords(args: argparse.Namespace, name: str) -> list[str]:
    """As a user would who knows the names to expect: the hotwords are the set's words that the lexicon lacks."""
    truth, known = read_transcripts(args.data / f"{name}.text"), SymbolTable.read(bench_lang(args) / "words.txt")
    new = {word for words in truth.values() for word in words if word not in known}
    (args.work / "hotwords.txt").write_text("\n".join(sorted(new)))
    decoded = decode(args, bench_graph(args), name, "--lm-weight", 0.5, "--hotwords", args.work / "hotwords.txt")
    text = read_transcripts(decoded / "text")
    found = [ref == hyp for key, words in truth.items() for ref, hyp in align(words, text[key]) if ref in new]
    return [name, f"{sum(found)} of {len(found)}", rate(args, name, decoded)]


def main() -> None:
    args = options(__doc__).parse_args()
    work, text, lang, trigram = args.work, args.data / "lm_text.txt", bench_lang(args), args.data / "3gram.arpa"
    bigram = made(work / "2gram.arpa", "train-lm", text, work / "2gram.arpa", "--order", 2, "--prune", "0,3")
    fourgram = made(work / "4gram.arpa", "train-lm", text, work / "4gram.arpa", "--order", 4, "--prune", "0,0,1,1")
    graphs = {"2gram": (bigram,), "4gram": (fourgram,), "open": (trigram, "--open-vocabulary")}
    small, large, spelling = (
        made(work / f"graph-{n}", "compile-hlg", lang, lm, work / f"graph-{n}", *o) for n, (lm, *o) in graphs.items()
    )
    rows = [
        ["Small bigram", *tuned(args, small, bigram, False)],
        ["Small bigram, rescored with the 4-gram", *tuned(args, small, fourgram, True)],
        ["4-gram", *tuned(args, large, fourgram, False)],
        ["3-gram", *tuned(args, bench_graph(args), trigram, False)],
        ["3-gram, open vocabulary", *tuned(args, spelling, trigram, False)],
    ]
    table("Word errors in percent", ("LM", "LM weight, word penalty", *SETS), rows)
    rows = [
        [name, *confidence_quality(args.data / f"{name}.text", work / f"graph-open-{name}" / "ctm")] for name in SETS
    ]
    table("Confidences, with the open vocabulary", ("Set", "Area under ROC", "Mean if right", "Mean if wrong"), rows)
    table("Hotwords", ("Set", "New words recognised", "Word errors %"), [hotwords(args, name) for name in SETS])


if __name__ == "__main__":
    main()
