"""Training, alignment and emissions through the commands, on made-up features whose true times are known."""

import importlib.util
import json
import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from torch.utils._python_dispatch import TorchDispatchMode

from asr_fst.align.aligner import Aligner
from asr_fst.align.textgrid import file_stem, textgrid
from asr_fst.cli import main
from asr_fst.features.fbank import Fbank
from asr_fst.features.feature_dir import Features, write_features
from asr_fst.features.padding import pad_frames
from asr_fst.features.utterances import Utterance
from asr_fst.graph.training import TranscriptGraphs
from asr_fst.hmm.hmms import Hmms
from asr_fst.hmm.topology import TOPOLOGIES
from asr_fst.lang.lang import Lang
from asr_fst.lattice.hypothesis import Word
from asr_fst.nn.convolutional import ConvolutionalEncoder
from asr_fst.nn.network import ColumnHead, Network, frame_mask
from asr_fst.nn.spans import Spans
from asr_fst.nn.trained import TrainedModel
from asr_fst.recipe.recipes import root
from asr_fst.recipe.task import Resources, full_command
from asr_fst.textio import read_fields, read_transcripts
from asr_fst.train.anchor import Anchor, _moments
from asr_fst.train.settings import make_settings
from asr_fst.train.trainer import Trainer

LEXICON = {"ab": "A B", "ca": "C A", "bcb": "B C B"}
SOUNDS = {token: 6.0 * (np.arange(80) // 20 == band) for band, token in enumerate("ABC")} | {"": np.zeros(80)}
TINY = "--width 24 --layers 1 --front-channels 4 --kernel 3 --batch-seconds 8 --learning-rate 0.03 --precision float32"
PLAIN = "--bin-mask 0 --time-mask 0 --noise 0"


def speak(name, rng):
    """An utterance of two words with pauses around them, and each word's start and end."""
    words, sounds, times = tuple(map(str, rng.choice(list(LEXICON), 2))), [""] * 12, []
    for word in words:
        start = len(sounds)
        sounds += [token for token in LEXICON[word].split() for _ in range(rng.integers(8, 14))]
        times.append((start / 100, len(sounds) / 100))
        sounds += [""] * 12
    frames = np.array([SOUNDS[sound] for sound in sounds]) + rng.normal(-9, 0.5, (len(sounds), 80))
    return Utterance(name, name[-1], words, 1.0, frames.astype(np.float16)), times


@pytest.fixture(scope="module")
def corpus(cli, tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("données à moi"), np.random.default_rng(0)
    (folder / "lexicon.txt").write_text("".join(f"{word} {tokens}\n" for word, tokens in LEXICON.items()))
    cli("prepare-lang", "--lexicon", folder / "lexicon.txt", "--silence", "SIL", folder / "lang")
    train, dev = ([speak(f"{part}{index:02}", rng) for index in range(size)] for part, size in (("t", 40), ("d/", 6)))
    write_features(folder / "train", Fbank(), [utterance for utterance, _ in train])
    write_features(folder / "dev", Fbank(), [utterance for utterance, _ in dev])

    def arguments(model, options, feats=folder / "train"):
        return ["train", folder / "lang", feats, model, "--dev", folder / "dev", *f"{TINY} {options}".split()]

    return SimpleNamespace(
        lang=folder / "lang", dev=folder / "dev", train=[u for u, _ in train], truth=dev, arguments=arguments
    )


def same_model(one, other):
    return all((one / name).read_bytes() == (other / name).read_bytes() for name in ("weights.pt", "hmms.bin"))


def log_of(model):
    return [json.loads(line) for line in (model / "log.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(
    "options",
    [
        "--topology ctc",
        "--topology hmm2 --normalise speaker --mmi-order 2 --adapt utterance",
        "--topology hmm2 --context triphone --leaves 8 --leaf-count 5 --transitions learned",
        "--topology lr2-sil --context biphone --leaves 6 --leaf-count 5 --transitions learned --prior additive",
    ],
)
def test_a_model_learns_to_recognise_and_align(options, corpus, cli, tmp_path):
    model, out = tmp_path / "model", tmp_path / "out"
    cli(*corpus.arguments(model, f"--epochs 16 {PLAIN} {options}"))
    cli("compile-hlg", corpus.lang, tmp_path / "graph", "--model", model)
    cli("compute-emissions", model, corpus.dev, tmp_path / "dev.npz")
    cli("decode", tmp_path / "graph", tmp_path / "dev.npz", out, "--model", model)
    assert read_transcripts(out / "text") == {u.id: list(u.words) for u, _ in corpus.truth}
    assert [row["epoch"] for row in log_of(model)] == list(range(1, 17))
    info = TrainedModel.load(model).info
    assert (info.hmms.num_units > 5) == ("--context" in options) and info.hmms.costs.any() == ("learned" in options)

    cli("align", corpus.lang, model, corpus.dev, tmp_path / "ali", "--textgrid")
    words, phones = ([row for _, row in read_fields(tmp_path / "ali" / f"{tier}.ctm")] for tier in ("words", "phones"))
    assert [(row[0], row[4]) for row in words] == [(u.id, word) for u, _ in corpus.truth for word in u.words]
    assert [row[4] for row in phones if row[4] != "SIL"] == " ".join(LEXICON[row[4]] for row in words).split()
    for row, (start, end) in zip(words, [pair for _, times in corpus.truth for pair in times], strict=True):
        assert start - 0.05 < float(row[2]) + float(row[3]) / 2 < end + 0.05
    assert f'text = "{words[0][4]}"' in (tmp_path / "ali" / "d%2F00.TextGrid").read_text()
    for shard in (1, 2):
        cli("align", corpus.lang, model, corpus.dev, tmp_path / f"ali{shard}", "--shard", f"{shard}/2")
    parts = [(tmp_path / name / "words.ctm").read_text() for name in ("ali", "ali1", "ali2")]
    assert parts[0] == parts[1] + parts[2]


def test_anchored_training_finds_the_true_times(corpus, cli, tmp_path):
    cli(*corpus.arguments(tmp_path / "model", f"--epochs 16 {PLAIN} --topology lr2-sil --layers 3"))
    cli("align", corpus.lang, tmp_path / "model", corpus.dev, tmp_path / "ali")
    found = np.cumsum([list(map(float, row[2:4])) for _, row in read_fields(tmp_path / "ali" / "words.ctm")], 1)
    assert np.abs(found - [pair for _, times in corpus.truth for pair in times]).mean() < 0.015


def test_the_anchors_gaussians_are_those_of_the_frames_aligned_to_them(corpus):
    anchor, utterances = Anchor(2, 3, 0.5, torch.device("cpu")), corpus.train[:4]
    lengths = np.array([len(u.frames) for u in utterances])
    frames = torch.from_numpy(pad_frames([u.frames for u in utterances]))
    mask = frame_mask(torch.from_numpy(lengths), frames.shape[1])
    batch, moments = (frames, torch.from_numpy(lengths), torch.zeros_like(mask)), _moments(frames, mask, 3)
    real, first = moments[:, :, 0] == 1, (torch.arange(len(moments)) % 3 == 0)[:, None]
    assert real.sum(0).tolist() == [-(-len(u.frames) // 3) for u in utterances]
    posteriors = torch.stack([real & first, real & ~first], 2).float()
    (anchor.guide(*batch) * posteriors).sum().backward()
    anchor.learn(anchor.statistics(1e-6))  # a million times the frames, which leaves the prior no say
    x = moments[:, :, 1:27]
    parts = [x[posteriors[:, :, column] == 1] for column in (0, 1)]
    normals = [torch.distributions.Normal(part.mean(0), part.std(0, correction=0).clamp(min=1)) for part in parts]
    scores = torch.stack([normal.log_prob(x[real]).sum(1) for normal in normals], 1)
    expected = 0.5 * (scores - scores.amax(1, keepdim=True)).clamp(min=-30)
    torch.testing.assert_close(anchor.guide(*batch).detach()[real], expected, atol=1e-2, rtol=0)


def test_a_word_runs_from_its_first_tokens_first_frame_to_its_last_tokens_last(corpus):
    lang = Lang.load(corpus.lang)
    frames = [
        lang.tokens.ids.get(token, 0) for token in ["_", "A", "A", "_", "B", "B", "C", "A", "_", "SIL", "_", "A", "B"]
    ]
    emissions = np.where(np.eye(lang.num_tokens)[frames], 0, -np.inf)
    aligner = Aligner(Hmms.for_tokens(TOPOLOGIES["ctc"], lang.num_tokens), None, 0.03, lang.silence, lang.sil_prob)
    units = aligner.follow(list(map(TranscriptGraphs(lang).pronunciations, ("ab", "ca", "ab"))), emissions)
    assert units["word"].tolist() == [0, 0, 1, 1, -1, 2, 2] and not units["misfit"].any()
    assert units[["start", "end"]].tolist() == [(1, 3), (4, 6), (6, 7), (7, 8), (9, 10), (11, 12), (12, 13)]


def test_a_run_that_is_stopped_again_and_again_ends_with_the_same_weights(corpus, cli, tmp_path, monkeypatch):
    options = "--epochs 4 --average 0.5 --transitions learned --context triphone --leaf-count 5 --checkpoint-seconds 0"
    options += " --anchor 0.1 --adapt utterance"
    cli(*corpus.arguments(tmp_path / "whole", options))
    step, calls, output = Trainer._step, [], ""

    def mortal(*arguments):
        step(*arguments)
        calls.append(None)
        if len(calls) % 5 == 0:
            raise KeyboardInterrupt

    monkeypatch.setattr(Trainer, "_step", mortal)
    while not (tmp_path / "broken" / "model.json").exists():
        output += CliRunner().invoke(main, list(map(str, corpus.arguments(tmp_path / "broken", options)))).output
        assert len(calls) < 50, output
    assert "resuming after 0 epochs and 4 steps" in output and len(calls) > 15
    assert same_model(tmp_path / "whole", tmp_path / "broken")
    assert [row["train_loss"] for row in log_of(tmp_path / "whole")] == [
        row["train_loss"] for row in log_of(tmp_path / "broken")
    ]
    monkeypatch.undo()
    assert "starts afresh" in cli(*corpus.arguments(tmp_path / "broken", "--epochs 1"))
    assert not (tmp_path / "broken" / "tree.bin").exists() and len(log_of(tmp_path / "broken")) == 1


def test_the_model_is_the_mean_of_the_last_steps_weights(corpus, cli, tmp_path, monkeypatch):
    step, seen = Trainer._step, []

    def watched(trainer, shared, batch, share):
        step(trainer, shared, batch, share)
        seen.append((share, trainer.network.head.output.weight.detach().clone()))

    monkeypatch.setattr(Trainer, "_step", watched)
    cli(*corpus.arguments(tmp_path, "--epochs 2 --average 0.5"))
    expected = torch.stack([weight for share, weight in seen if share > 0.5]).mean(0)
    torch.testing.assert_close(TrainedModel.load(tmp_path).network.head.output.weight, expected)


def test_bad_utterances_are_named_and_never_reach_the_weights(corpus, cli, tmp_path):
    first, *rest = corpus.train
    spoiled = first.frames.copy()
    spoiled[5, 5] = np.nan
    odd = [
        replace(first, id="just-fits", words=("ab",), frames=first.frames[:4]),
        replace(first, id="short", words=("ab",), frames=first.frames[:3]),
        replace(first, id="empty", words=(), frames=first.frames[:0]),
        replace(first, id="foreign", words=("ab", "zebra")),
        replace(first, id="spoiled", frames=spoiled),
    ]
    write_features(tmp_path / "feats", Fbank(), odd + rest)
    arguments = corpus.arguments(tmp_path / "model", "--epochs 1 --stretch 0 --anchor 0.1", tmp_path / "feats")
    output = cli(*arguments, "--check")
    assert "2 utterances are too short for their transcripts (empty, short)" in output
    assert "(zebra), so 1 utterances are left out (foreign)" in output and "41 of 44" in output
    assert not (tmp_path / "model").exists()
    assert "a step was skipped" in cli(*arguments)
    assert log_of(tmp_path / "model")[0]["skipped_steps"] == 1
    assert all(weight.isfinite().all() for weight in TrainedModel.load(tmp_path / "model").network.parameters())
    cli("align", corpus.lang, tmp_path / "model", tmp_path / "feats", tmp_path / "ali")
    assert set(read_transcripts(tmp_path / "ali" / "failed.txt")) == {"short", "foreign", "spoiled"}
    assert "lower --subsampling" in cli(*arguments, "--topology", "lr3", "--subsampling", 8, fails=True)


def test_what_does_not_belong_together_is_refused(corpus, cli, tmp_path):
    model = tmp_path / "model"
    assert "stage 1" in cli(*corpus.arguments(model, "", tmp_path / "none"), fails=True)
    assert "--epochs is 0" in cli(*corpus.arguments(model, "--epochs 0"), fails=True)
    assert "stage 5" in cli("compute-emissions", model, corpus.dev, tmp_path / "x.npz", fails=True)
    cli(*corpus.arguments(model, "--epochs 1"))
    (tmp_path / "lexicon.txt").write_text("AB EY B IY\nCA S IY EY\n")
    cli("prepare-lang", "--lexicon", tmp_path / "lexicon.txt", "--clean-text", "false", tmp_path / "lang")
    assert "in another case" in cli("train", tmp_path / "lang", corpus.dev, model, fails=True)
    assert "other tokens" in cli("align", tmp_path / "lang", model, corpus.dev, tmp_path / "ali", fails=True)
    assert "other tokens" in cli("compile-hlg", tmp_path / "lang", tmp_path / "graph", "--model", model, fails=True)
    (model / "weights.pt").write_bytes((model / "weights.pt").read_bytes()[:900])
    assert "weights.pt: the file is damaged" in cli(
        "compute-emissions", model, corpus.dev, tmp_path / "x.npz", fails=True
    )


def test_prose_trains_and_aligns_as_its_clean_words_do(corpus, cli, tmp_path):
    prose = [replace(u, words=(f"“{u.words[0].title()},", "—", f"{u.words[1].upper()}!”")) for u in corpus.train]
    for name, utterances in (("prose", prose), ("clean", corpus.train)):
        write_features(feats := tmp_path / f"{name}-feats", Fbank(), utterances)
        printed = cli(*corpus.arguments(tmp_path / name, "--epochs 1", feats))
        assert ("cleaning changed punctuation in 120" in printed) == (name == "prose")
        cli("align", corpus.lang, tmp_path / name, feats, tmp_path / f"{name}-times")
    assert same_model(tmp_path / "prose", tmp_path / "clean")
    assert (tmp_path / "prose-times/words.ctm").read_text() == (tmp_path / "clean-times/words.ctm").read_text()


def test_tensorboard_holds_the_logs_values(corpus, cli, tmp_path, need):
    need(importlib.util.find_spec("tensorboard"), "tensorboard")
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    for _ in range(2):
        cli(*corpus.arguments(tmp_path, "--epochs 2"))
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("dev_loss")
    assert [event.value for event in events] == pytest.approx([row["dev_loss"] for row in log_of(tmp_path)])


MORTAL = """
import os
from asr_fst.cli import run
from asr_fst.train.trainer import Trainer
step = Trainer._step
def mortal(trainer, *arguments):
    step(trainer, *arguments)
    if (trainer.progress.epoch, trainer.progress.step) == (12, 1):
        os._exit(1)
Trainer._step = mortal
run()
"""


def test_two_processes_train_one_model_and_resume_exactly(corpus, cli, tmp_path):
    options = f"--epochs 24 {PLAIN} --anchor 0.02 --transitions learned --context biphone --leaves 6 --leaf-count 5"

    def run(folder, *program):
        arguments = corpus.arguments(folder, f"{options} --checkpoint-seconds 0")
        return subprocess.run(
            full_command([*program, *arguments], Resources(processes=2)), capture_output=True, text=True
        )

    (mortal := tmp_path / "mortal.py").write_text(MORTAL)
    broken, tmp_path = tmp_path / "broken", tmp_path / "whole"
    done = run(tmp_path, "-m", "asr_fst")
    assert done.returncode == 0 and done.stderr.count("in 2 process(es)") == 1, done.stderr
    assert run(broken, mortal).returncode
    assert "resuming after 12 epochs and 1 steps" in run(broken, "-m", "asr_fst").stderr
    assert same_model(broken, tmp_path)
    rows = log_of(tmp_path)
    assert len(rows) == 24 and rows[-1]["dev_loss"] < rows[0]["dev_loss"] / 3
    assert TrainedModel.load(tmp_path).info.hmms.num_units == 7


def test_two_slurm_nodes_train_one_model(corpus, need, tmp_path):
    need(shutil.which("sbatch") and os.geteuid() == 0, "Slurm, and root")
    job = (
        "job",
        "train",
        "--work-dir",
        tmp_path,
        "--out",
        tmp_path / "m",
        "--cmd",
        "slurm",
        "--nodes",
        2,
        "--processes",
        1,
    )
    train = root() / "steps/train.py", *corpus.arguments(tmp_path / "m", f"--epochs 8 {PLAIN} --workers 1")[1:]
    command = root() / ".ci/with-slurm", "--two-nodes", sys.executable, "-m", "asr_fst", *job, "--", *train
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 and done.stderr.count("in 2 process(es)") == 1, done.stderr
    assert (rows := log_of(tmp_path / "m"))[-1]["dev_loss"] < rows[0]["dev_loss"] and len(rows) == 8


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:This process .* is multi-threaded")
def test_workers_and_batches_change_no_result(corpus, cli, tmp_path):
    for workers in (0, 2):
        cli(*corpus.arguments(tmp_path / f"m{workers}", f"--epochs 3 --anchor 0.1 --workers {workers}"))
    assert same_model(tmp_path / "m0", tmp_path / "m2") and not multiprocessing.active_children()
    for seconds in (0, 4):
        cli("compute-emissions", tmp_path / "m0", corpus.dev, tmp_path / f"{seconds}.npz", "--batch-seconds", seconds)
    alone, batched = np.load(tmp_path / "0.npz"), np.load(tmp_path / "4.npz")
    assert list(alone) == list(batched)
    for name in alone:
        np.testing.assert_allclose(batched[name], alone[name], atol=1e-4)


@pytest.mark.parametrize("options", ["--anchor 0.1 --mmi-order 2", "--streaming true"])
def test_a_step_asks_for_no_number_that_a_gpu_would_have_to_finish_first(corpus, cli, tmp_path, monkeypatch, options):
    step, asked = Trainer._step, []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, arguments=(), options=None):
            asked.append(operation.__name__.partition(".")[0])
            return operation(*arguments, **options or {})

    def watched(*arguments):
        with Watch():
            step(*arguments)

    monkeypatch.setattr(Trainer, "_step", watched)
    cli(*corpus.arguments(tmp_path / "m", f"--epochs 1 {options}"))
    assert "mm" in asked and not {"_local_scalar_dense", "nonzero", "masked_select", "equal"} & set(asked)


@pytest.mark.parametrize(("front_layers", "mean_of"), [(2, "all"), (3, "speech")])
@pytest.mark.parametrize(
    ("config", "subsampling"), [("small", 1), ("small", 2), ("medium", 3), ("large", 4), ("medium", 6), ("small", 8)]
)
def test_the_network_gives_the_same_alone_as_in_a_padded_batch(config, subsampling, front_layers, mean_of):
    torch.manual_seed(0)
    settings = make_settings(config, subsampling=subsampling, layers=2, front_layers=front_layers, mean_of=mean_of)[0]
    network = Network(ConvolutionalEncoder(80, settings), ColumnHead(settings.width, 7)).eval()
    features, lengths = torch.randn(4, 41, 80) + 3 * torch.randn(4, 41, 1), torch.tensor([41, 26, 12, 1])
    with torch.no_grad():
        together, frames = network(features, lengths)
        assert frames.tolist() == [-(-length // subsampling) for length in lengths.tolist()]
        for row, length in enumerate(lengths):
            alone, _ = network(features[row : row + 1, :length] + 3, length[None])
            torch.testing.assert_close(alone[0], together[row, : frames[row]], atol=1e-4, rtol=0)


@pytest.mark.parametrize("training", [False, True])
def test_adaptation_is_instance_normalisation_of_each_span(training):
    torch.manual_seed(0)
    values, lengths = 3 * torch.randn(8, 90, 5) + 2, torch.tensor([90, 90, 90, 77, 60, 41, 12, 3])
    spans = Spans.of_all_frames(frame_mask(lengths, 90).float(), lengths, 20, training)
    found, counts = spans.normalised(values), set()
    for row, length in enumerate(lengths.tolist()):
        sizes = [int(size) for size in spans.members[row].sum(0) if size]
        assert max(sizes) - min(sizes) <= 1
        parts = [
            torch.nn.functional.instance_norm(part.T[None], eps=1e-3)[0].T for part in values[row, :length].split(sizes)
        ]
        torch.testing.assert_close(found[row, :length], torch.cat(parts), atol=1e-4, rtol=0)
        counts.add(len(sizes))
    assert (len(counts) > 1) == training


def test_posteriors_are_divided_by_their_priors_without_training_again(corpus, cli, tmp_path):
    features, emissions = Features.of(Fbank(), corpus.train), {}
    for power in (0, 0.5):
        output = cli(*corpus.arguments(tmp_path, f"--epochs 3 --column-prior {power}"))
        model = TrainedModel.load(tmp_path)
        emissions[power] = np.concatenate([model.utterance_emissions(features, u) for u in corpus.train])
    assert "resuming after 3 epochs" in output
    divided = np.exp(emissions[0]) / np.sqrt(np.exp(emissions[0]).sum(0) + 1)
    np.testing.assert_allclose(np.exp(emissions[0.5]), divided / divided.sum(1, keepdims=True), atol=1e-4)


def test_speaker_normalisation_takes_off_the_speakers_mean(corpus):
    features = Features.of(Fbank(), corpus.train)
    own = corpus.train[3]
    everything = np.concatenate([u.frames for u in corpus.train if u.speaker == own.speaker], dtype=float)
    np.testing.assert_allclose(own.frames.mean(0, float) + features.speaker_offset(own), everything.mean(0), atol=1e-4)


def test_textgrids_cover_their_time_and_keep_text_as_text():
    words = [Word('say "x"', 0.1, 0.3), Word("b", 0.3, 0.4)]
    lines = [line.strip() for line in textgrid({"words": words}, 0.5).splitlines()]
    assert "intervals: size = 4" in lines
    assert [line for line in lines if line.startswith("text")] == [f'text = "{t}"' for t in ("", 'say ""x""', "b", "")]
    assert [line for line in lines if line.startswith("xmax")][2:] == [f"xmax = {t}" for t in (0.1, 0.3, 0.4, 0.5)]
    assert file_stem("../é%") == "..%2Fé%25"


def test_the_manuals_torchrun_listens_only_on_loopback(corpus, tmp_path, need):
    need(Path("/proc/net/tcp").exists(), "Linux")
    page = (Path(__file__).parents[2] / "docs/training.md").read_text()
    launcher = re.search(r"```\n([^`]*torchrun[^`]*-m asr_fst) train", page)[1].replace("\\\n", "").split()
    launcher[1:2] = sys.executable, "-m", "torch.distributed.run"
    command, addresses = ["env", *launcher, *corpus.arguments(tmp_path, "--epochs 4")], set()
    with subprocess.Popen(command, start_new_session=True, stderr=subprocess.DEVNULL) as torchrun:
        while torchrun.poll() is None:
            addresses |= listening_addresses(torchrun.pid)
            time.sleep(0.05)
    assert torchrun.returncode == 0 and addresses == {"0100007F"}  # 127.0.0.1, where the processes talk


def listening_addresses(pid):
    """Those of a process and its descendants, as /proc writes them."""
    try:
        sockets = {os.readlink(link) for link in Path(f"/proc/{pid}/fd").iterdir()}
        children = [
            child for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()
        ]
    except OSError:  # It has just ended, or closed a file.
        return set()
    rows = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()[1:]]
    own = {row[1].split(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets}
    return own.union(*map(listening_addresses, children))
