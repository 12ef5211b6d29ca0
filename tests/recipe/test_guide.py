"""The commands of docs/new-corpus.md, on spoken prose in place of the demo's corpus."""

import importlib.util
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from prose import PARTS, make_corpus

from asr_fst.lang.lang import Lang
from asr_fst.lang.normalize import read_references
from asr_fst.recipe.recipes import root

SMALL = """
speeds=1
epochs=2
nj=1
train_cpus=1
onnx=false
train_options="--layers 1 --width 32 --front-channels 8 --batch-seconds 15"
"""


@pytest.mark.parametrize("language", PARTS)
def test_the_guide(language, need, tmp_path):
    """Chinese goes through every stage, with too little training to be right. The others stop before training."""
    need(importlib.util.find_spec("espeakng_loader"), "espeak-ng")
    said = make_corpus(tmp_path / "sample/download/synthetic", language, 4)
    blocks = re.findall(r"```sh\n(.*?)```", (root() / "docs/new-corpus.md").read_text(encoding="utf-8"), re.DOTALL)
    *setup, run = next(block for block in blocks if "new-recipe" in block).replace("=en", f"={language}").splitlines()
    stages = [run] if language == "zh" else [f"{run} --stop-stage 0", f"{run} --stage 2 --stop-stage 3"]
    script = "\n".join([*setup, f"echo '{SMALL}' >> my-recipe/config.sh", *stages])
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | {"ASR_FST_PYTHON": sys.executable, "PATH": path}
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environment, text=True, capture_output=True)
    assert done.returncode == 0 and "cleaning changed" in done.stdout + done.stderr, done.stderr

    data, found = tmp_path / "my-recipe/data", []
    for name in ("train", "dev", "test"):
        found += read_references(data / name / "text", data / "lang").values()
    assert sorted(found) == sorted(said.values())
    lang = Lang.load(data / "lang")
    assert {*lang.tokens.symbols[1 : lang.num_tokens]} <= {"|", *"".join(map("".join, said.values()))}
    if language == "zh":
        results = json.loads((tmp_path / "my-recipe/exp/results.json").read_text())
        references = read_references(data / "test/text", data / "lang").values()
        assert results["unit"] == "char" and results["sets"]["test"]["rescore"]["words"] == sum(map(len, references))
        assert "no pronunciation" not in done.stderr
