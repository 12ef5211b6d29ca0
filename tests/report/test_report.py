"""The report of a small work dir: beeps, some with wrong transcripts."""

import base64
import io
import json
import re
import shutil
import subprocess
import sys

import av
import numpy as np
import pytest
import soundfile

from asr_fst.report.clips import players
from asr_fst.textio import read_transcripts

PITCHES = {"<b>": 400, "é&": 1200, "$(x)": 2800}
PLANTED = {"train03", "train17"}
NETWORK = "--layers 1 --width 32 --front-channels 8 --batch-seconds 6 --bin-mask 0 --time-mask 0 --epochs 40"


def beeps(words):
    return 0.3 * np.concatenate([np.pad(np.sin(np.arange(3200) * np.pi * PITCHES[w] / 8000), 800) for w in words])


@pytest.fixture(scope="module")
def made(tmp_path_factory, cli):
    folder, rng = tmp_path_factory.mktemp("made"), np.random.default_rng(0)
    for part, count in (("train", 40), ("dev", 4), ("test", 4)):
        rows = ["audio,text"]
        for name in (f"{part}{index:02d}" for index in range(count)):
            words = rng.permutation(list(PITCHES)).tolist()
            soundfile.write(folder / f"{name}.wav", beeps(words) + rng.normal(0, 0.01, 14400), 16000)
            said = {"train20": ["unlisted"], "train21": 40 * words}.get(name, 3 * words if name in PLANTED else words)
            rows.append(f"{name}.wav,{' '.join(said)}")
        (folder / f"{part}.csv").write_text("\n".join(rows))
    (folder / "lexicon.txt").write_text("".join(f"{word} p{pitch}\n" for word, pitch in PITCHES.items()))
    commands = [
        *(f"prepare-data {part}.csv w/data/{part}" for part in ("train", "dev", "test")),
        *(f"compute-fbank w/data/{part} w/data/fbank/{part}" for part in ("train", "dev", "test")),
        "prepare-lang w/data/lang --lexicon lexicon.txt",
        "train-lm w/data/train/text w/data/lm/large.arpa --utterance-ids --lang w/data/lang",
        "compile-hlg w/data/lang w/data/lm/large.arpa w/exp/graph --topology hmm2",
        f"train w/data/lang w/data/fbank/train w/exp/model {NETWORK}",
        "fit-transcripts w/data/lang w/exp/model w/data/fbank/train w/exp/fit",
        "decode w/exp/graph w/exp/fit/emissions.npz w/exp/fit_decoded --model w/exp/model",
    ]
    for part in ("dev", "test"):
        commands.append(f"compute-emissions w/exp/model w/data/fbank/{part} {part}.npz")
        commands.append(f"decode w/exp/graph {part}.npz w/exp/decode_{part} --model w/exp/model --lattices")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for command in commands:
            cli(*command.split())
    return folder / "w"


@pytest.fixture
def work(made, tmp_path):
    return shutil.copytree(made, tmp_path / "w")


def values(work):
    return json.loads((work / "exp/results.json").read_text())


def spoil(text):
    """Makes the last two of each transcript's three words one that the lexicon lacks."""
    text.write_text("".join(f"{name} {words[0]} <ix> <ix>\n" for name, words in read_transcripts(text).items()))


def pitch(player):
    """Of a clip, with its seconds."""
    with av.open(io.BytesIO(base64.b64decode(re.search('base64,(.*?)"', player)[1]))) as clip:
        samples = np.concatenate([frame.to_ndarray()[0] for frame in clip.decode(audio=0)])
    return np.abs(np.fft.rfft(samples, 16000)).argmax(), len(samples) / 16000


def test_wrong_transcripts_and_utterances_left_out(work, cli):
    (work / "data/skipped.txt").write_text("a.wav\tno such file: a.wav\nb\tno such file\n")
    assert "poor result" not in cli("report", work)
    assert set((work / "exp/fit/suspects.txt").read_text().split()) == PLANTED
    causes = values(work)["causes"]
    assert causes["training"]["left_out"] == {"a word has no pronunciation": 1, "too short for its transcript": 1}
    assert causes["training"]["rate"] < 10 and (causes["training"]["sampled"], causes["search"]["rate"]) == (36, 0)
    assert causes["skipped"] == {"no such file": 2}
    page = (work / "exp/report.html").read_text()
    assert set(re.findall(r"(\w+): misfit [\d.]+, looks wrong", page)) == PLANTED and page.count("<audio") >= 8


def test_a_large_set_is_sampled_and_says_so(work, cli):
    paths = (work / name for name in ("data/lang", "exp/model", "data/fbank/train", "exp/fit"))
    assert "checked 10 of 40" in cli("fit-transcripts", *paths, "--hours", 8.5 / 3600)
    assert "of a sample of 10 (of 40)" in cli("report", work)


@pytest.mark.parametrize("unit", ["word", "char"])
def test_a_poor_run_says_why(work, cli, unit):
    spoil(text := work / "data/dev/text")
    printed, kept = cli("report", work, "--unit", unit), sum(len(w[0]) for w in read_transcripts(text).values())
    assert "Warning: This is a poor result" in printed and printed.endswith((work / "exp/results.txt").read_text())
    found = values(work)
    assert found["next_steps"][0]["cause"] == "missing words" and found["causes"]["missing"]["words"] == ["<ix>"]
    assert found["causes"]["missing"]["share"] == round(100 * (2 / 3 if unit == "word" else 32 / (32 + kept)), 2)
    assert 30 < found["causes"]["search"]["rate"] <= found["causes"]["first_pass_rate"]
    page = (work / "exp/report.html").read_text()
    assert "&lt;ix&gt;" in page and "<ix>" not in page and page.count("<audio") == 12


def test_the_test_set_brings_a_warning_but_sways_no_step(work, cli):
    cli("report", work)
    before = values(work)
    spoil(work / "data/test/text")
    cli("report", work)
    after = values(work)
    assert not before["warning"] and "word errors on test" in after["warning"]
    assert (after["causes"], after["next_steps"]) == (before["causes"], before["next_steps"])


@pytest.mark.parametrize(
    "gone", ["exp/fit", "exp/fit_decoded", "exp/model", "data/train", "data/lm", "data/lang", "exp/decode_dev"]
)
def test_a_work_dir_that_lacks_a_part(work, cli, gone):
    spoil(work / "data/test/text")
    shutil.rmtree(work / gone)
    printed = cli("report", work)
    assert "poor result" in printed and ("oracle rate" in printed) == (gone != "exp/decode_dev")
    assert ("not measured" in printed) == (gone == "exp/fit")


def test_the_report_needs_no_torch(work):
    program = "import sys; sys.modules['torch'] = None; from asr_fst.cli import run; run()"
    assert b"oracle rate" in subprocess.check_output([sys.executable, "-c", program, "report", work])


def test_a_clip_is_its_stretch_and_channel_or_else_a_note(tmp_path, cli):
    tones = [np.sin(np.arange(44100 * 26) * 2 * np.pi * hertz / 44100) / 3 for hertz in (300, 700, 1500)]
    right = np.where(np.arange(44100 * 26) < 44100 * 2, tones[1], tones[2])
    soundfile.write(tmp_path / "a.flac", np.stack([tones[0], right], 1), 44100)
    (tmp_path / "c.csv").write_text("id,audio,text,start,end,channel\nu,a.flac,x,1,2,1\nv,a.flac,x,2,26,1\n")
    cli("prepare-data", tmp_path / "c.csv", tmp_path / "data")
    found = players(tmp_path / "data", ["u", "v"])
    assert pitch(found["u"]) == pytest.approx((700, 1), abs=0.2)
    assert pitch(found["v"]) == pytest.approx((1500, 20), abs=0.2) and "The first 20 seconds" in found["v"]
    assert len(found["v"]) < 100_000
    (tmp_path / "a.flac").write_text("no audio")
    assert "No audio" in players(tmp_path / "data", ["u"])["u"]
    (tmp_path / "a.flac").unlink()
    assert "No audio" in players(tmp_path / "data", ["u"])["u"]
