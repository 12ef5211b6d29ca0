"""What the release with version 2 of the model dir stored still opens. Never write the folder here again.

Its six utterances are beeps, a tenth of a second for each letter. `stopped` is `model`'s run, ended in its 21st epoch.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import asr_fst
from asr_fst.data.datadir import DataDir
from asr_fst.textio import read_transcripts

OPTIONS = (
    "--width 16 --layers 1 --front-channels 2 --kernel 3 --precision float32 --batch-seconds 2 --learning-rate 0.03 "
    "--time-mask 0 --bin-mask 0 --topology lr2 --transitions learned --context biphone --leaves 5 --leaf-count 1"
)


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "v2", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def is_right(folder):
    return read_transcripts(f"{folder}/text") == read_transcripts("data/text")


@pytest.mark.parametrize("graph", ["graph", "export/graph.wfst", "plain.wfst"])
def test_graphs_and_emissions(graph, cli):
    cli("decode", graph, "emissions.npz", "out", "--model", "model", "--lattices")
    found, stored = (np.loadtxt(f"{folder}/ctm", usecols=(2, 3, 5)) for folder in ("out", "decoded"))
    assert is_right("out") and found == pytest.approx(stored, abs=0.005)


def test_a_factored_blob():
    log_probs = np.log(np.eye(4)[[0, 1, 2, 0, 3, 1, 1]] + 1e-4)
    assert asr_fst.Search(asr_fst.load_graph("factored.wfst")).decode(log_probs).text == "ab ca"


def test_data_lang_lm_lattices_and_weights(cli):
    assert DataDir.load("data").describe().startswith("6 utterances, 2 speakers")
    for lm in ("G.fst", "lm.arpa"):
        cli("compile-hlg", "lang", lm, "new", "--model", "model")
        cli("decode", "new", "emissions.npz", "out", "--weights-from", "export")
        cli("rescore", "decoded", lm, "again", "--weights-from", "rescored")
        assert is_right("out") and Path("again/ctm").read_text() == Path("rescored/ctm").read_text()


def test_features_a_model_and_its_export(cli):
    cli("compute-emissions", "model", "features", "new.npz")
    for name, old in np.load("emissions.npz").items():
        np.testing.assert_allclose(np.load("new.npz")[name], old, atol=0.01)
    beeps = [0.3 * np.sin(np.arange(1600) * hertz * np.pi / 8000) for hertz in (1200, 2800, 400, 1200)]
    samples = np.concatenate([np.pad(np.concatenate(word), 480) for word in (beeps[:2], beeps[2:])])
    samples += np.random.default_rng(0).normal(0, 0.003, len(samples))
    for model in ("model", "export"):
        assert asr_fst.Recognizer(model).transcribe(samples, 16000).text == "bc ab"


@pytest.mark.parametrize("epochs", [30, 34])
def test_a_stopped_run_goes_on(epochs, cli):
    output = cli("train", "lang", "features", "stopped", *OPTIONS.split(), "--epochs", epochs)
    assert "resuming after 20 epochs and 1 steps" in output and not Path("stopped.1").exists()
    rows = [json.loads(line) for line in Path("stopped/log.jsonl").read_text().splitlines()]
    unbroken = [json.loads(line) for line in Path("model/log.jsonl").read_text().splitlines()]
    assert len(rows) == epochs and rows[19]["train_loss"] == unbroken[19]["train_loss"]
    assert epochs != 30 or rows[20]["train_loss"] == pytest.approx(unbroken[20]["train_loss"], rel=0.01)


def test_a_stopped_run_of_other_settings_is_kept(cli):
    before = Path("stopped/checkpoint-tied.pt").read_bytes()
    assert "starts afresh" in cli("train", "lang", "features", "stopped", *OPTIONS.split(), "--epochs", 2)
    assert Path("stopped.1/checkpoint-tied.pt").read_bytes() == before


def test_commands_run_again_over_these_outputs(cli):
    Path("lang/notes.txt").write_text("mine")
    Path("decoded/text").write_text("u0 corrected\n")
    cli("prepare-lang", "--transcripts", "data/text", "lang")
    cli("train-lm", "data/text", "lm.arpa", "--utterance-ids")
    cli("arpa-to-fst", "lang", "lm.arpa", "G.fst")
    cli("compute-emissions", "model", "features", "emissions.npz")
    cli("decode", "graph", "emissions.npz", "decoded")
    cli("export-blob", "graph", "export/graph.wfst", "--layout", "plain")
    cli("export-onnx", "model", "export")
    assert Path("lang/notes.txt").read_text() == "mine" and is_right("decoded")
    assert Path("decoded/.backup/1/text").read_text() == "u0 corrected\n" and not Path("decoded/lattices.zip").exists()
