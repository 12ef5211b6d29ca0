"""run.sh, on a corpus of beeps that takes a second to learn."""

import fcntl
import functools
import http.server
import json
import os
import re
import subprocess
import sys
import tarfile
import threading

import numpy as np
import pytest
import soundfile

from asr_fst import Recognizer
from asr_fst.cli import find_command
from asr_fst.recipe.config import full_config
from asr_fst.recipe.recipes import root
from asr_fst.textio import read_transcripts

SCRIPTS = [path for folder in ("local", "steps", "utils") for path in sorted(root().glob(f"{folder}/*.py"))]
PITCHES = {"<b>": 400, "é&": 1200, "$(x)": 2800}
SETTINGS = """
corpus="../my corpus.csv"
lexicon=lexicon.txt
speeds=1
epochs=60
nj=1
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


@pytest.fixture
def beeps(recipe):
    write_corpus(recipe.parent)
    (recipe / "config.sh").write_text(SETTINGS)
    (recipe / "lexicon.txt").write_text("".join(f"{word} p{pitch}\n" for word, pitch in PITCHES.items()))
    return recipe


def test_all_stages_and_then_only_what_is_stale(beeps, cli):
    output = run(recipe := beeps, "--lm-weights", 1.5, "--word-penalties", 0.5, "--beam", 17)
    assert "the lexicon has every word" in output
    results = json.loads((recipe / "exp/results.json").read_text())["sets"]["test"]
    assert {system: (r["errors"], r["words"]) for system, r in results.items()} == dict.fromkeys(
        ["decode", "rescore", "blob"], (0, 12)
    )
    page = (recipe / "exp/report.html").read_text()
    assert "&lt;b&gt;" in page and "é&amp;" in page and page.count("<svg") == 3 and "://" not in page
    assert "errors on the training set" in output and "poor result" not in output and "<audio" in page

    shipped = json.loads((recipe / "exp/export/weights.json").read_text())
    assert (shipped["lm_weight"], shipped["word_penalty"], shipped["beam"]) == (1.5, 0.5, 17)
    assert (results["blob"]["lm_weight"], results["blob"]["word_penalty"]) == (1.5, 0.5)
    audio = [recipe.parent / f"{name.replace('_', ' ')}.wav" for name in read_transcripts(recipe / "data/test/text")]
    assert cli("transcribe", recipe / "exp/export", *audio) == (recipe / "exp/blob_test/text").read_text()

    (recipe / "config.sh").write_text(SETTINGS + "lm_weights=1.5\nword_penalties=0.5\nbeam=17\n")
    (recipe / "lexicon.txt").touch()
    assert jobs_run(run(recipe, "--nj", 2)) == []
    changed = jobs_run(run(recipe, "--nj", 2, "--big-lm-order", 2, "--stop-stage", 7))
    assert changed == ["lm_large", "rescore_dev", "rescore_test"]
    assert (recipe / "exp/rescore_test/text").read_text() == (recipe / "data/test/text").read_text()
    run(recipe, "--stage", 8, "--stop-stage", 8, "--onnx", "false")
    assert not (recipe / "exp/export/model.onnx").exists()


def test_words_that_the_lexicon_lacks_are_guessed_but_not_those_of_dev_and_test(beeps):
    (beeps / "lexicon.txt").write_text("".join(f"{a}{b} {a.upper()}1 {b.upper()}1\n" for a in "abc" for b in "abc"))
    run(beeps, "--stop-stage", 0)
    for name, word in (("train", "aaa"), ("dev", "bbb"), ("test", "ccc")):
        text = beeps / f"data/{name}/text"
        text.write_text("".join(f"{key} ab {word}\n" for key in read_transcripts(text)))
    (beeps / "lm_text").write_text("ab bbb\nab cab\n")
    (beeps / "vocabulary").write_text("bac\n")
    options = "--stage", 2, "--stop-stage", 2, "--lm-text", beeps / "lm_text", "--lm-exclude", "dev"
    assert "3 word(s) that the lexicon lacks" in run(beeps, *options, "--vocabulary", beeps / "vocabulary")
    assert (beeps / "data/lang/guessed.txt").read_text() == "aaa A1 A1 A1\nbac B1 A1 C1\ncab C1 A1 B1\n"
    run(beeps, *options, "--g2p", "false")
    assert "aaa" not in (beeps / "data/lang/words.txt").read_text() and not (beeps / "data/lang/guessed.txt").exists()


def test_edits_and_notes_outlast_every_change(beeps):
    """With a context tree and alignment at first, and then without."""
    (beeps / "config.sh").write_text(SETTINGS.replace('mask 0"', 'mask 0 --leaf-count 2"') + "epochs=3\n")
    run(beeps, "--stop-stage", 6, "--nj", 2, "--context", "biphone", "--align", "dev")
    assert len(read_transcripts(beeps / "exp/decode_dev/text")) == 4 and (beeps / "exp/model/graph/HLG.bin").exists()
    assert (beeps / "exp/align_dev/words.ctm").read_text().count("\n") == 12
    notes = [
        beeps / folder / "notes" for folder in ("exp/decode_dev", "data/fbank/dev", "data/fbank/dev/0001", "data/train")
    ]
    for path in notes:
        path.write_text("mine")
    first, rest = (text := beeps / "data/train/text").read_text().split("\n", 1)
    text.write_text(edited := f"{first.split()[0]} <b> <b>\n{rest}")
    assert "the transcripts changed" in (output := run(beeps, "--stage", 1, "--stop-stage", 5))
    assert jobs_run(output) == ["lang", "lm_small", "lm_large", "G", "graph", "check", "train"]
    assert (beeps / "exp/model.1/graph").exists() and not (beeps / "exp/model/graph").exists()

    for path in beeps.parent.glob("*.wav"):
        path.touch()
    output = run(beeps, "--stop-stage", 6, "--nj", 1)
    assert {"data", "fbank_dev", "decode_dev"} <= set(jobs_run(output)) and not (beeps / "exp/model.2").exists()
    assert text.read_text() == edited and all(path.read_text() == "mine" for path in notes)
    assert not list(beeps.rglob(".backup"))


def test_a_recipe_adds_a_step_and_replaces_a_stage(beeps):
    (beeps / "config.sh").write_text(SETTINGS + "export MINE=yes\n")
    (beeps / "steps.sh").write_bytes(
        b"""stage_1() { echo "no features: $MINE"; }\r
        after_stage_2() {\r
          job copy --in "$lang" --out "$work/words" -- cp "$lang/words.txt" "$work/words"\r
          step few utils/subset_data_dir.py "$data/train" "$data/test_few" --count=2\r
        }\r\n"""
    )
    output = run(beeps, "--stop-stage", 2)
    assert jobs_run(output) == ["data", "lang", "copy", "few"] and "no features: yes" in output
    assert (beeps / "words").exists() and len(read_transcripts(beeps / "data/test_few/text")) == 2
    assert jobs_run(run(beeps, "--stop-stage", 2)) == []


def test_urls_with_one_base_name(beeps, cli, tmp_path):
    (tmp_path / "text").write_text("<b> é& $(x)\n")
    for order in (2, 3):
        cli("train-lm", tmp_path / "text", tmp_path / f"www/{order}/lm.arpa", "--order", order)
    with tarfile.open(tmp_path / "www/corpus.tgz", "w:gz") as archive:
        for path in [*tmp_path.glob("*.wav"), tmp_path / "my corpus.csv"]:
            archive.add(path, path.name)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "www")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        url = f"http://127.0.0.1:{server.server_port}"
        options = (
            "--corpus=",
            "--corpus-url",
            f"{url}/corpus.tgz",
            "--lm",
            f"{url}/2/lm.arpa",
            "--big-lm",
            f"{url}/3/lm.arpa",
        )
        try:
            run(beeps, "--stop-stage", 3, *options)
        finally:
            server.shutdown()
    for order, name in ((2, "small"), (3, "large")):
        assert (beeps / f"data/lm/{name}.arpa").read_text() == (tmp_path / f"www/{order}/lm.arpa").read_text()
    assert jobs_run(run(beeps, "--stop-stage", 3, *options)) == []


def test_a_pretrained_model_needs_nothing_else(recipe, need, shared_data):
    need(os.environ.get("ASR_FST_TEST_ALL"), "ASR_FST_TEST_ALL=1, since it downloads a model of 360 MB")
    rows = [
        f"{path.with_name(name)}.flac\t{name.split('-')[0]}\t“{' '.join(words).capitalize()}!”"
        for path in sorted(shared_data("librispeech").glob("LibriSpeech/dev-clean/*/*/*.trans.txt"))[:10]
        for name, words in sorted(read_transcripts(path).items(), key=lambda item: len(item[1]))[:1]
    ]
    (recipe / "c.tsv").write_text("\n".join(["audio\tspeaker\ttext", *rows]))
    (recipe / "config.sh").write_text((recipe / "config.sh").read_text() + "frame_shift=0.5\nnj=1\n")
    run(recipe, "--corpus", recipe / "c.tsv", "--pretrained", "facebook/wav2vec2-base-960h")
    results = json.loads((recipe / "exp/results.json").read_text())["sets"]
    assert all(result["rate"] < 25 for systems in results.values() for result in systems.values())
    shipped = json.loads((recipe / "exp/export/weights.json").read_text())
    recognizer = Recognizer("facebook/wav2vec2-base-960h", recipe / "exp/export/graph.wfst")
    assert recognizer.settings.lm_weight == shipped["lm_weight"] == results["test"]["blob"]["lm_weight"]
    for folder in ("decode_test", "blob_test"):
        assert json.loads((recipe / "exp" / folder / "decode.json").read_text())["frame_shift"] == 0.02


def test_a_recipe_trains_on_an_encoder_and_another_goes_on_from_it(beeps, need, tmp_path):
    need(os.environ.get("ASR_FST_TEST_ALL"), "ASR_FST_TEST_ALL=1, since it downloads a model of 150 MB")
    small = "--train-options", "--layers 1 --width 64 --batch-seconds 6 --time-mask 0"
    run(beeps, "--encoder", "openai/whisper-tiny", "--epochs", 30, "--align", "dev", *small)
    results = json.loads((beeps / "exp/results.json").read_text())["sets"]["test"]
    assert [system["errors"] <= 1 for system in results.values()] == [True] * 3
    assert "would write" in run(beeps, "--init", beeps / "exp/model", fails=True)
    run(beeps, "--init", beeps / "exp/model", "--epochs", 1, "--work-dir", tmp_path / "next", "--stop-stage", 5)
    first, second = ((work / "exp/model/log.jsonl").read_text().split("\n")[0] for work in (beeps, tmp_path / "next"))
    assert json.loads(second)["dev_loss"] < json.loads(first)["dev_loss"]


def test_a_missing_package_is_named_before_stage_0(recipe, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['transformers'] = None")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    output = run(recipe, "--pretrained", "any", fails=True)
    assert "pip install transformers" in output and "Stage" not in output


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
        ("false", [], "this failed: false"),
        ("", ["--pretrained", "x", "--align", "dev"], "--align would be ignored"),
        ("", ["--encoder", "x", "--init", "y"], "not both"),
        ("", ["--train-layers", "2"], "there is no --encoder"),
        ("", ["--init", "x", "--unit", "bpe"], "those of the model"),
        ("pretrained=x\nalign=dev", [], "--align would be ignored"),
        ("", ["--pretrained", "x", "--topology", "lr2"], "has the topology ctc"),
        ("train_options=--topology=ctc", [], "--topology cannot go inside train_options"),
        ('train_options="--epochs 3"', ["--epochs", "4"], "--epochs would be ignored"),
        ("", ["--train-options", "--kernel 4"], "in --train-options: --kernel must be odd"),
        ("", ["--onnx-options", "--int9"], "in --onnx-options: No such option"),
        ("layout=factored", ["--context", "biphone"], "holds no context tree"),
        ("", ["--partition", "gpu"], "add --cmd slurm"),
        ("", ["--lm-weights", "1,x"], "--lm-weights is numbers"),
        ("", ["--topology", "hmm9"], "hmm9"),
    ],
)
def test_faulty_settings(recipe, config, options, message):
    (recipe / "config.sh").write_text(config)
    output = run(recipe, *options, fails=True)
    assert message in output and "== Stage" not in output


def test_the_template_lists_every_setting():
    assert (root() / "egs/template/config.sh").read_text() == full_config("")


@pytest.mark.parametrize("source", sorted(root().glob("egs/*/")), ids=lambda path: path.name)
def test_a_new_recipe_has_the_settings_of_its_source(tmp_path, cli, source):
    cli("new-recipe", tmp_path / source.name, "--from", source.name)
    assert run(tmp_path / source.name, "--help") == run(source, "--help")
    assert "train_nodes=" in (tmp_path / source.name / "config.sh").read_text()
    assert "not empty" in cli("new-recipe", tmp_path / source.name, fails=True)


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.name)
def test_every_script_runs_alone(script):
    printed = subprocess.check_output([script, "--help"], cwd="/", env=os.environ | {"ASR_FST_PYTHON": sys.executable})
    assert printed.startswith(f"Usage: asr-fst {script.stem.replace('_', '-')} ".encode())


def test_help_lists_every_command_by_task_and_whole(cli):
    listed = re.findall(r"^  ([a-z][\w-]+)  +(.*(?:\n   .*)*)", cli("--help"), re.MULTILINE)
    names = [path.stem.replace("_", "-") for path in (root() / "asr_fst/cli").glob("[!_]*.py")]
    assert sorted(name for name, _ in listed) == sorted(name for name in names if not find_command(name).hidden)
    assert listed[0][0] == "transcribe" and all(re.search(r"[^.]\.$", summary) for _, summary in listed)
