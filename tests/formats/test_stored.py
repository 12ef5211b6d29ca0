"""Files of each format version still open. The folders here were written by that version: never write them again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

V1 = Path(__file__).parent / "v1"
CTM = ["u 1 0.000 0.100 WE", "u 1 0.120 0.100 GO", "u 1 0.240 0.100 SEA"]


def times(folder):
    return [" ".join(line.split()[:5]) for line in (folder / "ctm").read_text().splitlines()]


@pytest.mark.parametrize("graph", ["graph", "plain.wfst", "static.wfst", "factored.wfst"])
def test_graphs_of_version_1(graph, cli, tmp_path):
    cli("decode", V1 / graph, V1 / "emissions.npz", tmp_path)
    assert times(tmp_path) == CTM


def test_a_lang_dir_and_lattices_of_version_1(cli, tmp_path):
    cli("compile-hlg", V1 / "lang", V1 / "lm.arpa", tmp_path / "graph", "--topology", "hmm2")
    cli("decode", tmp_path / "graph", V1 / "emissions.npz", tmp_path / "decoded")
    cli("rescore", V1 / "decoded", V1 / "lm.arpa", tmp_path / "rescored")
    assert times(tmp_path / "decoded") == times(tmp_path / "rescored") == CTM


def test_features_and_a_model_of_version_1(cli, tmp_path):
    cli("compute-emissions", V1 / "model", V1 / "features", tmp_path / "new.npz")
    new, old = np.load(tmp_path / "new.npz"), np.load(V1 / "model-emissions.npz")
    assert sorted(new) == ["a", "b"]
    for name in new:
        np.testing.assert_allclose(new[name], old[name], atol=0.01)
    cli("compile-hlg", V1 / "lang", V1 / "lm.arpa", tmp_path / "graph", "--model", V1 / "model")


def test_training_goes_on_from_a_checkpoint_of_version_1(cli, tmp_path):
    shutil.copy(V1 / "checkpoint.pt", tmp_path)
    options = "--width 8 --layers 1 --front-channels 2 --kernel 3 --epochs 4 --precision float32 --transitions learned"
    assert "resuming after 1 epochs and 1 steps" in cli(
        "train", V1 / "lang", V1 / "features", tmp_path, *options.split()
    )
    assert json.loads((tmp_path / "model.json").read_text())["network"]["front_layers"] == 2
    assert "already trained" in cli("train", V1 / "lang", V1 / "features", tmp_path, *options.split())


@pytest.mark.parametrize(
    ("change", "message"),
    [(('"version": 1', '"version": 99'), "version 99 needs a newer asr-fst"), (("{", "["), "the file is damaged")],
)
@pytest.mark.parametrize(
    "name", ["lang/lang.json", "model/model.json", "features/features.json", "decoded/decode.json"]
)
def test_a_newer_or_damaged_file_is_named(name, change, message, cli, tmp_path):
    shutil.copytree(V1, tmp_path, dirs_exist_ok=True)
    path = tmp_path / name
    path.write_text(path.read_text().replace(*change))
    if name.startswith("decoded"):
        output = cli("rescore", path.parent, V1 / "lm.arpa", tmp_path / "out", fails=True)
    else:
        output = cli("align", *(tmp_path / part for part in ("lang", "model", "features", "out")), fails=True)
    assert f"{path}: " in output and message in output and output.count("Error") == 1
