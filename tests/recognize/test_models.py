"""Transcription with real back ends."""

import importlib.util
import json
import os
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

from asr_fst.errors import InputError
from asr_fst.features.fbank import Fbank
from asr_fst.hmm.hmms import Hmms
from asr_fst.hmm.topology import get_topology
from asr_fst.lang.lang import Lang
from asr_fst.nn.model_dir import ModelInfo
from asr_fst.nn.settings import NetworkSettings
from asr_fst.nn.trained import TrainedModel
from asr_fst.recognize.acoustic import load_acoustic_model
from asr_fst.search.emissions import Emissions

NOISE = np.random.default_rng(0).normal(0, 0.1, 15360).astype(np.float32)


@pytest.fixture
def tiny(need, tmp_path, monkeypatch):
    """A random wav2vec 2.0 network in the folder `tiny`, whose blank is its last output."""
    need(importlib.util.find_spec("transformers"), "transformers")
    import transformers

    monkeypatch.chdir(tmp_path)
    Path("vocab.json").write_text(json.dumps({"a": 0, "b": 1, "|": 2, "[UNK]": 3, "[PAD]": 4}))
    marks = {"unk_token": "[UNK]", "pad_token": "[PAD]", "bos_token": None, "eos_token": None}
    transformers.Wav2Vec2CTCTokenizer("vocab.json", **marks).save_pretrained("tiny")
    transformers.Wav2Vec2FeatureExtractor(do_normalize=False).save_pretrained("tiny")
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    torch.manual_seed(0)
    config = transformers.Wav2Vec2Config(vocab_size=5, pad_token_id=4, conv_dim=[4] * 7, **sizes)
    network = transformers.Wav2Vec2ForCTC(config).eval()
    network.save_pretrained("tiny")
    return network


def test_the_blank_moves_to_the_front(tiny):
    model = load_acoustic_model("tiny", "float32")
    assert (model.tokens.symbols, model.frame_shift) == (("<blk>", "a", "b", "|", "[UNK]"), 0.02)
    expected = tiny(torch.from_numpy(NOISE)[None]).logits[0].log_softmax(1).detach().numpy()
    assert model.emissions(NOISE) == pytest.approx(np.roll(expected, 1, axis=1), abs=1e-5)
    assert len(model.emissions(NOISE[:3])) > 0


def test_a_plain_text_is_enough_for_lang_lm_and_graph(tiny, cli):
    Path("prose").write_text("Abba, BAA 42 cab!\n")
    soundfile.write("noise.wav", NOISE, 16000)
    cli("prepare-lang", "--model", "tiny", "--text", "prose", "lang")
    assert Path("lang/text.txt").read_text() == "abba baa <unk> <unk>\n"
    assert Path("lang/lexicon.txt").read_text() == "abba a b b a |\nbaa b a a |\n"
    cli("train-lm", "lang/text.txt", "lm.arpa")
    cli("compile-hlg", "lang", "lm.arpa", "graph", "--open-vocabulary", "--unknown-cost", 0)  # No word comes twice.
    small = "--lm-weight", 0.15, "--beam", 12
    cli("transcribe", "tiny", "noise.wav", "--graph", "graph", *small, "--word-penalty", -3, "-o", "by_hand")
    cli("transcribe", "tiny", "noise.wav", "--lm-text", "prose", *small, "--word-penalty", -3, "-o", "at_once")
    assert Path("by_hand").read_text() == Path("at_once").read_text() != "noise\n"


def test_pickles_and_a_models_own_code_are_not_loaded(tiny):
    Path("tiny/model.safetensors").unlink()
    torch.save(tiny.state_dict(), "tiny/pytorch_model.bin")
    with pytest.raises(InputError, match="no model.safetensors"):
        load_acoustic_model("tiny")
    Path("tiny/own.py").write_text("open('ran', 'w')")
    Path("tiny/config.json").write_text(json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}))
    with pytest.raises(InputError, match="cannot be loaded"):
        load_acoustic_model("tiny")
    assert not Path("ran").exists()


def test_what_is_no_ctc_model_is_refused(tiny, tmp_path):
    tiny.wav2vec2.save_pretrained("tiny")
    for name, message in (("tiny", "not a CTC model"), (tmp_path, "not a model's folder"), (tmp_path / "x", "no such")):
        with pytest.raises(InputError, match=message):
            load_acoustic_model(name)


def test_our_model_finds_its_graph_and_agrees_with_decode(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("lexicon").write_text("WE w i\nGO g o\n")
    cli("prepare-lang", "--lexicon", "lexicon", "lang")
    lang = Lang.load("lang")
    torch.manual_seed(0)
    hmms = Hmms.for_tokens(get_topology("hmm2"), lang.num_tokens)
    network = NetworkSettings(subsampling=3, front_channels=2, front_layers=2, width=8, layers=1)
    tokens = type(lang.tokens)(lang.tokens.symbols[: lang.num_tokens])
    model = TrainedModel.untrained(ModelInfo(tokens, hmms, None, Fbank(), network, "utterance"), torch.device("cpu"))
    Path("exp/model").mkdir(parents=True)
    model.save(Path("exp/model"))
    soundfile.write("noise.wav", NOISE, 16000, "FLOAT")
    assert "no graph was found" in cli("transcribe", "exp/model", "noise.wav", fails=True)
    cli("compile-hlg", "lang", "exp/graph", "--model", "exp/model")
    np.savez("emissions.npz", noise=model.emissions(NOISE))
    cli("decode", "exp/graph", "emissions.npz", "out", "--model", "exp/model", "--word-penalty", -2, "--lattices")
    cli("transcribe", "exp/model", "noise.wav", "--word-penalty", -2, "-o", "noise.ctm")
    found, expected = (np.loadtxt(name, str) for name in ("noise.ctm", "out/ctm"))
    assert len(found) > 3 and found[:, :5].tolist() == expected[:, :5].tolist()
    assert all(0 < float(confidence) < 1 for confidence in found[:, 5])


def test_wav2vec2_on_real_speech(need, shared_data, cli, tmp_path):
    need(os.environ.get("ASR_FST_TEST_ALL"), "ASR_FST_TEST_ALL=1, since it downloads a model of 360 MB")
    folder = shared_data("librispeech") / "LibriSpeech" / "dev-clean" / "1272" / "128104"
    reference = (folder / "1272-128104.trans.txt").read_text().splitlines()[0]
    (tmp_path / "prose").write_text("We are glad to welcome the middle classes, and his gospel.\n")
    options = ("--lm-text", tmp_path / "prose", "-o", tmp_path / "out")
    cli("transcribe", "facebook/wav2vec2-base-960h", folder / f"{reference.split()[0]}.flac", *options)
    assert (tmp_path / "out").read_text() == reference + "\n"


def test_a_pretrained_models_emissions_carry_its_own_frame_shift(tiny, cli):
    tiny.config.conv_stride = [5, 2, 2, 2, 2, 4, 4]
    tiny.config.save_pretrained("tiny")
    soundfile.write("noise.wav", NOISE, 16000)
    Path("table.csv").write_text("audio,text\nnoise.wav,ab\n")
    cli("prepare-data", "table.csv", "data")
    cli("compute-emissions", "tiny", "data", "e.npz")
    assert Emissions("e.npz").frame_shift == 5 * 2**4 * 4**2 / 16000
