import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile

from asr_fst.data.datadir import DataDir


@pytest.fixture(autouse=True)
def audio(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("wav").mkdir()
    soundfile.write("wav/call.wav", np.zeros((160_000, 2)), 8000)
    soundfile.write("wav/Talk.wav", np.zeros(160_000), 8000)


def write(**files):
    for name, text in files.items():
        Path(name).write_text(text)


def lines(path):
    return Path(path).read_text().splitlines()


def test_times_names_and_order(cli):
    table = "id,audio,channel,start,end,text\nu,wav/call.wav,B,10,11,x\nv,wav/call.wav,B,2,3,<unk> y\n"
    write(t=table + "w,wav/Talk.wav,,1,2,z\n", ctm="u 1 0.5 0.6 x 0.9\nv 1 0.1 0.2 y 0.25\nw 1 0 1 z 1\n")
    cli("prepare-data", "t", "data")
    cli("export-ctm", ".", "data", "out.ctm")
    words = ["1.000 1.000 z 1.000", "2.100 0.200 y 0.250", "10.500 0.500 x 0.900"]
    assert lines("out.ctm") == [f"wav-Talk 1 {words[0]}", f"wav-call 2 {words[1]}", f"wav-call 2 {words[2]}"]
    cli("export-stm", "data", "out.stm")
    assert lines("out.stm")[2] == "wav-call 2 v 2.000 3.000 <O> <unk> y"
    write(ref="call A s 0 1 x\ncall B s 2 3 y\nTalk NA s 1 2 z\nother 1 s 0 1 x\n")
    assert "also has other" in cli("export-ctm", "ctm", "data", "out.ctm", "--stm", "ref")
    assert lines("out.ctm") == [f"call B {words[1]}", f"call B {words[2]}", f"Talk NA {words[0]}"]
    write(ref="call A s 0 1 x\nTalk 1 s 1 2 z\n")
    assert "no line for wav-call, channel 2" in cli("export-ctm", "ctm", "data", "out.ctm", "--stm", "ref", fails=True)
    for line, message in (("q 1 0 1 x", "line 1: q is no utterance"), ("u 1 nan 1 x", "line 1: expected")):
        write(ctm=line)
        assert message in cli("export-ctm", "ctm", "data", "out.ctm", fails=True)


def test_reco2file_and_channel_gives_the_names(cli):
    write(**{"wav.scp": "r wav/Talk.wav\n"}, reco2file_and_channel="r sw2001 B\n", text="r x\n", ctm="r 1 1 1 x\n")
    cli("prepare-data", ".", "data")
    cli("export-ctm", "ctm", "data", "out.ctm")
    assert lines("out.ctm") == ["sw2001 B 1.000 1.000 x"]


@pytest.mark.parametrize("seed", range(3))
def test_sclite_counts_what_score_counts(cli, need, seed):
    """Segments touch, words lie at their very edges, and one channel has no word."""
    need(shutil.which("sctk"), "sclite")
    rng, stm = np.random.default_rng(seed), ""
    for side in ("Talk 1", "call A", "call B"):
        times = np.cumsum(rng.uniform(0.5, 1.5, 13)).round(2)
        for start, end in zip(times, times[1:], strict=False):
            stm += f"{side} s{rng.integers(3)} {start} {end} {' '.join(rng.choice(list('abc'), rng.integers(1, 5)))}\n"
    write(**{"ref.stm": stm})
    cli("prepare-data", "ref.stm", "data")
    ctm = text = ""
    for s in list(DataDir.load("data").supervisions)[::-1]:
        words = rng.choice(list("abc"), rng.integers(5) * ("-A-" not in s.id))
        starts = np.linspace(0, s.duration, len(words))
        ctm += "".join(f"{s.id} 1 {start:.3f} 0.040 {word}\n" for start, word in zip(starts, words, strict=True))
        text += f"{s.id} {' '.join(words)}\n"
    write(ctm=ctm, hyp=text)
    ours = re.search(r"(\d+) ins, (\d+) del, (\d+) sub", cli("score", "data", "hyp")).groups()[::-1]
    cli("export-ctm", "ctm", "data", "hyp.ctm")
    cli("export-stm", "data", "made.stm")
    for reference in ("ref.stm", "made.stm"):
        command = f"sctk sclite -r {reference} stm -h hyp.ctm ctm -o rsum stdout".split()
        table = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        assert tuple(re.findall(r"\d+", re.search(r"\| Sum .*", table)[0])[3:6]) == ours
