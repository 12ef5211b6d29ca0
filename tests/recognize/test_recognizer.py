"""`Recognizer` and its streams."""

import gc
import json
import threading
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from click.testing import CliRunner
from tones import ToneModel, pcm, speak

from asr_fst import InputError, Recognizer
from asr_fst.cli import main
from asr_fst.recognize import recognizer as module

SAMPLES = speak("WE GO , UP", 16000)
INTEGERS = np.frombuffer(pcm(SAMPLES), "<i2")


@pytest.fixture
def recognizer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(module, "load_acoustic_model", lambda *_: ToneModel())
    Path("prose").write_text("We go up. Now we go!\n")
    return Recognizer("tones", lm="prose")


def test_samples_as_people_hold_them(recognizer):
    stereo = np.stack([SAMPLES, SAMPLES])
    soundfile.write("a.flac", SAMPLES, 16000)
    tensor = torch.tensor(SAMPLES, requires_grad=True)
    for audio in (
        *(SAMPLES, SAMPLES.astype(np.float64), SAMPLES.astype(np.float16), SAMPLES.tolist(), SAMPLES[:, None]),
        *(INTEGERS, INTEGERS.astype(">i2"), INTEGERS.tolist(), torch.tensor(INTEGERS), tensor[None], tensor.bfloat16()),
        *(stereo, stereo.T, stereo * [[1], [-1]], "a.flac", Path("a.flac")),
    ):
        result = recognizer.transcribe(audio, 16000)
        assert (result.text, [word.start for word in result.words]) == ("WE GO UP", [0, 0.4, 1.8])
        assert min(word.confidence for word in result.words) > 0.99
    call = np.stack([SAMPLES, speak(", UP WE GO", 16000)])
    assert [str(recognizer.transcribe(call, 16000, channel=n)) for n in (0, 1)] == ["WE GO UP", "UP WE GO"]
    assert not any(recognizer.transcribe(audio, 16000) for audio in ([], np.zeros((2, 0)), np.zeros(9000), SAMPLES[:3]))


@pytest.mark.parametrize(
    ("audio", "rate", "message"),
    [
        (SAMPLES, None, "need their rate"),
        (SAMPLES, 16, "need their rate"),
        (INTEGERS.astype(np.float32), 16000, "divide them by 32768"),
        (INTEGERS.astype(np.int32), 16000, "scale of int32"),
        (INTEGERS.tobytes(), 16000, "np.frombuffer"),
        (np.append(SAMPLES, np.nan), 16000, "NaN"),
        (np.zeros((300, 80)), 16000, "not that of samples"),
        (np.zeros((1, 2, 800)), 16000, "on one axis"),
        ((SAMPLES, 16000), None, "argument of its own"),
        ({"array": SAMPLES}, 16000, "found dict"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_other_samples_are_refused(recognizer, audio, rate, message):
    with pytest.raises(InputError, match=message):
        recognizer.transcribe(audio, rate)


@pytest.mark.parametrize(("rate", "signs"), [(8000, [1]), (44100, [1]), (16000, [1, -1])])
def test_finals_are_those_of_the_command_for_pieces_of_any_size(recognizer, rate, signs):
    data = pcm(speak(", , , WE GO , UP , , NOW", rate)[:, None] * signs)
    options = ["--rate", rate, "--channels", len(signs), "--lm-text", "prose", "--format", "json"]
    printed = CliRunner().invoke(main, ["transcribe", "tones", "-", *map(str, options)], input=data).stdout
    expected = [json.loads(line)["words"] for line in printed.splitlines()]
    assert [[word["word"] for word in words] for words in expected] == [["WE", "GO"], ["UP"], ["NOW"]]
    samples, rng = np.frombuffer(data, "<i2").reshape(-1, len(signs)), np.random.default_rng(0)
    for cuts in ([], [0, 5, 6, 8], np.sort(rng.integers(0, len(samples), 300))):
        for turn in (np.asarray, np.transpose):
            stream, pieces = recognizer.stream(rate, len(signs)), np.split(samples, [9, *np.add(cuts, 9).astype(int)])
            finals = [final for piece in pieces for final in stream.accept(turn(piece))] + stream.finish()
            assert [[word._asdict() for word in final.words] for final in finals] == expected


def test_partials_run_the_network_only_when_asked_for(recognizer, monkeypatch):
    runs, run = [], ToneModel.emissions
    monkeypatch.setattr(ToneModel, "emissions", lambda *args: runs.append(1) or run(*args))
    stream, buffer = recognizer.stream(), speak("WE")
    assert not stream.partial() and stream.accept(buffer) == [] == runs
    buffer[:] = speak("GO")  # A sound card fills one buffer again and again.
    assert stream.partial().text == "WE" and stream.accept(buffer) == []
    assert [word[:2] for word in stream.partial().words] == [("WE", 0), ("GO", 0.4)]
    assert [final.text for final in stream.accept(speak(", UP"))] == ["WE GO"] and stream.partial().text == "UP"
    with pytest.raises(InputError, match="no axis of 1"):
        stream.accept(np.zeros((80, 2)))
    assert [final.text for final in stream.finish()] == ["UP"] and not stream.partial() and stream.finish() == []
    with pytest.raises(InputError, match="has finished"):
        stream.accept(buffer)


def test_a_dropped_stream_leaves_no_thread(recognizer):
    before = set(threading.enumerate())
    stream = recognizer.stream(16000)
    stream.accept(SAMPLES)
    (thread,) = set(threading.enumerate()) - before
    del stream
    gc.collect()
    thread.join(30)
    assert not thread.is_alive()


def test_hotwords_and_an_arpa_file_in_another_case(recognizer, cli):
    Path("lower").write_text("we go up\nnow we go\n")
    cli("train-lm", "lower", "lm.arpa")
    assert Recognizer("tones", lm="lm.arpa").transcribe(speak("WE OPEN"), 8000).text == "WE OPEN"
    unclear = np.concatenate([speak("WE"), 0.51 * speak("GO") + 0.49 * speak("NO")])
    assert recognizer.transcribe(unclear, 8000).text == "WE GO"
    assert Recognizer("tones", lm="prose", hotwords={"no": 8}).transcribe(unclear, 8000).text == "WE NO"
