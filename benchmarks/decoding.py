"""Search and rescoring beside Kaldi and k2; start-up, threads and growth. Run graphs.py first."""

import argparse
import json
from pathlib import Path

import kaldi_peer
import numpy as np
from harness import ASR_FST, HERE, Run, bench_graph, bench_lang, made, options, run, table
from kaldi_peer import LM_WEIGHT

from asr_fst.scoring.errors import count_errors
from asr_fst.textio import read_transcripts

SET = "test-other"
Result = tuple[Run, dict[str, list[str]]]
HEADER = ("Decoder", "Seconds", "Times ours", "Peak MB", "Word errors %")


def worker(python: str, *job: object) -> Result:
    done = run(python, HERE / "workers.py", *job)
    return Run(done.result["seconds"], done.megabytes, ""), done.result["text"]


def ours(graph: Path, emissions: Path, beam: float, lattice_beam: float = 0) -> Result:
    settings = {"lm_weight": LM_WEIGHT, "beam": beam, "lattices": bool(lattice_beam), "lattice_beam": lattice_beam}
    return worker(ASR_FST[0], "ours", graph, emissions, json.dumps(settings))


def compare(title: str, reference: Path, results: dict[str, Result]) -> None:
    """The first result is ours."""
    truth, own = read_transcripts(reference), next(iter(results.values()))[0].seconds
    rows = [
        (name, r.seconds, r.seconds / own, f"{r.megabytes:.0f}", f"{count_errors(truth, text).rate:.2f}")
        for name, (r, text) in results.items()
    ]
    table(title, HEADER, rows)


def against_peers(args: argparse.Namespace) -> None:
    graph, emissions, reference = bench_graph(args), args.data / f"{SET}.npz", args.data / f"{SET}.text"
    for beam, lattice_beam in ((10, 0), (20, 0), (10, 4), (20, 8)):
        results = {
            "asr-fst": ours(graph, emissions, beam, lattice_beam),
            "Kaldi": kaldi_peer.decode(args, SET, beam, lattice_beam),
            "Kaldi, --min-active=0": kaldi_peer.decode(args, SET, beam, lattice_beam, min_active=0),
        }
        if lattice_beam and (args.work / "HLG.pt").exists():
            job = "k2_decode", args.work / "HLG.pt", bench_lang(args), emissions, beam, lattice_beam
            results["k2"] = worker(args.peer_python, *job)
        compare(f"Beam {beam}, " + (f"lattice beam {lattice_beam}" if lattice_beam else "one-best"), reference, results)


def rescoring(args: argparse.Namespace) -> None:
    work, emissions = args.work, args.data / f"{SET}.npz"
    lm = made(
        work / "4gram.arpa",
        "train-lm",
        args.data / "lm_text.txt",
        work / "4gram.arpa",
        "--order",
        4,
        "--prune",
        "0,0,1,1",
    )
    run(*ASR_FST, "decode", bench_graph(args), emissions, work / "first", "--lm-weight", LM_WEIGHT, "--lattices")
    ten = [LM_WEIGHT, 0.1, 0.2, 0.3, 0.4, 0.6, 0.7, 0.8, 0.9, 1.0]
    results = {}
    for title, weights in (("one weight", ten[:1]), ("ten weights", ten)):
        results[f"asr-fst, {title}"] = worker(ASR_FST[0], "our_rescoring", work / "first", lm, json.dumps(weights))
        command = "rescore", work / "first", lm, work / "second", "--lm-weight", ",".join(map(str, weights))
        results[f"`asr-fst rescore`, {title}"] = (
            run(*ASR_FST, *command, repeats=4),
            read_transcripts(work / "second/text"),
        )
    results["Kaldi"] = kaldi_peer.rescore(args, SET, lm)
    compare("Rescoring with the 4-gram, loading included", args.data / f"{SET}.text", results)


def commands(args: argparse.Namespace) -> None:
    """Whole commands, start-up included."""
    work, utterances = args.work, dict(np.load(args.data / f"{SET}.npz"))
    joined = np.concatenate([*utterances.values()] * 2)
    inputs = {
        "one": dict([next(iter(utterances.items()))]),
        "set": utterances,
        "sets": {f"{name}-{copy}": array for copy in range(30) for name, array in utterances.items()},
        "minutes": {"u": joined[: 6 * 3000]},
        "hour": {"u": joined[: 60 * 3000]},
    }
    for name, arrays in inputs.items():
        np.savez(work / f"{name}.npz", **arrays)
    jobs = {
        "One utterance": ("one",),
        "36 minutes": ("set",),
        "36 minutes, `--lattices`": ("set", "--lattices"),
        "18 hours": ("sets",),
        "18 hours, `--nj 2`": ("sets", "--nj", 2),
        "6 minutes as one utterance, `--lattices`": ("minutes", "--lattices"),
        "An hour as one utterance, `--lattices`": ("hour", "--lattices"),
        "An hour as one utterance": ("hour",),
    }
    rows = []
    for title, (name, *more) in jobs.items():
        command = "decode", bench_graph(args), work / f"{name}.npz", work / "decoded", "--lm-weight", LM_WEIGHT, *more
        done = run(*ASR_FST, *command, repeats=1 if name == "sets" else 3)
        rows.append((title, done.seconds, f"{done.megabytes:.0f}"))
    table("`asr-fst decode`, beam 20", ("Input", "Seconds", "Peak MB"), rows)


def short_utterances(args: argparse.Namespace) -> None:
    """Our time is the whole command's, less that of the command on one utterance."""
    work, arrays = args.work, dict(np.load(args.data / f"{SET}.npz"))
    truth, short = read_transcripts(args.data / f"{SET}.text"), [name for name in arrays if len(arrays[name]) <= 200]
    names = {f"{name}-{copy}": name for copy in range(50) for name in short}
    np.savez(work / "short.npz", **{copy: arrays[name] for copy, name in names.items()})
    np.savez(work / "one.npz", one=arrays[short[0]])
    (work / "short.text").write_text("".join(f"{copy} {' '.join(truth[name])}\n" for copy, name in names.items()))
    search = work / "decoded", "--lm-weight", LM_WEIGHT, "--beam", 10
    one, many = (
        run(*ASR_FST, "decode", bench_graph(args), work / f"{n}.npz", *search, repeats=3) for n in ("one", "short")
    )
    job = kaldi_peer.inputs(args, SET)[1], work / "short.npz", bench_lang(args) / "words.txt", LM_WEIGHT, 10
    results = {
        "`asr-fst decode`": (
            Run(many.seconds - one.seconds, many.megabytes, ""),
            read_transcripts(work / "decoded/text"),
        ),
        "kaldi-decoder": worker(args.peer_python, "kaldi_decoder", *job),
    }
    compare(f"{len(names):,} utterances of up to 4 s, beam 10, reading included", work / "short.text", results)


def synthetic_emissions(lang: Path, reference: Path, out: Path) -> Path:
    """Noisy emissions of the reference's words, for units that the bench set's model does not have."""
    from asr_fst.lang.lang import Lang

    units, rng, arrays = Lang.load(lang), np.random.default_rng(0), {}
    for name, words in read_transcripts(reference).items():
        tokens = [token for word in words for token in units.spell(word) or ()]
        frames = [column for token in tokens for column in (token, *[0] * rng.integers(1, 4))] or [0]
        logits = 2.5 * rng.standard_normal((len(frames), units.num_tokens), np.float32)
        logits[np.arange(len(frames)), frames] += 14
        arrays[name] = logits - np.log(np.exp(logits).sum(1, keepdims=True))
    out.parent.mkdir(exist_ok=True)
    np.savez(out, **arrays)
    return out


def other_inputs(args: argparse.Namespace) -> None:
    """Kaldi searches our own graph here."""
    work, reference = args.work, args.data / f"{SET}.text"
    inputs = {"the large LM": (work / "graph-lang-large", args.data / f"{SET}.npz", reference)}
    for name in ("bpe", "phones"):
        if (graph := work / f"graph-lang-{name}-3gram").exists():
            emissions = synthetic_emissions(work / f"lang-{name}", reference, work / f"peer-{name}" / "synthetic.npz")
            inputs[f"{name}, synthetic emissions"] = (graph, emissions, reference)
    if args.own:
        inputs["a recipe's own model"] = tuple(args.own)
    for title, (graph, emissions, truth) in inputs.items():
        peer = kaldi_peer.on_our_graph(graph, emissions, work / f"peer-{graph.name}-{emissions.stem}")
        results = {
            "asr-fst": ours(graph, emissions, 10),
            "Kaldi": kaldi_peer.decode(peer, emissions.stem, 10, repeats=1),
        }
        compare(f"Beam 10, one-best: {title}", truth, results)


def main() -> None:
    parts = {part.__name__: part for part in (against_peers, rescoring, commands, short_utterances, other_inputs)}
    parser = options(__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    parser.add_argument("--own", nargs=3, type=Path, metavar=("GRAPH", "EMISSIONS.npz", "TEXT"), help="from a recipe")
    args = parser.parse_args()
    for name in args.only:
        parts[name](args)


if __name__ == "__main__":
    main()
