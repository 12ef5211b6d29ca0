"""The public names."""

import importlib
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import asr_fst

ROOT = Path(__file__).parents[1]
# What the released manual and recipes import.
RELEASED = """blob.read.unpack_blob data.builder.Builder data.corpus.locate data.datadir.DataDir
data.librispeech.read_part data.sources.read_source errors.InputError fst.symbols.SymbolTable jobs.outputs.whole_dir
search.load.load_graph search.search.Search search.settings.SearchSettings textio.read_fields textio.read_lines
textio.read_transcripts"""


@pytest.mark.parametrize("path", RELEASED.split())
def test_released_names_are_where_they_were(path):
    module, _, name = f"asr_fst.{path}".rpartition(".")
    assert getattr(importlib.import_module(module), name).__module__ == module


def test_the_manual_imports_only_public_names():
    text = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    assert not re.findall(r"(?:from|import) asr_fst\.\S*", text)
    used = set(re.findall(r"\b(?:asr_fst|af)\.(\w+)\(", text))
    used |= {name for names in re.findall(r"from asr_fst import (.*)", text) for name in names.split(", ")}
    assert used <= set(asr_fst.__all__) and all(callable(getattr(asr_fst, name)) for name in asr_fst.__all__)


def test_mypy_sees_the_types(tmp_path, need):
    need(importlib.util.find_spec("mypy"), "mypy")
    (tmp_path / "use.py").write_text(
        "import asr_fst\n"
        "a: int = asr_fst.Recognizer('m').transcribe('a.wav').words[0].start\n"
        "b: int = asr_fst.Decoder(['a']).decode([])\n"
        "asr_fst.Recogniser\n"
    )
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "use.py"]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert 'type "float"' in output and 'type "str"' in output and 'no attribute "Recogniser"' in output


def test_graph_loss_sums_torchs_loss_over_pronunciations(cli, tmp_path):
    (tmp_path / "lexicon").write_text("x A B\nx B\ny A\n")
    cli("prepare-lang", "--lexicon", tmp_path / "lexicon", tmp_path / "lang")
    graphs = asr_fst.TrainingGraphs(tmp_path / "lang")
    log_probs = torch.tensor(np.random.default_rng(0).normal(size=(9, 1, graphs.num_columns))).log_softmax(2)
    each = [
        torch.nn.functional.ctc_loss(log_probs, torch.tensor([tokens]), [8], [len(tokens)], reduction="sum")
        for tokens in ([1, 2, 1], [2, 1])
    ]
    found = asr_fst.graph_loss(log_probs, torch.tensor([8]), graphs(["x y"]), graphs.denominator)
    assert found.item() == pytest.approx(-torch.logaddexp(-each[0], -each[1]).item())
    with pytest.raises(asr_fst.InputError, match="neither z"):
        graphs(["z"])
