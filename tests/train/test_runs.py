"""What `train` does with the run that its folder holds, with edited transcripts and with long utterances."""

import fcntl
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from asr_fst.features.fbank import Fbank
from asr_fst.features.feature_dir import Features, write_features
from asr_fst.features.utterances import Utterance
from asr_fst.nn.trained import load_tensors, save_tensors
from asr_fst.textio import read_transcripts


def utterance(name, frames, words):
    return Utterance(name, "s", ("ab",) * words, 1.0, np.random.default_rng(frames).normal(size=(frames, 80)))


@pytest.fixture
def train(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("lexicon").write_text("ab a b\nba b a\n")
    cli("prepare-lang", "--lexicon", "lexicon", "lang")
    write_features("feats", Fbank(), [utterance(f"u{i}", 60 + i, 2) for i in range(6)])

    def run(options="", feats="feats", model="m", fails=False):
        tiny = f"--layers 1 --width 8 --front-channels 2 --epochs 3 {options}"
        return cli("train", "lang", feats, model, *tiny.split(), fails=fails)

    return run


def files(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("[!.]*") if path.is_file()}


def log_of(folder):
    return [json.loads(line) for line in Path(folder, "log.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("options", ["", "--context biphone --leaves 3 --leaf-count 1"])
def test_more_epochs_go_on(train, options):
    train(options)
    before = files("m")
    assert "already trained" in train(options) and files("m") == before and not Path("m.1").exists()
    output = train(f"{options} --epochs 10")
    assert "--epochs was 3 and is 10" in output and "resuming after 3 epochs" in output
    assert log_of("m")[:3] == log_of("m.1") and len(log_of("m")) == 10 and files("m.1") == before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--epochs 2", "--epochs was 3 and is 2"),
        ("--epochs 4 --width 16", "--width was 8 and is 16"),
        ("--topology ctc", "the topology changed"),
    ],
)
def test_after_another_change_the_old_model_is_kept(train, cli, options, cause):
    train()
    cli("compile-hlg", "lang", "m/graph", "--model", "m")
    before = files("m")
    Path("m/notes.txt").write_text("mine")
    output = train(options)
    assert cause in output and "starts afresh" in output and str(Path("m.1").resolve()) in output
    assert files("m.1") == before and Path("m/notes.txt").exists()
    assert Path("m.1/graph/HLG.bin").exists() and not Path("m/graph").exists()
    Path("m/checkpoint.pt").unlink()
    assert "no checkpoint" in train(options) and Path("m.2/weights.pt").exists()


def test_a_new_setting_or_an_unused_word_orphans_no_checkpoint(train, cli):
    train()
    state = load_tensors(Path("m/checkpoint.pt"))
    del state["run"]["warp"]
    save_tensors(state, Path("m/checkpoint.pt"))
    Path("lexicon").write_text("aa a a\nab a b\n")
    cli("prepare-lang", "--lexicon", "lexicon", "lang")
    assert "already trained" in train()
    assert "--warp was not recorded and is 1" in train("--warp 1")
    Path("lang/lexicon.txt").write_text("ab a a b\n")
    assert "the lexicon changed" in train("--warp 1")


@pytest.mark.parametrize("names", [["weights.pt"], ["checkpoint.pt"], ["model.json", "weights.pt"], ["notes.txt"]])
def test_a_foreign_folder_is_refused(train, names):
    Path("m").mkdir()
    for name in names:
        Path("m", name).write_text("mine")
    train(fails=True)
    assert files("m") == dict.fromkeys(names, b"mine")


def test_two_runs_cannot_share_a_model_dir(train):
    Path("m").mkdir()
    with open("m/.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "another run is using" in train(fails=True)


@pytest.mark.parametrize("feats", ["data/fbank/train", "elsewhere"])
def test_edited_transcripts_need_no_new_features(train, cli, feats):
    for name in "uvw":
        soundfile.write(f"{name}.wav", np.random.default_rng(0).normal(0, 0.1, 8000), 16000)
    Path("c.csv").write_text("u.wav,ab\nv.wav,ab\nw.wav,ab\n")
    cli("prepare-data", "c.csv", "first/data/train")
    cli("compute-fbank", "first/data/train", f"first/{feats}")
    train(feats=f"first/{feats}")
    shutil.copytree("first", "copy")
    Path("copy/data/train/text").write_text("u ba ab\nv ab\n")
    output = train(feats=f"copy/{feats}")
    assert "the transcripts changed" in output and "left out: w" in output
    cli("align", "lang", "m", f"copy/{feats}", "aligned")
    assert [line.split()[4] for line in Path("aligned/words.ctm").read_text().splitlines()] == ["ba", "ab", "ab"]
    shutil.rmtree("first/data/train")
    assert len(Features.load(f"first/{feats}").with_current_texts().utterances) == 3


def test_an_utterance_that_is_too_long_is_named_and_left_out(train, cli):
    long = [utterance("hour", 360_000, 9000), utterance("quiet", 70_000, 1)]
    write_features("long", Fbank(), [*Features.load("feats").utterances, *long])
    for options in ("--check", ""):
        output = train(options, "long")
        assert "2 utterances are too long to train on (hour, quiet)" in output and "6 of 8" in output
    assert "aligned 7 of 8" in cli("align", "lang", "m", "long", "aligned")
    assert read_transcripts("aligned/failed.txt")["hour"][:2] == ["too", "long;"]


def test_a_users_noise_and_rooms_are_heard_and_recorded(train):
    rng = np.random.default_rng(0)
    for name, sound in (
        ("noise", rng.normal(0, 0.1, 9000)),
        ("rooms", rng.normal(0, 0.1, 900) * 0.99 ** np.arange(900)),
    ):
        Path(name).mkdir()
        soundfile.write(f"{name}/a.wav", sound, 16000)
    train("--epochs 1")
    assert "the noise changed" in train("--epochs 1 --noise-dir noise")
    assert "the set of rooms changed" in train("--epochs 1 --noise-dir noise --rir-dir rooms")
    assert len({Path(name, "weights.pt").read_bytes() for name in ("m", "m.1", "m.2")}) == 3
