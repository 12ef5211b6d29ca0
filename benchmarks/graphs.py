"""compile-hlg beside OpenFst and k2, and on a five times larger LM and on other units."""

import argparse
import re
from pathlib import Path

import kaldi_peer
from harness import ASR_FST, HERE, Run, bench_g, bench_lang, convert, made, options, run, table


def ours(lang: Path, g: Path, out: Path) -> tuple[Run, int, int]:
    result = run(*ASR_FST, "compile-hlg", lang, g, out, repeats=4)
    states, arcs = re.findall(r"([\d,]+) states, ([\d,]+) arcs", result.output)[0]
    return result, int(states.replace(",", "")), int(arcs.replace(",", ""))


def k2(args: argparse.Namespace) -> tuple[Run, int, int]:
    convert(bench_g(args), args.work / "G.pt")
    job = run(
        args.peer_python, HERE / "workers.py", "k2_compile", bench_lang(args), args.work / "G.pt", args.work / "HLG.pt"
    )
    return Run(job.result["seconds"], job.megabytes, ""), job.result["states"], job.result["arcs"]


def other_inputs(args: argparse.Namespace) -> dict[str, tuple[Path, Path]]:
    work, text, lang = args.work, args.data / "lm_text.txt", bench_lang(args)
    large = made(work / "large.arpa", "train-lm", text, work / "large.arpa", "--order", 4, "--prune", "0,0,0,1")
    bpe = made(
        work / "lang-bpe", "prepare-lang", "--text", text, "--unit", "bpe", "--vocab-size", 500, work / "lang-bpe"
    )
    inputs = {"letters, large 4-gram": (lang, large), "500 BPE units": (bpe, args.data / "3gram.arpa")}
    if (cmudict := args.data.parent / "formats/lexicon/cmudict.dict").exists():
        phones = made(
            work / "lang-phones", "prepare-lang", "--lexicon", cmudict, "--case", "upper", work / "lang-phones"
        )
        inputs["cmudict's phones"] = (phones, args.data / "3gram.arpa")
    gs = {title: work / f"G-{lang.name}-{lm.stem}.fst" for title, (lang, lm) in inputs.items()}
    return {title: (lang, made(gs[title], "arpa-to-fst", lang, lm, gs[title])) for title, (lang, lm) in inputs.items()}


def main() -> None:
    args = options(__doc__).parse_args()
    results = {
        "asr-fst": ours(bench_lang(args), bench_g(args), args.work / "graph"),
        "OpenFst": (kaldi_peer.compile_hlg(args), *kaldi_peer.graph_size(kaldi_peer.hlg(args))),
        "k2": k2(args),
    }
    own = results["asr-fst"][0].seconds
    rows = [
        (name, r.seconds, r.seconds / own, f"{r.megabytes:.0f}", f"{s:,}", f"{a:,}")
        for name, (r, s, a) in results.items()
    ]
    table("HLG from G.fst", ("Builder", "Seconds", "Times ours", "Peak MB", "States", "Arcs"), rows)

    rows = []
    for title, (lang, g) in other_inputs(args).items():
        r, s, a = ours(lang, g, args.work / f"graph-{g.stem[2:]}")
        rows.append((title, r.seconds, f"{g.stat().st_size / 1e6:.0f}", f"{r.megabytes:.0f}", f"{s:,}", f"{a:,}"))
    table("compile-hlg on other inputs", ("Input", "Seconds", "G.fst MB", "Peak MB", "States", "Arcs"), rows)


if __name__ == "__main__":
    main()
