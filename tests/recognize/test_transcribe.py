import io
import json
import os
import select
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

from asr_fst.cli import main
from asr_fst.fst.symbols import SymbolTable
from asr_fst.recognize import acoustic
from asr_fst.recognize.formats import Word, as_srt
from asr_fst.recognize.greedy import greedy_words
from asr_fst.recognize.segments import split_at_pauses

TOKENS = SymbolTable(["<blk>", "|", *"EGNOPUW"])


class ToneModel:
    """Hears token `t` in a tone of `200 t + 200` Hz, and the blank in quiet."""

    tokens, sample_rate, frame_shift, folder = TOKENS, 8000, 0.02, None

    def emissions(self, samples):
        frames = samples[: len(samples) // 160 * 160].reshape(-1, 160)
        strengths = np.abs(np.fft.rfft(frames))[:, 4 : 4 * len(TOKENS) + 1 : 4]
        strengths[:, 0] = 4
        return (strengths - np.logaddexp.reduce(strengths, 1, keepdims=True)).astype(np.float32)


def speak(text, rate=8000):
    """A tenth of a second for each letter and each word's end; a comma is a second of quiet."""
    time = np.arange(rate // 10) / rate
    tones = {token: 0.3 * np.sin(2 * np.pi * (200 * index + 200) * time) for token, index in TOKENS.ids.items()}
    marks = "".join("_" * 10 if word == "," else f"{word}|_" for word in text.split())
    clean = np.concatenate([tones.get(mark, 0 * time) for mark in marks])
    return (clean + np.random.default_rng(0).normal(0, 1e-3, len(clean))).astype(np.float32)


def pcm(samples):
    return (samples * 32767).astype("<i2").tobytes()


@pytest.fixture(autouse=True)
def tones(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(acoustic, "load_acoustic_model", lambda name: ToneModel())
    soundfile.write("a.wav", speak("WE GO , UP"), 8000)
    Path("prose").write_text("We go up. Now we go!\n")


def transcribe(*args, stdin=None):
    result = CliRunner().invoke(main, ["transcribe", "tones", *map(str, args)], input=stdin, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("graph", [(), ("--lm-text", "prose")])
def test_formats(graph):
    assert transcribe("a.wav", *graph) == "a WE GO UP\n"
    ctm = [line.split() for line in transcribe("a.wav", "--format", "ctm", *graph).splitlines()]
    assert [row[:3] + row[4:5] for row in ctm] == [
        ["a", "1", "0.000", "WE"],
        ["a", "1", "0.400", "GO"],
        ["a", "1", "1.800", "UP"],
    ]
    assert all(0.2 <= float(row[3]) <= 0.3 and (not graph or float(row[5]) > 0.99) for row in ctm)
    transcribe("a.wav", "-o", "a.json", *graph)
    found = json.loads(Path("a.json").read_text())
    assert (found["id"], found["text"], [word["start"] for word in found["words"]]) == ("a", "WE GO UP", [0, 0.4, 1.8])
    srt = transcribe("a.wav", "--format", "srt", *graph).split("\n")
    assert (srt[0], srt[1][:17], srt[2], srt[4], srt[5][:12], srt[6]) == (
        "1",
        "00:00:00,000 --> ",
        "WE GO",
        "2",
        "00:00:01,800",
        "UP",
    )


def test_subtitles_are_short_and_count_hours():
    words = [Word("abcdefghi", 3599 + at / 2, 3599.4 + at / 2) for at in range(5)]
    first, second = as_srt("a", [words])
    assert first == "1\n00:59:59,000 --> 01:00:00,900\nabcdefghi abcdefghi abcdefghi abcdefghi\n\n"
    assert second == "2\n01:00:01,000 --> 01:00:01,400\nabcdefghi\n\n"


@pytest.mark.parametrize(
    ("name", "rate", "channels"), [("b c.flac", 44100, 2), ("ü.ogg", 22050, 1), ("b.wav", 48000, 6)]
)
def test_rates_and_channels(name, rate, channels):
    soundfile.write(name, np.tile(speak("NOW WE GO", rate)[:, None], channels), rate)
    assert transcribe(name, "--lm-text", "prose") == f"{Path(name).stem.replace(' ', '_')} NOW WE GO\n"


def test_long_audio_keeps_words_times_and_its_memory():
    peaks = []
    for repeats in (30, 300):
        soundfile.write("long.wav", np.tile(speak("WE GO UP NOW ,"), repeats), 8000)
        tracemalloc.start()
        transcribe("long.wav", "-o", "long.ctm")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        rows = [line.split() for line in Path("long.ctm").read_text().splitlines()]
        assert [row[4] for row in rows] == ["WE", "GO", "UP", "NOW"] * repeats
        assert [float(row[2]) for row in rows[::4]] == pytest.approx(2.7 * np.arange(repeats))
    assert peaks[1] < 1.3 * peaks[0]


@pytest.mark.parametrize("pause", [0, 0.5])
def test_cuts_do_not_depend_on_blocks(pause):
    samples = speak("WE GO , , , , UP NOW WE GO UP NOW WE GO UP NOW , GO")
    whole, chopped = (list(split_at_pauses(np.array_split(samples, n), 8000, 3, pause)) for n in (1, 977))
    assert [(start, piece.tolist()) for start, piece in whole] == [(start, piece.tolist()) for start, piece in chopped]
    assert max(len(piece) for _, piece in whole) <= 3 * 8000
    assert all(np.array_equal(piece, samples[round(start * 8000) :][: len(piece)]) for start, piece in whole)
    assert sum((abs(piece) > 0.1).sum() for _, piece in whole) == (abs(samples) > 0.1).sum()


def test_standard_input_raw_and_with_a_header():
    stereo = np.repeat(speak(", , , WE GO , UP ,", 16000), 2)
    assert transcribe("-", "--channels", 2, stdin=pcm(stereo) + b"x") == "WE GO\nUP\n"
    soundfile.write(wav := io.BytesIO(), speak("WE GO , UP"), 8000, format="WAV")
    lines = transcribe("-", "--format", "json", stdin=wav.getvalue()).splitlines()
    assert [json.loads(line)["words"][0]["start"] for line in lines] == [0, 1.8]
    assert transcribe("-", stdin=b"") == ""


def test_live_words_come_before_the_stream_ends_and_ctrl_c_keeps_the_last():
    code = (
        "from recognize.test_transcribe import *; acoustic.load_acoustic_model = lambda name: ToneModel();"
        "signal.signal(signal.SIGINT, signal.default_int_handler); main(['transcribe', 'tones', '-', '--rate', '8000'])"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", code], stdin=-1, stdout=-1, bufsize=0, env=environment) as child:
        child.stdin.write(pcm(speak("WE GO ,")))
        assert select.select([child.stdout], [], [], 60)[0] and child.stdout.readline() == b"WE GO\n"
        child.stdin.write(pcm(speak("UP")))
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=60)[0] == b"UP\n" and child.returncode == 0


def test_unknown_words_are_spelled_and_hotwords_reach_the_search(cli):
    soundfile.write("b.wav", speak("WE OPEN"), 8000)
    assert transcribe("b.wav", "--lm-text", "prose") == "b WE OPEN\n"
    TOKENS.write("tokens")
    Path("words").write_text("WE GO UP\n")
    cli("prepare-lang", "--text", "words", "--tokens", "tokens", "lang")
    cli("compile-hlg", "lang", "graph")
    Path("hot").write_text("OPEN\n")
    assert "OPEN" not in transcribe("b.wav", "--graph", "graph")
    assert transcribe("b.wav", "--graph", "graph", "--hotwords", "hot") == "b WE OPEN\n"


def test_several_files_and_empty_ones():
    Path("x").mkdir()
    Path("y").mkdir()
    soundfile.write("x/a.wav", np.zeros(0), 8000)
    soundfile.write("y/a.wav", speak("GO"), 8000)
    assert transcribe("x/a.wav", "y/a.wav") == "x_a\ny_a GO\n"
    transcribe("x/a.wav", "y/a.wav", "--format", "srt", "-o", "out/")
    assert (Path("out/x_a.srt").read_text(), Path("out/y_a.srt").read_text().split("\n")[2]) == ("", "GO")


def test_refusals(cli):
    soundfile.write("nan.wav", np.full(800, np.nan), 8000, "FLOAT")
    Path("lexicon").write_text("WE W E\n")
    cli("prepare-lang", "--lexicon", "lexicon", "lang")
    cli("compile-hlg", "lang", "graph")
    for args, message in [
        (("a.wav", "prose", "-o", "out"), "prose: this cannot be read as audio"),
        (("nan.wav",), "NaN"),
        (("a.wav", "nan.wav", "--format", "srt"), "give a folder"),
        (("a.wav", "-o", "a.wav"), "would replace this recording"),
        (("a.wav", "--hotwords", "prose"), "give --graph or --lm-text"),
        (("a.wav", "--graph", "graph"), "other tokens"),
    ]:
        assert message in cli("transcribe", "tones", *args, fails=True)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("tokens", "frames", "words"),
    [
        ("<blk> ▁a ▁ b <unk>", [1, 1, 0, 3, 0, 3, 2, 3, 4, 1], ["abb", "b", "a"]),
        ("<blk> 你 好", [1, 1, 2, 0, 2], [*"你好好"]),
    ],
)
def test_best_tokens_become_words(tokens, frames, words):
    table = SymbolTable(tokens.split())
    assert greedy_words(np.eye(len(table))[frames], table).words == words
