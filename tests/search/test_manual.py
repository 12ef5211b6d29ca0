"""Runs every command and example of docs/decoding.md."""

import re
import shlex
import subprocess
from pathlib import Path

import numpy as np

from asr_fst.lang.lang import Lang

PAGE = Path(__file__).parents[2] / "docs" / "decoding.md"


def test_the_decoding_page(tmp_path, cli, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("text").write_text("WE GO NORTH\nWE KEY ZINC\nGO WE\n")
    Path("reference.txt").write_text("u WE GO\n")
    cli("prepare-lang", "--text", "text", "LANG")
    cli("train-lm", "text", "small.arpa", "--order", 1)
    cli("train-lm", "text", "big.arpa", "--order", 3)
    lang = Lang.load("LANG")
    frames = lang.spell("WE") + lang.spell("GO")
    np.savez("emissions.npz", u=np.where(np.eye(lang.num_tokens)[frames], 0.0, -9.0))
    for kind, block in re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(), re.DOTALL):
        if kind == "python":
            exec(block, {})
        for line in block.splitlines() if kind == "sh" else ():
            cli(*shlex.split(line)[1:]) if line.startswith("asr-fst") else subprocess.run(line, shell=True, check=True)
    assert {Path(folder, "text").read_text() for folder in ("OUT", "OUT2", "HOT", "SMALLER")} == {"u WE GO\n"}
    assert "['WE', 'GO']" in capsys.readouterr().out
