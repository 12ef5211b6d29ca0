"""Training on pretrained encoders and from whole models, through the commands."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from tiny_models import FAMILIES, save_tiny

from asr_fst.nn.trained import TrainedModel, load_tensors
from asr_fst.recognize.acoustic import load_acoustic_model
from asr_fst.search.emissions import Emissions

SMALL = "--width", 32, "--layers", 1, "--batch-seconds", 6
UNMASKED = "--dropout", 0, "--time-mask", 0, "--bin-mask", 0, "--learning-rate", 0.01
PITCHES = {"a": 300, "b": 1200, "c": 3000}


def say(text):
    times = np.arange(4000) / 16000
    tones = (np.sin(2 * np.pi * PITCHES.get(letter, 0) * times) * np.hanning(4000) / 4 for letter in f" {text} ")
    sound = np.concatenate(list(tones))
    return (sound + np.random.default_rng(len(sound)).normal(0, 0.003, len(sound))).astype(np.float32)


def corpus(cli, name="data", words=("a", "b", "ab", "ba"), count=12):
    rng, rows = np.random.default_rng(0), ["audio,text"]
    for number in range(count):
        soundfile.write(f"{name}{number}.wav", say(text := " ".join(rng.choice(words, 2))), 16000, "FLOAT")
        rows.append(f"{name}{number}.wav,{text}")
    Path(f"{name}.csv").write_text("\n".join(rows) + "\n")
    cli("prepare-data", f"{name}.csv", name)
    cli("prepare-lang", f"{name}_lang", "--transcripts", f"{name}/text")


@pytest.mark.parametrize(("family", "rank"), list(zip(FAMILIES, (4, 4, 0, 4, 0, 4, 0), strict=True)))
def test_every_family_trains_and_exports(family, rank, cli):
    save_tiny(family, "tiny")
    corpus(cli, count=4)
    cli("compute-fbank", "data", "feats", "--encoder", "tiny", "--train-layers", 1)
    cli("train", "data_lang", "feats", "model", "--epochs", 2, "--rank", rank, *SMALL)
    stored = load_tensors(Path("model/weights.pt"))
    assert {name.split(".")[2] for name in stored if name.startswith("top.layers")} == {"0"}
    assert any(name.endswith(".up") and weight.any() for name, weight in stored.items()) == bool(rank)
    assert not any("frozen.weight" in name or "stem" in name for name in stored)
    cli("export-onnx", "model", "export")
    sound = say("ab ba a")
    expected = load_acoustic_model("model", "float32").emissions(sound)
    assert np.exp(load_acoustic_model("export").emissions(sound)) == pytest.approx(np.exp(expected), abs=5e-3)
    assert len(expected) * load_acoustic_model("export").frame_shift == pytest.approx(len(sound) / 16000, abs=0.09)


def test_a_head_on_a_frozen_encoder_learns_aligns_and_transcribes(cli):
    save_tiny("whisper", "tiny")
    corpus(cli, words=("a", "c"), count=40)
    for shard in (1, 2):
        cli("compute-fbank", "data", f"feats/{shard}", "--encoder", "tiny", "--shard", f"{shard}/2")
    # With one layer it may settle on guessing the first word, before it can hear that.
    cli("train", "data_lang", "feats", "exp/model", "--epochs", 30, *UNMASKED, *SMALL, "--layers", 3)
    assert json.loads(Path("exp/model/model.json").read_text())["features"]["encoder"].startswith(f"{Path.cwd()}/tiny@")
    cli("compile-hlg", "data_lang", "exp/graph", "--model", "exp/model")
    soundfile.write("new.wav", say("c a"), 16000)
    assert cli("transcribe", "exp/model", "new.wav").split()[-2:] == ["c", "a"]
    cli("align", "data_lang", "exp/model", "feats", "aligned")
    assert len(Path("aligned/words.ctm").read_text().splitlines()) == 80
    for source in ("feats", "data"):
        cli("compute-emissions", "exp/model", source, f"{source}.npz")
    stored, heard = (np.exp(Emissions(f"{source}.npz")["data0"]) for source in ("feats", "data"))
    assert stored == pytest.approx(heard, abs=0.02)
    cli("export-onnx", "exp/model", "small", "--int8")
    assert np.exp(load_acoustic_model("small").emissions(soundfile.read("data0.wav")[0])) == pytest.approx(
        heard, abs=0.15
    )
    assert "tiny@" in cli("info", "exp/model")


@pytest.mark.parametrize("options", [("--topology", "lr2"), ("--topology", "ctc", "--context", "biphone")])
def test_any_topology_and_context_fit_slow_frames(options, cli):
    save_tiny("parakeet", "tiny")
    corpus(cli)
    cli("compute-fbank", "data", "feats", "--encoder", "tiny")
    cli("train", "data_lang", "feats", "model", "--epochs", 2, "--leaf-count", 2, *options, *SMALL)
    model = TrainedModel.load("model")
    assert model.frame_shift == 0.02 and model.emissions(say("a")).shape[1] == model.info.hmms.num_columns


@pytest.mark.parametrize("name", ["parakeet", "wav2vec2", "mms:deu"])
def test_a_ctc_model_starts_with_its_own_head(name, cli):
    save_tiny(*[name.partition(":")[0]] * 2)
    corpus(cli, words=("b", "bb"), count=4)
    cli("prepare-lang", "lang", "--model", name, "--transcripts", "data/text")
    cli("compute-fbank", "data", "feats", "--init", name, "--train-layers", 2)
    cli("train", "lang", "feats", "still", "--init", name, "--epochs", 1, "--learning-rate", 0)
    first, still = (load_acoustic_model(model, "float32").emissions(say("b a")) for model in (name, "still"))
    assert still == pytest.approx(first[: len(still)], abs=5e-3)
    cli("train", "lang", "feats", "model", "--init", name, "--epochs", 8, "--dev", "feats")
    losses = [json.loads(line)["dev_loss"] for line in Path("model/log.jsonl").read_text().splitlines()]
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("encoder", [(), ("--encoder", "tiny")])
def test_our_model_starts_another_with_new_tokens(encoder, cli):
    save_tiny("whisper", "tiny")
    corpus(cli, "old", ("b", "c"), 4), corpus(cli, "new", ("a", "b"), 4)
    cli("compute-fbank", "old", "old_feats", *encoder)
    cli("train", "old_lang", "old_feats", "first", "--epochs", 1, *SMALL)
    cli("compute-fbank", "new", "feats", "--init", "first")
    arguments = "train", "new_lang", "feats", "second", "--epochs", 1, "--learning-rate", 0, "--column-prior", 0
    cli(*arguments, "--init", "first")
    first, second = (TrainedModel.load(name) for name in ("first", "second"))
    rows = [m.network.head.output.weight[m.info.hmms.columns[m.tokens.ids["b"]].tolist()] for m in (first, second)]
    assert first.tokens.ids["b"] != second.tokens.ids["b"] and torch.equal(*rows)
    assert all(map(torch.equal, first.network.encoder.parameters(), second.network.encoder.parameters()))
    assert "already trained" in cli(*arguments, "--init", "first")
    assert "needs --width 32" in cli(*arguments, "--init", "first", "--width", 64, fails=True)
    assert "would be written" in cli(*arguments, "--init", "second", fails=True)
    assert "--init was the weights" in cli(*arguments, *SMALL)


def test_what_cannot_work_is_refused_with_its_cause(cli):
    save_tiny("whisper", "whisper"), save_tiny("wav2vec2", "ctc")
    corpus(cli, count=2)
    for options, cause in [
        (("--encoder", "whisper", "--train-layers", 4), "it has 3 layers"),
        (("--init", "whisper"), "not a CTC model"),
        (("--train-layers", 1), "needs --encoder"),
        (("--encoder", "./missing"), "no such folder"),
    ]:
        assert cause in cli("compute-fbank", "data", "feats", *options, fails=True)
    cli("compute-fbank", "data", "feats", "--encoder", "whisper")
    for options, cause in [
        (("--init", "ctc"), "compute-fbank --init"),
        (("--warp", 1), "a pretrained encoder needs --warp 0"),
        (("--noise-dir", "."), "not to a pretrained encoder"),
    ]:
        assert cause in cli("train", "data_lang", "feats", "model", *options, fails=True)
