"""decode, rescore and the lattice tools as users run them."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from toy import Toy, ToyLm

from asr_fst.errors import InputError
from asr_fst.lattice.archive import Archive, _unpack_lattice
from asr_fst.lattice.tuning import shows_gain
from asr_fst.textio import read_transcripts


@pytest.fixture
def toy(tmp_path, cli, monkeypatch):
    folder = tmp_path / "a földer"
    folder.mkdir()
    monkeypatch.chdir(folder)
    toy = Toy(1, folder, cli)
    toy.utterances = {f"ü/{i}": toy.emissions(10 + i, 5) for i in range(20)}
    np.savez("emissions.npz", **toy.utterances)
    ToyLm(toy.rng, list(toy.prons), 4).write(folder / "big.arpa")
    cli("compile-hlg", toy.lang, toy.arpa, "graph")
    cli("decode", "graph", "emissions.npz", "out", "--lattices")
    return toy


def content(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_threads_and_shards_give_the_same_bytes(toy, cli):
    cli("decode", "graph", "emissions.npz", "threads", "--lattices", "--nj", 2)
    for index in (1, 2, 3):
        cli("decode", "graph", "emissions.npz", f"part{index}", "--lattices", "--shard", f"{index}/3")
    cli("merge-decodes", "merged", "part1", "part2", "part3")
    assert content("threads") == content("merged") == content("out")
    assert "too" in cli("merge-decodes", "merged", "part1", "part1", fails=True)


@pytest.mark.parametrize("change", [lambda x: x + 7, np.exp, lambda x: x[None], lambda x: np.asfortranarray(x, ">f8")])
def test_logits_probabilities_and_other_layouts_give_the_same_words(change, toy, cli):
    np.savez_compressed("other.npz", **{name: change(array) for name, array in toy.utterances.items()})
    cli("decode", "graph", "other.npz", "other")
    assert content("other")["text"] == content("out")["text"]


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((5, 9)), "transposed"),
        (np.zeros((9, 6)), "6 columns, and the graph 5"),
        (np.zeros(9), "shape (9,)"),
        (np.zeros((9, 5), int), "int64"),
        (np.array([{}]), "cannot be read"),
    ],
)
def test_wrong_emissions_are_named_and_leave_the_old_output(array, cause, toy, cli):
    np.savez("bad.npz", odd=array)
    before, message = content("out"), cli("decode", "graph", "bad.npz", "out", fails=True)
    assert "bad.npz" in message and "odd" in message and cause in message and content("out") == before


def test_the_weights_that_are_best_on_dev_are_applied_to_test(toy, cli):
    cli("rescore", "out", "big.arpa", "all", "--lm-weight", "0.1,1,5", "--word-penalty", "0")
    cli("rescore", "out", "big.arpa", "dev", "--lm-weight", "0.1,1,5", "--reference", "all/text_5_0")
    weights = json.loads(Path("dev/weights.json").read_text())
    assert (weights["lm_weight"], [row["errors"] > 0 for row in weights["sweep"]]) == (5, [True, True, False])
    cli("rescore", "out", "big.arpa", "test", "--weights-from", "dev")
    cli("arpa-to-fst", toy.lang, "big.arpa", "G.fst")
    cli("rescore", "out", "G.fst", "from-g", "--lm-weight", 5)
    assert content("test")["text"] == content("from-g")["text"] == content("all")["text_5_0"]
    assert "would replace its input" in cli("rescore", "out", "big.arpa", "out", fails=True)


def test_rescoring_with_other_words(toy, cli):
    ToyLm(toy.rng, ["W0", "W1", "W3"], 2).write(Path("fewer.arpa"))
    assert "lacks 1 of the graph's words" in cli("rescore", "out", "fewer.arpa", "fewer", "--lm-weight", 0)
    cli("rescore", "out", "big.arpa", "none", "--lm-weight", 0)
    assert content("fewer")["text"] == content("none")["text"] and b"W2" in content("none")["text"]
    ToyLm(toy.rng, ["w0", "w1"], 2).write(Path("lower.arpa"))
    assert "only in case" in cli("rescore", "out", "lower.arpa", "lower", fails=True)
    cli("decode", "graph", "emissions.npz", "plain")
    assert "decode --lattices" in cli("rescore", "plain", "big.arpa", "other", fails=True)


def test_nbest_oracle_and_pruning(toy, cli):
    Path("nbest").write_text(cli("nbest", "out", "-n", 2))
    lists, best = read_transcripts("nbest"), read_transcripts("out/text")
    assert all(lists[f"{name}-1"] == words != lists[f"{name}-2"] for name, words in best.items())
    Path("second").write_text("".join(f"{name} {' '.join(lists[f'{name}-2'])}\n" for name in best))
    assert "oracle: 0 errors" in cli("oracle", "second", "out")
    cli("prune-lattices", "out", "pruned", "--beam", 0)
    assert content("pruned")["text"] == content("out")["text"]
    assert "oracle: 0 errors" not in cli("oracle", "second", "pruned")


def test_a_damaged_lattice_is_refused_or_safe(toy):
    whole, refused = Archive("out").packed("ü/3"), 0
    for _ in range(500):
        data = bytearray(whole)
        data[toy.rng.integers(len(data))] = toy.rng.integers(256)
        try:
            lattice = _unpack_lattice(bytes(data))
        except (ValueError, TypeError):
            refused += 1
        else:
            assert lattice.fst.validated().olabel.max() < len(lattice.words)
    assert refused > 50
    Path("out/lattices.zip").write_bytes(content("out")["lattices.zip"][:-30])
    with pytest.raises(InputError, match="damaged"):
        Archive("out")


def test_decoding_and_rescoring_never_import_torch(toy):
    program = (
        "import sys; from asr_fst.cli import main\n"
        "for line in ('decode graph emissions.npz o --lattices', 'rescore o big.arpa p --reference o/text'):\n"
        "    main(line.split(), standalone_mode=False)\n"
        "assert not {'torch', 'lhotse'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_missing_input_names_its_stage(toy, cli):
    assert "stage 4 (graph)" in cli("decode", "exp/graph", "emissions.npz", "other", fails=True)
    assert "stage 3 (LM)" in cli("compile-hlg", toy.lang, "data/lm/G.fst", "other", fails=True)


def test_running_again_keeps_the_users_files_and_drops_only_its_own(toy, cli):
    Path("out/notes").mkdir()
    Path("out/notes/a.txt").write_text("mine")
    for _ in range(2):
        cli("decode", "graph", "emissions.npz", "out")
        assert Path("out/notes/a.txt").read_text() == "mine" and not Path("out/lattices.zip").exists()


def test_rescoring_keeps_the_first_pass_unless_dev_shows_a_gain(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    toy = Toy(0, tmp_path, cli)
    cli("compile-hlg", toy.lang, toy.arpa, "graph")
    np.savez("e.npz", **{f"u{number}": toy.emissions(12, 5) for number in range(12)})
    cli("decode", "graph", "e.npz", "first", "--lattices", "--frame-shift", 0.02)
    other = ToyLm(toy.rng, list(toy.prons), 3).write(tmp_path / "other.arpa")
    cli("rescore", "first", other, "changed", "--lm-weight", 3)
    assert Path("changed/text").read_text() != Path("first/text").read_text()
    for best in ("first", "changed"):
        said = cli("rescore", "first", other, "dev", "--lm-weight", "2,3", "--reference", f"{best}/text")
        assert ("first pass is kept" in said) == (best == "first") and "0.00% errors" in said
        cli("rescore", "first", other, "test", "--weights-from", "dev")
        assert Path("test/text").read_text() == Path("dev/text").read_text() == Path(best, "text").read_text()


def test_a_gain_by_luck_is_none():
    def count(transcripts):
        return sum(map(len, transcripts.values())), 1

    before = {name: ["wrong"] for name in "abcde"}
    assert shows_gain(before, before | {"a": []}, count)
    assert not shows_gain(before, {"a": [], "b": [], "c": [], "d": ["x", "x"], "e": ["x", "x"]}, count)
