"""The calls of icefall and SpeechBrain give what the commands give, and the examples in the docs run."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from peers import decoded, toy_task
from toy import ToyLm

import asr_fst as af
from asr_fst.lattice.archive import Archive
from asr_fst.textio import read_transcripts

DOCS = Path(__file__).resolve().parents[2] / "docs"


@pytest.fixture
def task(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    toy, emissions = toy_task(tmp_path, cli, seed=1)
    toy.lm.write(Path("small.arpa"))
    ToyLm(np.random.default_rng(5), list(toy.prons), 4).write(Path("large.arpa"))
    return toy, list(emissions.values())


def run_examples(page, cli):
    names = {}
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL):
        if language == "python":
            exec(compile(code, page, "exec"), names)
        else:
            for line in code.splitlines():
                cli(*shlex.split(line)[1:])
    return names


def texts(transcripts):
    return [" ".join(words) for words in transcripts.values()]


def test_the_guide_to_the_library(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_examples("library.md", cli)["logits"].softmax(0).tolist() == pytest.approx([0.75, 0.25], abs=1e-3)


def test_the_guide_for_icefall_users_agrees_with_the_commands(task, cli):
    names = run_examples("icefall.md", cli)
    assert len({Path(folder, "text").read_text() for folder in ("decoded", "from-k2", "from-kaldi")}) == 1
    assert names["texts"] == texts(decoded(cli, Path("graph"), "emissions.npz", "--lattices", "--beam", 20))
    cli("rescore", "out", "large.arpa", "rescored", "--lm-weight", 0.5)
    assert names["better"] == texts(read_transcripts("rescored/text")) != names["texts"]
    g = af.arpa_to_fst("lang/words.txt", "large.arpa", "large.fst")
    for lm, words in ((g, None), ("large.fst", names["lexicon"].word_table)):
        lattices = af.rescore_with_whole_lattice(names["lattices"], lm, words=words)
        assert af.lattice_paths_to_text([lattice.weighted(0.5) for lattice in lattices]) == names["better"]


def test_padded_batches_and_the_acoustic_scale(task, cli):
    _, matrices = task
    padded = torch.nn.utils.rnn.pad_sequence([torch.tensor(matrix) for matrix in matrices], batch_first=True)
    frames = torch.tensor([len(matrix) for matrix in matrices])
    segments = torch.stack([torch.arange(4), 0 * frames, frames], 1)
    cli("export-fst", "graph", "export")
    expected = texts(decoded(cli, Path("export/HLG.fst"), "emissions.npz", "--lm-weight", 0.25))
    graph = af.read_openfst("export/HLG.fst", osymbols=af.SymbolTable.read("export/words.txt"))
    for lengths in (frames, frames / 40, segments):
        lattices = af.get_lattice(padded.requires_grad_(), graph, lengths, search_beam=100, ac_scale=4)
        assert af.lattice_paths_to_text(lattices) == expected
    with pytest.raises(af.InputError, match="do not fit"):
        af.get_lattice(padded, graph, frames + 1)


def test_graphs_are_cached_by_content(task):
    def cached_after(*lm, topology="ctc"):
        compiler = af.GraphCompiler("lang", topology)
        (compiler.compile_HLG if lm else compiler.compile_HL)(*lm, cache_dir="cache")
        return {path.parent.name: path.stat().st_ino for path in Path("cache").glob("*/HLG.bin")}

    first = cached_after("lm.arpa")
    assert len(first) == 1 and cached_after("small.arpa") == first  # another name, the same content
    Path("small.arpa").write_bytes(Path("large.arpa").read_bytes())
    assert [len(cached_after("small.arpa")), len(cached_after()), len(cached_after(topology="hmm2"))] == [2, 3, 4]
    with Path("lang/lexicon.txt").open("a") as file:
        file.write("W3 0.5 c c c a\n")
    assert len(cached_after()) == 5


def test_the_lexicon(task):
    toy, lexicon = task[0], af.Lexicon("lang")
    assert lexicon.tokens == [1, 2, 3, 4]
    ((word, unknown),) = lexicon.texts_to_word_ids(["W0 NEW"])
    assert (lexicon.word_table[word], unknown) == ("W0", lexicon.lang.unknown)
    assert [tuple(tokens) for tokens in lexicon.texts_to_token_ids(["W0"])] == list(toy.prons["W0"])
    said = af.shortest_path(af.compose(af.linear_fst([word]), lexicon.L_inv))
    assert tuple(said.olabel[said.olabel > 0]) in toy.prons["W0"]
    assert af.determinize(af.compose(lexicon.L_disambig, af.arpa_to_fst(lexicon, "small.arpa"))).num_states
    with pytest.raises(af.InputError, match="two outputs"):
        af.determinize(lexicon.L)


def test_settings_pick_the_graph_and_the_method(task, cli):
    cli("compile-hlg", "lang", "loop")
    decoder = af.get_decoding(
        {"G_arpa": "small.arpa", "compose_HL_with_G": False, "caching": False}, af.GraphCompiler("lang")
    )
    paths = decoder["decoding_method"](af.get_lattice(task[1], decoder["decoding_graph"], search_beam=100))["1best"]
    decoded(cli, Path("loop"), "emissions.npz", "--lattices")
    assert [path.best().cost for path in paths] == pytest.approx([one.best().cost for one in Archive("out").values()])
    with pytest.raises(af.InputError, match="need `G_rescoring_arpa`"):
        af.get_decoding({"decoding_method": "whole-lattice-rescoring"}, af.GraphCompiler("lang"))


def test_rescoring_keeps_the_graphs_cost_of_the_unknown_word(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("text").write_text("WE GO\nGO WE\n")
    cli("prepare-lang", "--text", "text", "lang")
    cli("train-lm", "text", "lm.arpa")
    cli("compile-hlg", "lang", "lm.arpa", "graph", "--open-vocabulary", "--unknown-cost", 9)
    lang = af.Lexicon("lang").lang
    said = np.where(np.eye(lang.num_tokens)[lang.spell("WE") + lang.spell("EGO")], 0.0, -30.0)
    np.savez("emissions.npz", u=said)
    cli("decode", "graph", "emissions.npz", "out", "--lattices")
    cli("rescore", "out", "lm.arpa", "rescored", "--lattices")
    expected = Archive("rescored")["u"].best()
    for lattices in (af.get_lattice([said], "graph"), [Archive("out")["u"].weighted(2).weighted(1)]):
        (twice,) = af.rescore_with_whole_lattice(af.rescore_with_whole_lattice(lattices, "lm.arpa"), "lm.arpa")
        assert (twice.best().text, twice.best().cost) == ("WE EGO", pytest.approx(expected.cost))


def test_the_cache_builds_once_for_two_processes_and_mends_damage(task):
    code = (
        "import time; from asr_fst.graph.cache import cached_graph, Graph\n"
        "def build(scratch): print('built'); time.sleep(1); return Graph.load('graph')\n"
        "print(len(cached_graph(['key'], build, 'cache').words))"
    )
    words = str(len(af.Lexicon("lang").word_table))
    for _ in range(2):
        children = [subprocess.Popen([sys.executable, "-c", code], stdout=-1, text=True) for _ in range(2)]
        assert sorted(child.communicate()[0].split() for child in children) == [[words], ["built", words]]
        next(Path("cache").glob("*/HLG.bin")).write_bytes(b"damaged")
