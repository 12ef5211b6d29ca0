"""The demo's model on what a microphone hears. $ASR_FST_DEMO names a work dir in which the demo has finished."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from asr_fst import Recognizer
from asr_fst.graph.compile import compile_graph

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def demo(need):
    need(os.environ.get("ASR_FST_DEMO"), "a finished demo")
    return Path(os.environ["ASR_FST_DEMO"])


def test_silence_gain_and_length_change_little(demo):
    command = [sys.executable, ROOT / "benchmarks/microphone.py", demo, "--ways", "export", "live"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    (plain, *changed, overhang, words) = [np.array(line.split("|")[2:-1], float) for line in lines[5:]]
    assert len(changed) == 8 and plain.max() < 6
    assert (np.array(changed) - plain).max() < 2  # Training differs from one CPU to another.
    assert overhang.max() < 0.1 and words.max() <= 2


def test_a_list_of_phrases_gives_as_many_as_are_said(demo, tmp_path):
    rows = [line.split() for line in (demo / "data/test/text").read_text().splitlines()[:3]]
    (tmp_path / "phrases.txt").write_text("".join(" ".join(row[1:]) + "\n" for row in rows) + "we\n")
    graph = compile_graph(demo / "data/lang", tmp_path / "phrases.txt", model=demo / "exp/model")
    recognizer = Recognizer(demo / "exp/export", graph)
    clips = [soundfile.read(demo / f"download/synthetic/wav/{row[0]}.wav")[0] for row in rows]
    assert recognizer.transcribe(np.concatenate(clips), 16000).text.split() == [w for row in rows for w in row[1:]]
    assert not recognizer.transcribe(np.random.default_rng(0).normal(0, 0.01, 32000), 16000)
