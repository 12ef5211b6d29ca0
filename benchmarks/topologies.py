"""Compares CTC with the HMM topologies: word errors on AN4, and word boundaries on the demo corpus.

It trains three models for each system, so a full run takes an hour for each seed. Models are kept under --work, and a
second run goes on where the first stopped. The LM weight of each cell is chosen on dev, under the same condition.
"""

import argparse
import shlex
from pathlib import Path

import numpy as np
from harness import table

from asr_fst.cli import main as asr_fst
from asr_fst.features.extraction import read_utterances
from asr_fst.features.fbank import Fbank
from asr_fst.features.feature_dir import Features, write_features
from asr_fst.features.utterances import Utterance
from asr_fst.graph.compile import compile_graph
from asr_fst.nn.trained import TrainedModel
from asr_fst.scoring.errors import count_errors
from asr_fst.search.search import Search
from asr_fst.search.settings import SearchSettings
from asr_fst.textio import read_fields

SYSTEMS = {
    "ctc": "--topology ctc",
    "ctc-anchored": "--topology ctc --subsampling 2 --anchor 0.1",
    "hmm2": "--topology hmm2",
    "hmm2-learned": "--topology hmm2 --transitions learned --prior-strength 0",
    "hmm2-additive": "--topology hmm2 --transitions learned --prior additive",
    "hmm2-dirichlet": "--topology hmm2 --transitions learned",
    "hmm2-mmi": "--topology hmm2 --mmi-order 2",
    "hmm2-triphone": "--topology hmm2 --context triphone",
    "lr2": "--topology lr2",
    "lr2-unanchored": "--topology lr2 --anchor 0",
    "lr3-skip": "--topology lr3-skip",
    "chain": "--topology chain",
    "lr2-sil": "--topology lr2-sil",
    "lr2-sil-unanchored": "--topology lr2-sil --anchor 0",
    "lr3-sil": "--topology lr3-sil",
}
CONDITIONS = {"as it is": (1, None), "0.8x speed": (0.8, None), "1.25x speed": (1.25, None), "noise, 10 dB": (1, 10)}
# The clips are tidy, so the models learn without added pauses, which would teach every topology where words end.
TRAIN_OPTIONS = "--epochs 30 --learning-rate 0.012 --batch-seconds 40 --mean-of all --join 0 --pauses 0 --gain 0"
SETS = ("dev", "test")
LM_WEIGHTS = (0.3, 0.5, 0.7, 1, 1.5, 2)


def command(*arguments: object) -> None:
    asr_fst([str(argument) for argument in arguments], standalone_mode=False)


def changed_features(data: Path, speed: float, snr: float | None) -> Features:
    """A data dir's features at another speed, or in white noise."""
    fbank, rng, utterances = Fbank(), np.random.default_rng(0), []
    for segment, samples, rate in read_utterances(data):
        if snr is not None:
            samples = samples + rng.normal(0, samples.std() * 10 ** (-snr / 20), samples.shape)
        frames = fbank.compute(samples, rate * speed)
        utterances.append(Utterance(segment.id, segment.speaker, tuple(segment.text.split()), 1, frames))
    return Features.of(fbank, utterances)


def prepare(data: Path, work: Path) -> None:
    """Two lang dirs (topologies without a blank need silence), the training features and a quarter of them."""
    lexicon = data / "local" / "lexicon.txt"
    command("prepare-lang", "--lexicon", lexicon, "--sil-prob", 0, work / "lang")
    command("prepare-lang", "--lexicon", lexicon, "--silence", "SIL", work / "lang-sil")
    if not (work / "quarter").exists():
        command("compute-fbank", data / "train", work / "all", "--speeds", "0.9,1,1.1")
        features = Features.load(work / "all")
        kept = set(features.originals.names()[::4])
        write_features(work / "quarter", features.frontend, (u for u in features.utterances if u.id in kept))


def trained(work: Path, system: str, part: str, seed: int, options: str) -> tuple[Path, Path]:
    lang = work / ("lang-sil" if "-sil" in system or system == "chain" else "lang")
    model = work / f"{system}-{part}-{seed}"
    command("train", lang, work / part, model, "--seed", seed, *shlex.split(f"{options} {SYSTEMS[system]}"))
    return lang, model


def word_errors(lang: Path, model_dir: Path, lm: Path, conditions: list[list[Features]]) -> list[list[float]]:
    """For each pair of dev and test features, their error rates at the LM weight that is best on dev."""
    model, graph = TrainedModel.load(model_dir), compile_graph(lang, lm, model=model_dir)

    def rates(features: Features, weights: tuple[float, ...]) -> list[float]:
        emissions = {u.id: model.utterance_emissions(features, u) for u in features.utterances}
        references = {u.id: list(u.words) for u in features.utterances}
        searches = (Search(graph, SearchSettings(lm_weight=weight)) for weight in weights)
        return [count_errors(references, {k: s.decode(e).words for k, e in emissions.items()}).rate for s in searches]

    sweeps = ((rates(dev, LM_WEIGHTS), test) for dev, test in conditions)
    return [[min(sweep), *rates(test, (LM_WEIGHTS[np.argmin(sweep)],))] for sweep, test in sweeps]


def word_times(ctm: Path) -> dict[str, list[tuple[float, float]]]:
    times: dict[str, list[tuple[float, float]]] = {}
    for _, (name, _, start, duration, *_) in read_fields(ctm):
        times.setdefault(name, []).append((float(start), float(start) + float(duration)))
    return times


def boundary_error(lang: Path, model: Path, feats: Path, truth: Path) -> float:
    """The mean distance of aligned word starts and ends from the true ones, in milliseconds."""
    out = model.with_name(f"{model.name}-{feats.name}")
    command("align", lang, model, feats, out)
    found, true = word_times(out / "words.ctm"), word_times(truth)
    return 1000 * float(np.abs(np.concatenate([np.subtract(found[name], true[name]) for name in found])).mean())


def row(system: str, runs: np.ndarray) -> list[str]:
    """`runs` has a line for each seed: the word errors, and then the boundary error."""
    errors, means = runs[:, :-1].mean(0), runs[:, :-1].mean(1)
    spread = f" ({means.min():.1f} to {means.max():.1f})" if len(runs) > 1 else ""
    return [system, *(f"{rate:.1f}" for rate in errors), f"{means.mean():.1f}{spread}", f"{runs[:, -1].mean():.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--an4", type=Path, required=True, help="the data folder of the an4 recipe, after stage 0")
    parser.add_argument("--demo", type=Path, required=True, help="the same of the demo recipe")
    parser.add_argument("--work", type=Path, required=True, help="a folder for features and models")
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0], help="each cell is the mean over these")
    parser.add_argument("--train-options", default=TRAIN_OPTIONS, help="options of train, for every system")
    args = parser.parse_args()
    an4, demo, lm = args.work / "an4", args.work / "demo", args.work / "an4" / "3gram.arpa"
    prepare(args.an4, an4)
    prepare(args.demo, demo)
    command("train-lm", args.an4 / "train" / "text", lm, "--utterance-ids", "--lang", an4 / "lang")
    for name in SETS:
        command("compute-fbank", args.demo / name, demo / name)
    conditions = [[changed_features(args.an4 / name, *change) for name in SETS] for change in CONDITIONS.values()]

    def measured(system: str, seed: int) -> list[list[float]]:
        errors = word_errors(*trained(an4, system, "all", seed, args.train_options), lm, conditions)
        errors += word_errors(*trained(an4, system, "quarter", seed, args.train_options), lm, conditions[:1])
        aligner = trained(demo, system, "all", seed, args.train_options)
        return [*errors, [boundary_error(*aligner, demo / name, args.demo / "local" / f"{name}.ctm") for name in SETS]]

    results = {system: np.array([measured(system, seed) for seed in args.seeds]) for system in args.systems}
    header = ["System", *CONDITIONS, "a quarter of the data", "mean of the five", "word boundaries, ms"]
    for index, name in enumerate(SETS):
        rows = [row(system, runs[:, :, index]) for system, runs in results.items()]
        table(f"Word errors on AN4's {name} set in percent, and boundary errors on the demo's", header, rows)


if __name__ == "__main__":
    main()
