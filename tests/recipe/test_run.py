"""run.sh, on a corpus of beeps that takes a second to learn."""

import fcntl
import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from asr_fst.recipe.recipes import root

PITCHES = {"<b>": 400, "é&": 1200, "$(x)": 2800}
SETTINGS = """
corpus="../my corpus.csv"
lexicon=lexicon.txt
speeds=1
epochs=60
nj=1
onnx=false
train_options="--layers 1 --width 32 --front-channels 8 --batch-seconds 6 --bin-mask 0 --time-mask 0"
"""


def run(recipe, *options, fails=False):
    """Returns all that run.sh printed."""
    environment = os.environ | {"ASR_FST_PYTHON": sys.executable, "OMP_NUM_THREADS": "1"}
    command = [recipe / "run.sh", *map(str, options)]
    done = subprocess.run(
        command, cwd="/", env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    assert (done.returncode != 0) == fails and "Traceback" not in done.stdout, done.stdout
    return done.stdout


def jobs_run(output):
    return re.findall(r"^-- (\w+)$", output, re.MULTILINE)


@pytest.fixture
def recipe(tmp_path, cli):
    folder = tmp_path / "ma recette é"
    cli("new-recipe", folder)
    return folder


def write_corpus(folder):
    rng, rows = np.random.default_rng(0), ["audio,text,speaker"]
    for index in range(40):
        words, rate = rng.permutation(list(PITCHES)), 16000 if index % 5 else 8000
        beeps = [np.pad(np.sin(np.arange(rate // 5) * 2 * np.pi * PITCHES[word] / rate), rate // 20) for word in words]
        audio = 0.3 * np.concatenate(beeps)
        audio = audio[:, None] + 0.01 * rng.standard_normal((len(audio), 1 if index % 7 else 2))
        soundfile.write(folder / f"u {index}.wav", audio, rate)
        rows.append(f"u {index}.wav,{' '.join(words)},s{index % 10}")
    (folder / "my corpus.csv").write_text("\n".join(rows))


def test_all_stages_and_then_only_what_is_stale(recipe):
    write_corpus(recipe.parent)
    (recipe / "config.sh").write_text(SETTINGS)
    (recipe / "lexicon.txt").write_text("".join(f"{word} p{pitch}\n" for word, pitch in PITCHES.items()))
    output = run(recipe)
    assert "the lexicon has every word" in output and "equal the graph's on 8 of 8" in output
    results = json.loads((recipe / "exp/results.json").read_text())["sets"]["test"]
    assert {system: (r["errors"], r["words"]) for system, r in results.items()} == dict.fromkeys(
        ["decode", "rescore", "blob"], (0, 12)
    )
    page = (recipe / "exp/report.html").read_text()
    assert "&lt;b&gt;" in page and "é&amp;" in page and page.count("<svg") == 3 and "http" not in page

    (recipe / "lexicon.txt").touch()
    assert jobs_run(run(recipe, "--nj", 2)) == []
    changed = jobs_run(run(recipe, "--nj", 2, "--big-lm-order", 2, "--stop-stage", 7))
    assert changed == ["lm_large", "rescore_dev", "rescore_test"]
    assert (recipe / "exp/rescore_test/text").read_text() == (recipe / "data/test/text").read_text()


def test_a_missing_input_names_its_stage(recipe):
    assert "stage 2 (lang) of run.sh makes it" in run(recipe, "--stage", 4, fails=True)
    assert "stage 6 (decode) of run.sh makes it" in run(recipe, "--stage=7", fails=True)


def test_two_runs_cannot_share_a_work_dir(recipe):
    (recipe / "exp").mkdir()
    with open(recipe / "exp/.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "another run is using" in run(recipe, fails=True)


def test_settings_as_people_save_them(recipe):
    (recipe / "config.sh").write_bytes("\ufeffepochs=7\r\n\r\n  base=3 # mine\r\nbeam=$base\r\nlm='a b.arpa'".encode())
    output = run(recipe, "--skip-bad", "--max_active=9", "--help")
    for shown in ("--epochs 7 ", "--beam 3 ", f"--lm {recipe}/a b.arpa ", "--skip-bad true", "--max-active 9 "):
        assert shown in output


@pytest.mark.parametrize(
    ("config", "options", "message"),
    [
        ("epochs=1\nepoch=3", [], "line 2: there is no setting epoch"),
        ("epochs = 3", [], "line 1: write name=value"),
        ("corpus=/my data", [], "line 1: write name=value"),
        ('title="open', [], "line 1: unexpected EOF"),
        ("", ["--epoch", "3"], "there is no option --epoch"),
        ("", ["--root", "/"], "there is no option --root"),
        ("", ["--stage", "x"], "--stage is a number"),
        ("", ["--onnx", "yes"], "--onnx is true or false"),
        ("", ["--corpus"], "--corpus needs a value"),
        ("", ["--work-dir", "/dev/null/x"], "cannot write to /dev/null/x"),
    ],
)
def test_faulty_settings(recipe, config, options, message):
    (recipe / "config.sh").write_text(config)
    assert message in run(recipe, *options, fails=True)


@pytest.mark.parametrize("source", sorted(root().glob("egs/*/")), ids=lambda path: path.name)
def test_a_new_recipe_has_the_settings_of_its_source(tmp_path, cli, source):
    cli("new-recipe", tmp_path / source.name, "--from", source.name)
    assert run(tmp_path / source.name, "--help") == run(source, "--help")
    assert "train_nodes=" in (tmp_path / source.name / "config.sh").read_text()
    assert "not empty" in cli("new-recipe", tmp_path / source.name, fails=True)


def test_every_script_is_a_command_and_runs_alone(cli):
    scripts = [path for folder in ("local", "steps", "utils") for path in root().glob(f"{folder}/*.py")]
    for script in scripts:
        assert os.access(script, os.X_OK) and "Usage:" in cli(script.stem.replace("_", "-"), "--help")
    environment = os.environ | {"ASR_FST_PYTHON": sys.executable}
    assert b"asr-fst score" in subprocess.check_output([root() / "steps/score.py", "--help"], env=environment)
