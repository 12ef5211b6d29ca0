"""The frame shift, the context tree and tuned settings travel with the files."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from tones import ToneModel, speak

from asr_fst.errors import InputError
from asr_fst.features.fbank import Fbank
from asr_fst.features.feature_dir import Features
from asr_fst.fst.symbols import SymbolTable
from asr_fst.hmm.context_tree import ContextTree
from asr_fst.hmm.hmms import Hmms
from asr_fst.hmm.topology import get_topology
from asr_fst.lang.lang import Lang
from asr_fst.nn.model_dir import ModelInfo
from asr_fst.nn.settings import NetworkSettings
from asr_fst.nn.trained import TrainedModel
from asr_fst.recognize import emissions
from asr_fst.recognize.greedy import greedy_words
from asr_fst.recognize.recognizer import Recognizer
from asr_fst.search.emissions import Emissions, write_emissions
from asr_fst.search.load import load_graph, load_settings
from asr_fst.search.settings import SearchSettings


def save_model(folder, subsampling=3, split_after=None):
    """A random model of `lang`. With `split_after`, the last token has a second unit, after that token."""
    lang = Lang.load("lang")
    size, tree = lang.num_tokens, None
    if split_after:
        units = np.tile(np.arange(size)[:, None], (size, 1, size))
        units[split_after, -1] = size
        tree = ContextTree(units)
    hmms = Hmms.for_tokens(get_topology("ctc"), size + bool(tree))
    network = NetworkSettings(subsampling=subsampling, front_channels=2, front_layers=2, width=8, layers=1)
    info = ModelInfo(SymbolTable(lang.tokens.symbols[:size]), hmms, tree, Fbank(), network, "utterance")
    Path(folder).mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    TrainedModel.untrained(info, torch.device("cpu")).save(Path(folder))


def data_dir(cli, **recordings):
    Path("wav").mkdir()
    for name, samples in recordings.items():
        soundfile.write(f"wav/{name}.wav", samples, 8000, "FLOAT")
    Path("table.csv").write_text("audio,text\n" + "".join(f"wav/{name}.wav,WE\n" for name in recordings))
    cli("prepare-data", "table.csv", "data")


@pytest.fixture(autouse=True)
def system(cli, tmp_path, monkeypatch):
    """`said` is the word WE, from frame 10."""
    monkeypatch.chdir(tmp_path)
    Path("lexicon").write_text("WE w i\nGO g o\n")
    cli("prepare-lang", "--lexicon", "lexicon", "lang")
    save_model("exp/model")
    cli("compile-hlg", "lang", "exp/graph")
    lang = Lang.load("lang")
    said = np.where(np.eye(lang.num_tokens)[[0] * 10 + lang.spell("WE")], 0, -20).astype(np.float32)
    np.savez("plain.npz", u=said)
    return said


def test_word_times_take_the_first_frame_shift_that_is_known(system, cli):
    def start(*args):
        printed = cli("decode", *args[:2], "out", *args[2:])
        return float(Path("out/ctm").read_text().split()[2]), "Warning" in printed

    write_emissions("ours.npz", [("u", system)], 0.08)
    cli("compile-hlg", "lang", "knowing", "--model", "exp/model")
    cli("export-blob", "knowing", "knowing.wfst")
    cli("export-blob", "lang", "factored.wfst", "--model", "exp/model")
    assert start("exp/graph", "plain.npz") == (0.2, True)
    assert {start(graph, "plain.npz") for graph in ("knowing", "knowing.wfst", "factored.wfst")} == {(0.3, False)}
    assert start("exp/graph", "plain.npz", "--model", "exp/model") == (0.3, False)
    assert start("knowing", "ours.npz") == (0.8, False)
    assert start("knowing", "ours.npz", "--frame-shift", 0.01) == (0.1, False)
    assert "another model made it" in cli("decode", "knowing", "ours.npz", "out", "--model", "exp/model", fails=True)


def test_the_frame_shift_of_files_of_emissions(system):
    write_emissions("all/a.npz", [("a", system)], 0.04)
    assert list(np.load("all/a.npz")) == ["a"] and Emissions("all").frame_shift == 0.04
    write_emissions("all/b.npz", [("b", system)], 0.03)
    with pytest.raises(InputError, match="0.03 s apart"):
        Emissions("all")

    def commented(comment):
        with zipfile.ZipFile("plain.npz", "a") as archive:
            archive.comment = comment
        return Emissions("plain.npz").frame_shift

    assert commented(b"my notes") is None
    for comment, message in (b'{"version": 2, "frame_shift": 1}', "newer"), (b'{"frame_shift": ', "damaged"):
        with pytest.raises(InputError, match=message):
            commented(comment)


def test_a_graph_of_another_tree_is_refused_and_passed_over(cli):
    save_model("exp/model", split_after=1)
    cli("compile-hlg", "lang", "exp/model/graph", "--model", "exp/model")
    cli("export-blob", "exp/model/graph", "tree.wfst")
    assert Recognizer("exp/model").graph.tree == Recognizer("exp/model", "tree.wfst").graph.tree != "none"
    save_model("exp/model", split_after=2)
    for graph in (None, "tree.wfst"):
        with pytest.raises(InputError, match="different context trees"):
            Recognizer("exp/model", graph)
    save_model("exp/model")
    assert Recognizer("exp/model").graph.num_columns == load_graph("exp/graph").num_columns


def test_tuned_settings_hold_unless_they_are_given(cli):
    tuned = {
        "lm_weight": 0.3,
        "word_penalty": -1,
        "transition_weight": 0.5,
        "beam": 9,
        "min_active": 20,
        "max_active": 99,
    }
    Path("exp/model/weights.json").write_text(json.dumps({"version": 1, "sweep": [], "errors": 3} | tuned))
    for place in ("exp/model", "exp/model/weights.json"):
        cli("decode", "exp/graph", "plain.npz", "out", "--weights-from", place, "--beam", 20)
        assert json.loads(Path("out/decode.json").read_text()).items() >= (tuned | {"beam": 20}).items()
    assert Recognizer("exp/model", lm_weight=1).settings == SearchSettings(**tuned | {"lm_weight": 1}, lattices=True)
    assert load_settings("exp/model", {"max_active": 5}).min_active == 5
    shutil.copy("lexicon", "bad.json")
    assert "line 1: this is not JSON" in cli(
        "decode", "exp/graph", "plain.npz", "o", "--weights-from", "bad.json", fails=True
    )
    for text in ('{"beam": "wide"}', '{"max_active": 1.5}', '{"lm_weight": NaN}', "[]", "{}"):
        Path("bad.json").write_text(text)
        with pytest.raises(InputError, match="^bad.json: "):
            load_settings("bad.json", {})


@pytest.mark.parametrize("extra", [-1, 1])
def test_long_audio_is_cut_and_its_times_do_not_drift(cli, monkeypatch, extra):
    class Uneven(ToneModel):
        """Gives a frame too few, as wav2vec 2.0 does, or too many."""

        def emissions(self, samples):
            assert len(samples) <= 30 * 8000
            return super().emissions(np.pad(samples, (0, 160))[: len(samples) + 160 * extra])

    monkeypatch.setattr(emissions, "load_acoustic_model", lambda *_: Uneven())
    short = np.tile(speak("WE GO UP NOW ,"), 12)[: 30 * 8000]
    data_dir(cli, long=np.tile(speak("WE GO UP NOW ,"), 100), short=short)
    cli("compute-emissions", "tones", "data", "e.npz")
    found = Emissions("e.npz")
    long, own_short = (found[name] for name in sorted(found))
    best = greedy_words(long, ToneModel.tokens)
    assert best.words == ["WE", "GO", "UP", "NOW"] * 100 and best.starts[::4] == list(range(0, 13500, 135))
    assert np.array_equal(own_short, Uneven().emissions(short)) and found.frame_shift == 0.02


def test_long_features_are_cut_where_they_are_quiet(cli, monkeypatch):
    data_dir(cli, long=np.tile(speak("WE GO UP NOW ,"), 40), short=speak("WE GO"))
    cli("compute-fbank", "data", "feats")
    features, model = Features.load("feats"), TrainedModel.load("exp/model")
    (long, short), lengths, run = features.utterances, [], TrainedModel.utterance_emissions
    expected = run(model, features, short)
    monkeypatch.setattr(
        TrainedModel, "utterance_emissions", lambda *args: lengths.append(len(args[2].frames)) or run(*args)
    )
    cli("compute-emissions", "exp/model", "feats", "e.npz")
    found = Emissions("e.npz")
    assert np.array_equal(found[short.id], expected) and found.frame_shift == 0.03
    assert max(lengths) <= 3000 and sum(lengths[:-1]) == 10800 and abs(len(found[long.id]) - 3600) <= 1
    assert all(cut % 270 == 0 or cut % 270 >= 160 for cut in np.cumsum(lengths[:-1]))
