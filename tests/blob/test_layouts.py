"""A blob's search against the search of the graph that it was made from."""

import json
from dataclasses import replace

import numpy as np
import pytest
from random_graphs import random_fst

from asr_fst.blob.codebook import encode_costs
from asr_fst.blob.container import Container
from asr_fst.blob.read import load_blob, unpack_blob
from asr_fst.blob.sizes import graph_sizes, unpacked_bytes
from asr_fst.blob.write import write_blob
from asr_fst.errors import InputError
from asr_fst.fst.core import Fst
from asr_fst.fst.k2_files import read_k2, write_k2
from asr_fst.fst.openfst import write_openfst
from asr_fst.hmm.topology import TOPOLOGIES
from asr_fst.search.search import Search
from asr_fst.search.settings import SearchSettings
from asr_fst.textio import read_transcripts


def equal(one, other):
    return all(np.array_equal(getattr(one, name), getattr(other, name)) for name in ("offsets", "arcs", "final"))


@pytest.mark.parametrize("name", [*TOPOLOGIES, "open", "triphones", "foreign"])
@pytest.mark.parametrize("beam", [6, 1000])
def test_every_layout_finds_what_the_graph_finds(example, noise, name, beam):
    """With the narrow beam, this also holds the factored look-ahead to LG's pushed costs."""
    graph, folder = example(name)
    settings = SearchSettings(lm_weight=0.7, word_penalty=-0.2, transition_weight=0.9, beam=beam)
    expected = [Search(graph, settings).decode(frames) for frames in noise(graph)]
    assert any(best.words for best in expected)
    for path in folder.glob("*.wfst"):
        search = Search(load_blob(path), settings)
        for frames, best in zip(noise(graph), expected, strict=True):
            found = search.decode(frames)
            assert found.cost == pytest.approx(best.cost, abs=1e-3), path.name
            assert (found.words, found.starts, found.ends) == (best.words, best.starts, best.ends), path.name


def test_a_factored_blob_has_long_words_and_spells_new_ones(example):
    graph, folder = example("open")
    words = ["AB" * 7 + "BA", "É" * 3 + "BABABA", "AB" * 7]
    columns = [column for word in words for letter in [*word, "|"] for column in (graph.tokens.ids[letter], 0)]
    log_probs = np.where(np.arange(graph.num_columns) == np.array(columns)[:, None], 0, -50).astype(np.float32)
    assert words[1] not in graph.words
    assert Search(load_blob(folder / "factored.wfst"), SearchSettings(beam=40)).decode(log_probs).words == words


def test_a_lang_dir_and_an_lm_give_the_factored_blob_without_lg(example, cli, tmp_path, monkeypatch):
    folder = example("open")[1]
    monkeypatch.setattr("asr_fst.graph.compile.build_lg", None)
    options = "--lm", folder / "lm.arpa", "--open-vocabulary", "--cost-bits", 32, "--runtime"
    cli("export-blob", folder / "lang", tmp_path / "direct.wfst", *options)
    direct, compiled = Container.open(tmp_path / "direct.wfst"), Container.open(folder / "factored.wfst")
    for name in direct.sections.keys() - {"notes"}:
        assert np.array_equal(direct.integers(name, 1 << 57), compiled.integers(name, 1 << 57)), name
    assert {path.name for path in tmp_path.iterdir()} == {".asr-fst", "direct.wfst", "asr_fst.c", "asr_fst.h"}


@pytest.mark.parametrize("seed", range(12))
def test_any_graph_unpacks_to_an_equal_one(seed, cli, tmp_path):
    states, arcs, labels = [(1, 9, 1), (40, 60, 3), (3000, 9000, 70_000)][seed % 3]
    fst = random_fst(seed, cyclic=True, states=states, arcs=arcs, labels=labels)
    changed = fst.arcs.copy()
    changed["cost"][::7], changed["cost"][1::7], changed["cost"][2::7] = 0, -1.5, np.inf if seed % 2 else 1e30
    if seed == 0:
        changed[:] = (1, 1, 0.5, 0)
    if seed > 8:
        changed["dst"] = np.clip(fst.src + np.arange(arcs) % 5 - 2, 0, states - 1)
    write_openfst(fst := replace(fst, arcs=changed), tmp_path / "any.fst")
    cli("export-blob", tmp_path / "any.fst", tmp_path / "any.wfst", "--cost-bits", 32)
    assert equal(unpack_blob(tmp_path / "any.wfst"), fst)
    sizes = graph_sizes(blob := Container.open(tmp_path / "any.wfst"))
    assert 8 * unpacked_bytes(states, arcs) - sum(sizes.saved_bits.values()) == sum(sizes.bits.values())
    body = sum(sizes.bits.values()) - sizes.bits["header"] - sizes.bits["codebook"]
    assert blob.sections["graph.body"].size == (body + 7) // 8


def test_k2_files_and_our_own_graphs_unpack_to_equal_ones(example, cli, tmp_path):
    write_k2(random_fst(0, cyclic=True, states=30, arcs=90), tmp_path / "any.pt")
    cli("export-blob", tmp_path / "any.pt", tmp_path / "any.wfst", "--cost-bits", 32)
    assert equal(unpack_blob(tmp_path / "any.wfst"), read_k2(tmp_path / "any.pt", 1))
    graph, folder = example("open")
    assert equal(unpack_blob(folder / "plain.wfst"), graph.hlg)
    assert equal(unpack_blob(folder / "static.wfst"), graph.sources.lg.fst)


def test_what_all_arcs_share_takes_no_room(cli, tmp_path):
    labels, zeros = np.arange(256), np.zeros(256, int)
    write_openfst(Fst.from_arcs(zeros, zeros, labels, zeros + 9, zeros + 0.5, [0]), tmp_path / "loops.fst")
    cli("export-blob", tmp_path / "loops.fst", tmp_path / "loops.wfst")
    bits = graph_sizes(Container.open(tmp_path / "loops.wfst")).bits
    assert [bits[name] for name in ("ilabel", "olabel", "cost", "dst")] == [256 * 8, 4, 1, 0]


@pytest.mark.parametrize("bits", [3, 7, 10])
def test_the_codebook_keeps_order_and_wastes_nothing_on_outliers(bits):
    usual = np.random.default_rng(0).uniform(-2, 10, 50_000)
    costs = np.sort(np.concatenate([usual, [0, 0, 228, 1e10, np.inf]])).astype(np.float32)
    codebook, codes = encode_costs(costs, bits)
    found, near = codebook[codes], costs < 11
    assert len(codebook) <= 1 << bits and (found[1:] >= found[:-1]).all()
    assert not found[costs == 0].any() and np.array_equal(found[~near], costs[~near])
    assert np.abs(found[near] - costs[near]).max() < 12 / ((1 << bits) - 6)


@pytest.mark.parametrize("layout", ["plain", "static", "factored"])
@pytest.mark.parametrize(
    "name, expected",
    [
        ("ends-mid-word", {"cut_soft": "WE GO", "cut_hard": "WE GO", "whole": "WE GO BASIC"}),
        ("repeated-token", {"held": "TO", "double": "TOO", "across": "NO ON", "merged": "NON"}),
    ],
)
def test_cases(case, cli, tmp_path, layout, name, expected):
    case(name)
    cli("prepare-lang", "--lexicon", "lexicon.txt", "--tokens", "tokens.txt", "--sil-prob", 0, "LANG")
    cli("compile-hlg", "LANG", "lm.arpa", "GRAPH")
    cli("export-blob", "GRAPH", "graph.wfst", "--layout", layout, "--frame-shift", 0.04)
    cli("decode", "graph.wfst", "emissions.npz", "OUT", "--lattices", "--nj", 2)
    cli("rescore", "OUT", "lm.arpa", "OUT2")
    for folder in ("OUT", "OUT2"):
        assert {key: " ".join(words) for key, words in read_transcripts(f"{folder}/text").items()} == expected
    assert json.loads((tmp_path / "OUT/decode.json").read_text())["frame_shift"] == 0.04


def test_a_layout_that_cannot_hold_the_graph_is_refused(example, tmp_path):
    for name, layout, cause in (("triphones", "factored", "no context tree"), ("foreign", "static", "--layout plain")):
        with pytest.raises(InputError, match=cause):
            write_blob(example(name)[0], tmp_path / "no.wfst", layout)
    assert not list(tmp_path.iterdir())


def test_the_bench_graph_meets_its_sizes_and_keeps_its_word_errors(shared_data, cli, tmp_path):
    from asr_fst.scoring.errors import count_errors

    bench, lang, graph, openfst_bytes = shared_data("bench"), tmp_path / "lang", tmp_path / "graph", 274e6
    cli("prepare-lang", "--lexicon", bench / "lexicon.txt", "--tokens", bench / "tokens.txt", "--sil-prob", 0, lang)
    cli("compile-hlg", lang, bench / "3gram.arpa", graph)

    def errors(path):
        cli("decode", path, bench / "dev-clean.npz", tmp_path / "out", "--lm-weight", 0.5, "--beam", 10)
        return count_errors(read_transcripts(bench / "dev-clean.text"), read_transcripts(tmp_path / "out/text")).rate

    unpacked = errors(graph)
    for layout, ratio in (("static", 10), ("factored", 25)):
        cli("export-blob", graph, blob := tmp_path / "bench.wfst", "--layout", layout)
        assert blob.stat().st_size <= openfst_bytes / ratio and errors(blob) <= unpacked + 0.1
