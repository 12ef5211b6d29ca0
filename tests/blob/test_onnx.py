"""The export folder: ONNX against torch, transcribe without torch, and sherpa-onnx against our search."""

import importlib.util
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import torch
from toy import Toy

from asr_fst.features.fbank import Fbank
from asr_fst.fst.symbols import SymbolTable
from asr_fst.hmm.hmms import Hmms
from asr_fst.hmm.topology import TOPOLOGIES
from asr_fst.nn.model_dir import ModelInfo
from asr_fst.nn.settings import NetworkSettings
from asr_fst.nn.trained import TrainedModel
from asr_fst.recognize.onnx import OnnxModel
from asr_fst.search.load import load_graph
from asr_fst.search.search import Search

RATE = 16000


@pytest.fixture(scope="module")
def exported(tmp_path_factory, cli, need):
    """A random model with attention, as `model`, `export` and `int8`, and its `graph`."""
    need(importlib.util.find_spec("onnxscript"), "the onnx extra")
    folder = tmp_path_factory.mktemp("export é")
    toy, network = Toy(0, folder, cli), NetworkSettings(3, front_channels=4, width=32, layers=1, heads=2)
    torch.manual_seed(0)
    info = ModelInfo(
        SymbolTable(toy.tokens), Hmms.for_tokens(TOPOLOGIES["ctc"], 5), None, Fbank(), network, "utterance"
    )
    model = TrainedModel.untrained(info, torch.device("cpu"))
    model.network.head.output.weight.data *= 6
    model.save(folder / "model")
    cli("compile-hlg", toy.lang, toy.arpa, folder / "graph", "--model", folder / "model")
    cli("export-blob", folder / "graph", folder / "export/graph.wfst", "--model", folder / "model")
    cli("export-onnx", folder / "model", folder / "export")
    cli("export-onnx", folder / "model", folder / "int8", "--int8")
    return folder, model


def tones(seed, seconds):
    rng = np.random.default_rng(seed)
    pitch = rng.uniform(100, 4000, 100).repeat(RATE // 10)[: int(seconds * RATE)]
    return (0.3 * np.sin(2 * np.pi * pitch.cumsum() / RATE) + 0.01 * rng.standard_normal(len(pitch))).astype(np.float32)


@pytest.mark.parametrize("seconds", [0.01, 0.02, 0.04, 0.77, 9.31])
def test_onnx_matches_torch_on_new_lengths(exported, seconds):
    folder, model = exported
    expected = model.emissions(samples := tones(0, seconds))
    np.testing.assert_allclose(OnnxModel.load(folder / "export").emissions(samples), expected, atol=1e-3)
    np.testing.assert_allclose(np.exp(OnnxModel.load(folder / "int8").emissions(samples)), np.exp(expected), atol=0.1)


def test_a_network_that_adapts_is_exported_too(exported, cli, tmp_path):
    info = exported[1].info
    network = replace(info.network, subsampling=4, heads=0, adapt="utterance")
    model = TrainedModel.untrained(replace(info, network=network), torch.device("cpu"))
    model.save(tmp_path / "model")
    cli("export-onnx", tmp_path / "model", tmp_path / "export")
    for samples in (tones(0, 0.01), tones(1, 0.77), tones(2, 9.31)):
        found = OnnxModel.load(tmp_path / "export").emissions(samples)
        np.testing.assert_allclose(found, model.emissions(samples), atol=1e-3)


def test_the_folder_is_described_and_checked(exported, cli, tmp_path):
    folder, _ = exported
    assert (folder / "int8/model.onnx").stat().st_size < 0.8 * (folder / "export/model.onnx").stat().st_size
    assert OnnxModel.load(folder / "export").emissions(np.zeros(0, np.float32)).shape == (0, 5)
    facts = json.loads(cli("info", folder / "int8", "--json"))
    assert facts.items() >= {"kind": "exported model", "columns": 5, "frame shift": 0.03}.items()
    assert "name a folder for the export" in cli("export-onnx", folder / "model", folder / "model", fails=True)


def test_transcribe_runs_the_folder_without_torch(exported, cli, tmp_path):
    folder, _ = exported
    soundfile.write(tmp_path / "tones.wav", tones(1, 2), RATE)
    expected = cli("transcribe", folder / "model", tmp_path / "tones.wav", "--graph", folder / "graph").splitlines()[-1]
    program = "import sys; sys.modules['torch'] = None; from asr_fst.cli import main; main()"
    command = [sys.executable, "-c", program, "transcribe", folder / "export", tmp_path / "tones.wav"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout.strip() == expected and len(expected.split()) > 1, done.stderr


def test_sherpa_onnx_finds_our_words(exported, cli, need):
    need(importlib.util.find_spec("sherpa_onnx"), "sherpa-onnx")
    import sherpa_onnx

    folder, model = exported
    cli("export-fst", folder / "graph", folder / "fst", "--only", "fst", "--model", folder / "model")
    files = [str(folder / name) for name in ("export/model.onnx", "export/tokens.txt", "fst/HLG.fst")]
    recognizer = sherpa_onnx.OfflineRecognizer.from_zipformer_ctc(*files[:2], ctc_graph=files[2])
    search = Search(load_graph(folder / "export/graph.wfst"))
    for seed in range(4):
        stream = recognizer.create_stream()
        stream.accept_waveform(RATE, samples := tones(seed, 2))
        recognizer.decode_stream(stream)
        expected = search.decode(model.emissions(samples)).words
        assert expected and [search.graph.words[word] for word in stream.result.words] == expected
