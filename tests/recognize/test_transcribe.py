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
from tones import TOKENS, ToneModel, pcm, speak

from asr_fst.cli import main
from asr_fst.features.segments import Splitter, is_steady_noise
from asr_fst.fst.symbols import SymbolTable
from asr_fst.lattice.hypothesis import Transcript, Word
from asr_fst.recognize import recognizer
from asr_fst.recognize.formats import Source, as_srt
from asr_fst.recognize.greedy import greedy_words


@pytest.fixture(autouse=True)
def tones(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(recognizer, "load_acoustic_model", lambda *_: ToneModel())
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
    (cue,) = as_srt(Source("a"), [Transcript(words)])
    assert cue == "1\n00:59:59,000 --> 01:00:01,400\nabcdefghi abcdefghi\nabcdefghi abcdefghi abcdefghi\n\n"


def test_subtitles_break_at_the_longest_pause():
    words = [Word(f"word{at:02}", at / 3 + 0.4 * (at > 4), (at + 1) / 3 + 0.4 * (at > 4)) for at in range(16)]
    first, second = as_srt(Source("a"), [Transcript(words)])
    assert first.split()[4:] == [word.word for word in words[:5]] and len(second.splitlines()) == 5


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

    def split(blocks):
        splitter = Splitter(8000, 3, pause)
        return [
            piece for block in np.array_split(samples, blocks) for piece in splitter.push(block)
        ] + splitter.finish()

    whole, chopped = split(1), split(977)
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
        "from recognize.test_transcribe import *; recognizer.load_acoustic_model = lambda *_: ToneModel();"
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


def test_hotwords_need_no_lm_and_come_out_in_the_models_case(cli):
    Path("hot").write_text("Go\nupon\n")
    soundfile.write("b.wav", speak("GO UPON WE"), 8000)
    assert cli("transcribe", "tones", "b.wav", "--hotwords", "hot").split()[-3:] == ["GO", "UPON", "WE"]


def test_a_model_need_not_end_its_last_word(cli):
    soundfile.write("b.wav", speak("WE GO")[:-1600], 8000)
    assert cli("transcribe", "tones", "b.wav", "--lm-text", "prose").split()[-2:] == ["WE", "GO"]


def test_refusals(cli):
    soundfile.write("nan.wav", np.full(800, np.nan), 8000, "FLOAT")
    Path("lexicon").write_text("WE W E\n")
    cli("prepare-lang", "--lexicon", "lexicon", "lang")
    cli("compile-hlg", "lang", "graph")
    for args, message in [
        (("prose", "-o", "out"), "prose: this cannot be read as audio"),
        (("nan.wav",), "NaN"),
        (("a.wav", "nan.wav", "--format", "srt"), "give a folder"),
        (("a.wav", "-o", "a.wav"), "would replace this recording"),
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


def attempt(*args):
    result = CliRunner().invoke(main, ["transcribe", "tones", *args], catch_exceptions=False)
    return result.exit_code, result.stdout, result.stderr


def test_a_bad_file_does_not_lose_the_rest():
    late = np.append(np.tile(speak("WE GO ,"), 40), np.nan)  # Its first pieces have words.
    soundfile.write("late.wav", late, 8000, "FLOAT")
    soundfile.write("z.wav", speak("NOW"), 8000)
    Path("folder").mkdir()
    files = "a.wav", "late.wav", "missing.wav", "prose", "folder", "z.wav"
    status, out, errors = attempt(*files)
    assert (status, out) == (1, "a WE GO UP\nz NOW\n")
    assert sorted(line.split(": ")[1] for line in errors.splitlines()) == sorted(files[1:-1])
    assert attempt(*files, "-o", "all.txt")[0] == attempt(*files, "-o", "out/")[0] == 1
    assert Path("all.txt").read_text() == out
    assert {path.name: path.read_text() for path in Path("out").glob("*.txt")} == {
        "a.txt": "a WE GO UP\n",
        "z.txt": "z NOW\n",
    }
    assert attempt("late.wav", "-o", "all.txt")[0] == 1 and Path("all.txt").read_text() == out


def test_references_are_refused_before_any_work_and_own_output_is_not(monkeypatch):
    soundfile.write("b.wav", speak("NOW"), 8000)
    for _ in range(2):
        transcribe("a.wav", "b.wav", "-o", "out/")
    assert Path("out/b.txt").read_text() == "b NOW\n"
    Path("b.txt").write_text("my own words\n")
    monkeypatch.setattr(recognizer, "load_acoustic_model", lambda *_: pytest.fail("the model was loaded"))
    status, _, errors = attempt("a.wav", "b.wav", "-o", "./")
    assert status == 1 and "b.txt: this exists" in errors
    assert Path("b.txt").read_text() == "my own words\n" and not Path("a.txt").exists()


def test_each_channel_of_a_call_has_its_own_words():
    call = np.stack([speak("WE GO , UP"), speak(", UP WE GO")], 1)
    soundfile.write("call.wav", call, 8000)
    assert (
        transcribe("call.wav", "a.wav", "--channel", "each") == "call-ch0 WE GO UP\ncall-ch1 UP WE GO\na-ch0 WE GO UP\n"
    )
    assert transcribe("call.wav", "--channel", 1, "--format", "ctm").split()[:3] == ["call", "2", "1.000"]
    transcribe("call.wav", "--channel", "each", "--format", "srt", "-o", "out/")
    assert sorted(path.name for path in Path("out").glob("*.srt")) == ["call-ch0.srt", "call-ch1.srt"]
    assert transcribe("-", "--rate", 8000, "--channels", 2, "--channel", 1, stdin=pcm(call)) == "UP WE GO\n"
    assert attempt("a.wav", "call.wav", "--channel", "1")[:2] == (1, "call-ch1 UP WE GO\n")


@pytest.mark.parametrize("rate", [8000, 16000])
def test_steady_noise_is_told_from_faint_speech_in_it(rate):
    rng, said = np.random.default_rng(0), speak("GO", rate)
    hiss, hum = rng.normal(0, 0.01, 20 * rate), 0.1 * np.sin(2 * np.pi * 57 * np.arange(20 * rate) / rate)
    for noise in (0 * hiss, hiss, hum + hiss / 100, np.convolve(hiss, 0.98 ** np.arange(400), "same")):
        assert is_steady_noise(noise, rate) and is_steady_noise(np.pad(noise, rate), rate)
        noise[rate : rate + len(said)] += said * max(noise.std(), 1e-4) / said.std() / 2
        assert not is_steady_noise(noise, rate)
    assert not is_steady_noise(said[: rate // 10], rate)
