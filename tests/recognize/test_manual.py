"""Runs the examples of docs/api.md."""

import json
import re
from pathlib import Path

import numpy as np
import soundfile
from tones import TOKENS, ToneModel, speak

from asr_fst.longform import text_aligner
from asr_fst.recognize import recognizer

PAGE = Path(__file__).parents[2] / "docs" / "api.md"


def test_the_api_page(tmp_path, cli, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for module in (recognizer, text_aligner):
        monkeypatch.setattr(module, "load_acoustic_model", lambda *_: ToneModel())
    samples = speak("WE GO , UP")
    soundfile.write("talk.flac", samples, 8000)
    Path("vocab.json").write_text(json.dumps(TOKENS.ids))
    np.save("logits.npy", ToneModel().emissions(samples))
    np.savez("emissions.npz", u=np.load("logits.npy"))
    TOKENS.write("tokens")
    Path("text").write_text("WE GO UP\nNOW WE GO\n")
    cli("train-lm", "text", "lm.arpa")
    cli("prepare-lang", "--text", "text", "--tokens", "tokens", "data/lang")
    cli("compile-hlg", "data/lang", "lm.arpa", "exp/graph")
    names = {}
    for block in re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL):
        assert "asr_fst." not in block
        exec(block, names)
    printed = capsys.readouterr().out.splitlines()
    assert printed.count("WE GO UP") == 3 and {"final: WE GO", "final: UP", "['WE GO UP', 'WE']"} <= {*printed}
    assert names["best"].seconds == [(0, 0.2), (0.4, 0.6), (1.8, 2)] and names["hypothesis"].text == "WE GO UP"
