"""The C runtime against the Python search."""

import functools
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from asr_fst.blob.read import load_blob
from asr_fst.errors import InputError
from asr_fst.search.search import Search
from asr_fst.search.settings import SearchSettings

EXAMPLES = ["ctc", "hmm2", "chain", "lr3-skip-sil", "open", "triphones", "foreign"]
SETTINGS = [
    SearchSettings(),
    SearchSettings(lm_weight=0.6, word_penalty=-0.7, transition_weight=0.3, beam=5),
    SearchSettings(lm_weight=0, word_penalty=1, max_active=7),
]
ARENA = 4 << 20


@pytest.fixture(scope="module")
def run(emulate, need, tmp_path_factory):
    """run(target, blob, utterances, ...) decodes in C."""
    folder = tmp_path_factory.mktemp("runtime")
    built = functools.cache(emulate.build)

    def decode(target, blob, utterances, settings=SETTINGS[0], arena=ARENA, partial=False):
        need(not emulate.TARGETS[target].missing(), f"a compiler and an emulator for {target}")
        shutil.copyfile(blob, folder / "graph.wfst")
        command = (emulate.build if target == "cortex-m" else built)(target, folder)
        return emulate.decode(command, folder, utterances, settings, arena, partial)

    return decode


def python_results(blob, utterances, settings, partial=False):
    search, results = Search(load_blob(blob), settings), []
    for frames in utterances:
        search.begin()
        search.step(frames)
        best = search.partial() if partial else search.end()
        results.append((best.words, best.starts, best.ends, best.complete, 0))
    return results


@pytest.mark.parametrize("target", ["sanitized", "aarch64", "arm"])
@pytest.mark.parametrize("name", EXAMPLES)
def test_words_and_times_equal_pythons(run, example, noise, target, name):
    graph, folder = example(name)
    utterances = noise(graph, 6, 40)
    utterances[1] = np.round(utterances[1])  # ties
    utterances[2][len(utterances[2]) // 2] = -np.inf  # a frame that nothing can read
    for blob in folder.glob("*.wfst"):
        for settings in SETTINGS if target == "sanitized" else SETTINGS[1:2]:
            assert run(target, blob, utterances, settings) == python_results(blob, utterances, settings), blob.name


@pytest.mark.parametrize("name", ["hmm2", "open"])
def test_partial_results_equal_pythons(run, example, noise, name):
    graph, folder = example(name)
    blob, utterances = folder / "factored.wfst", noise(graph, 12, 30)
    assert run("sanitized", blob, utterances, partial=True) == python_results(blob, utterances, SETTINGS[0], True)


def test_a_cortex_m_decodes_in_64_kb(run, example, noise):
    graph, folder = example("hmm2")
    blob, utterances = folder / "factored.wfst", noise(graph)
    assert run("cortex-m", blob, utterances, arena=54 << 10) == python_results(blob, utterances, SETTINGS[0])
    with pytest.raises(InputError, match="not enough RAM"):
        run("cortex-m", blob, utterances, arena=64 << 10)


def _spoken(graph, words):
    columns = [column for word in words for letter in [*word, "|"] for column in (graph.tokens.ids[letter], 0)]
    return np.where(np.arange(graph.num_columns) == np.array(columns)[:, None], 0, -7).astype(np.float32)


@pytest.mark.parametrize("layout", ["plain", "static", "factored"])
def test_a_full_arena_narrows_the_beam_and_keeps_the_best_path(run, example, layout):
    graph, folder = example("open")
    blob, frames = folder / f"{layout}.wfst", _spoken(graph, graph.words.symbols[5:25])
    (roomy,), (tight,) = (run("sanitized", blob, [frames], arena=arena) for arena in (ARENA, 8000))
    assert roomy.narrowed_frames == 0 < tight.narrowed_frames and len(roomy.words) == 20
    assert tight[:4] == roomy[:4]


def test_faults_give_their_codes(run, example, noise, tmp_path):
    graph, folder = example("open")
    blob, frames = folder / "static.wfst", noise(graph)[1]
    for cause, arguments in {
        "too small to begin": {"utterances": [frames], "arena": 1000},
        "alone fills the arena": {"utterances": [_spoken(graph, graph.words.symbols[5:25] * 9)], "arena": 4000},
        "columns do not match": {"utterances": [frames[:, 1:]]},
        "NaN": {"utterances": [frames * np.nan]},
    }.items():
        with pytest.raises(InputError, match=cause):
            run("sanitized", blob, **arguments)
    data = blob.read_bytes()
    for cause, content in {
        "not a blob": b"RIFF" + data,
        "version": data[:8] + b"\2" + data[9:],
        "cut short": data[:-1],
        "damaged": data[:900] + bytes([data[900] ^ 4]) + data[901:],
    }.items():
        (tmp_path / "bad.wfst").write_bytes(content)
        with pytest.raises(InputError, match=cause):
            run("sanitized", tmp_path / "bad.wfst", [frames])
        with pytest.raises(InputError, match=cause):
            load_blob(tmp_path / "bad.wfst")


def test_fuzzed_blobs_are_never_read_out_of_bounds(emulate, example, need, tmp_path):
    need(not emulate.TARGETS["sanitized"].missing(), "a C compiler")
    command = emulate.build("sanitized", tmp_path, Path(__file__).with_name("fuzz.c"))
    for name, layout in (
        ("foreign", "plain"),
        ("ctc", "plain"),
        ("chain", "static"),
        ("hmm2", "factored"),
        ("open", "factored"),
    ):
        rounds = 300 if name == "open" else 1500
        done = subprocess.run(
            [*command, example(name)[1] / f"{layout}.wfst", str(rounds)], capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, done.stderr
        counts = {cause: int(count) for count, cause in (line.split(" ", 1) for line in done.stdout.splitlines())}
        assert min(counts["no error"], counts["the blob is damaged"]) > rounds / 30 and counts["the blob is cut short"]
