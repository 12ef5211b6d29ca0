"""Features, network, endpoints and rejection in C, against Python's."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from tone_words import RATE, WORDS, say
from tones import pcm

from asr_fst import Recognizer
from asr_fst.features.fbank import Fbank
from asr_fst.fst.symbols import SymbolTable
from asr_fst.hmm.hmms import Hmms
from asr_fst.hmm.topology import TOPOLOGIES
from asr_fst.nn.model_dir import ModelInfo
from asr_fst.nn.settings import NetworkSettings
from asr_fst.nn.trained import TrainedModel
from asr_fst.recognize.c_export import write_network
from asr_fst.recognize.device import NetworkFile

HERE = Path(__file__).parent
FORMATS = HERE.parent / "formats"


@pytest.fixture(scope="module")
def built(emulate, need, tmp_path_factory):
    need(not emulate.TARGETS["sanitized"].missing() and shutil.which("make"), "a C compiler and make")
    folder = tmp_path_factory.mktemp("programs")
    return {
        name: emulate.build("sanitized", folder, HERE / f"{name}.c", emulate.AUDIO_SOURCES)
        for name in ("emit", "fuzz_network")
    }


def random_model(fbank, **sizes):
    """Its matrices are exact in int8, so that the C runtime has no excuse."""
    torch.manual_seed(0)
    tokens, network = SymbolTable(["<blk>", *"abcd"]), NetworkSettings(streaming=True, front_channels=5, **sizes)
    info = ModelInfo(tokens, Hmms.for_tokens(TOPOLOGIES["hmm2"], 5), None, fbank, network, "utterance")
    model = TrainedModel.untrained(info, torch.device("cpu"))
    model.network.encoder.usual.uniform_(-6, -3)
    for weight in model.network.requires_grad_(False).parameters():
        weight.add_(torch.randn_like(weight) * 0.1)
        if weight.ndim > 1:
            scales = weight.flatten(1).abs().amax(1).reshape(-1, *[1] * (weight.ndim - 1)) / 127
            weight.copy_((weight / scales).round() * scales)
    return model


@pytest.mark.parametrize(
    "fbank, sizes",
    [
        (Fbank(), {"subsampling": 2, "width": 24, "layers": 3}),
        (Fbank(), {"subsampling": 4, "width": 21, "layers": 2, "kernel": 9, "adapt": "utterance"}),
        (Fbank(8000, 40), {"subsampling": 3, "width": 16, "layers": 1, "kernel": 1, "front_layers": 2}),
    ],
)
def test_log_probabilities_equal_torchs(built, tmp_path, fbank, sizes):
    write_network(model := random_model(fbank, **sizes), network := tmp_path / "network.bin")
    speech = np.pad(say("go east , stop", np.random.default_rng(0))[0], 3000)
    for samples in (speech, speech[7000:7131], speech[7000:7777], speech[:0]):
        (samples * 32768).astype("<i2").tofile(tmp_path / "pcm")
        memory = int(subprocess.check_output([*built["emit"], network, tmp_path / "pcm", tmp_path / "out"]))
        found = np.fromfile(tmp_path / "out", np.float32).reshape(-1, 9)
        np.testing.assert_allclose(found, model.emissions(samples) if len(samples) else found[:0], atol=0.01)
    assert 0 <= NetworkFile.read(network).memory - memory < 1024


@pytest.mark.parametrize("target", ["sanitized", "aarch64", "arm", "cortex-m4"])
def test_lines_equal_pythons(emulate, need, tone_words, tmp_path, target):
    need(not emulate.TARGETS[target].missing() and shutil.which("make"), f"a compiler and an emulator for {target}")
    rng = np.random.default_rng(1)
    texts = ["stop , top go , go east", "no , no tape", *(" ".join(rng.choice(WORDS, 3)) for _ in range(4))]
    clips = [*(say(text, rng)[0] for text in texts), np.zeros(RATE, np.float32), np.zeros(0, np.float32)]
    for name in ("loop", "phrases")[target != "sanitized" :]:
        recognizer = Recognizer(tone_words / "model", tone_words / name)
        lines, _ = emulate.recognize(target, tone_words / f"export-{name}", clips, tmp_path)
        assert lines == [emulate.python_lines(recognizer, samples) for samples in clips]
    assert lines[0] == ["stop", "[no match]", "go east"]


def test_the_export_builds_with_make(built, tone_words, tmp_path):
    folder = shutil.copytree(tone_words / "export-phrases", tmp_path / "an export")
    subprocess.run(["make", "-C", folder], check=True, capture_output=True)
    samples = say("go east , tape", np.random.default_rng(2))[0]

    def run(*arguments, given=b""):
        done = subprocess.run([folder / "recognize", *arguments], input=given, capture_output=True, cwd=tmp_path)
        return done.returncode, (done.stdout + done.stderr).decode()

    assert run(given=pcm(samples)) == run(given=pcm(samples) + b"\0") == (0, "go east\n[no match]\n")
    assert "no match" not in run("--max-misfit", "inf", given=pcm(samples))[1]
    for name, rate in {"a.wav": RATE, "slow.wav": 8000, "a.flac": RATE}.items():
        soundfile.write(tmp_path / name, samples, rate)
    assert run("a.wav") == (0, "a.wav go east\na.wav [no match]\n")
    for cause, arguments in {"sample rate": ["slow.wav"], "PCM or WAV": ["a.flac"], "usage": ["--beam", "3"]}.items():
        assert run(*arguments)[0] == 1 and cause in run(*arguments)[1]
    data = (folder / "network.bin").read_bytes()
    for cause, content in {"cut short": data[:-1], "damaged": data[:-1] + bytes([data[-1] ^ 1])}.items():
        (folder / "network.bin").write_bytes(content)
        assert run() == (1, f"Error: network.bin: the blob is {cause}\n")


def test_only_a_streaming_model_is_exported(cli, tmp_path):
    assert "--streaming true" in cli("export-c", next(FORMATS.glob("v1/**/weights.pt")).parent, tmp_path, fails=True)


def test_info_says_what_a_device_needs(cli, tone_words):
    told, size = cli("info", tone_words / "export-loop"), (tone_words / "export-loop/network.bin").stat().st_size
    front = 40 * 4 * 5 * 6 + 20 * 8 * 3 * 4 * 4 + 10 * 16 * 3 * 3 * 8 + 160 * 40
    columns = ModelInfo.load(tone_words / "model").hmms.num_columns
    products = (front + 2 * (7 * 40 + 2 * 40 * 80) + 40 * columns) / 0.03
    assert f"{size:,} bytes" in told and f"{products / 1e6:.3g} million multiply-adds" in told


def test_fuzzed_networks_are_never_read_out_of_bounds(built, tone_words):
    files = [tone_words / "export-loop" / name for name in ("network.bin", "graph.wfst")]
    done = subprocess.run([*built["fuzz_network"], *files, "1200"], capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    counts = {cause: int(count) for count, cause in (line.split(" ", 1) for line in done.stdout.splitlines())}
    assert min(counts["no error"], counts["the blob is damaged"], 5 * counts["the blob is cut short"]) > 100
