"""Decoding graphs to and from k2, and `--engine k2`."""

from pathlib import Path

import numpy as np
import pytest
import torch
from peers import decoded, need_k2, toy_task

import asr_fst as af
from asr_fst.compat import k2_loss
from asr_fst.graph.batch import GraphBatch
from asr_fst.hmm.hmms import Hmms
from asr_fst.hmm.topology import TOPOLOGIES
from asr_fst.lattice.archive import Archive
from asr_fst.loss.graph_loss import graph_loss, native_log_totals, topology_denominator

k2 = need_k2()
TASKS = [(0, "ctc", 5), (1, "ctc", 5), (3, "hmm2", 9)]
WEIGHTS = ("--lm-weight", 0.6, "--word-penalty", 0.7)


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def k2_words(hlg, words, log_probs):
    dense = k2.DenseFsaVec(torch.tensor(log_probs[None]), torch.tensor([[0, 0, len(log_probs)]], dtype=torch.int32))
    labels = k2.shortest_path(k2.intersect_dense_pruned(hlg, dense, 100, 8, 30, 10000), True).aux_labels
    return [words[label] for label in labels.tolist() if label > 0]


@pytest.mark.parametrize(("seed", "topology", "columns"), TASKS)
def test_k2_decodes_the_exported_graph_to_our_words(seed, topology, columns, cli, tmp_path):
    _, emissions = toy_task(tmp_path, cli, seed, topology, columns)
    cli("export-fst", "graph", "export", *WEIGHTS)
    hlg, words = k2.Fsa.from_dict(torch.load("export/HLG.pt")), k2.SymbolTable.from_file("export/words.txt")
    assert hlg.properties & k2.fsa_properties.ARC_SORTED
    found = {name: k2_words(hlg, words, log_probs) for name, log_probs in emissions.items()}
    assert found == decoded(cli, Path("graph"), "emissions.npz", *WEIGHTS)


@pytest.mark.parametrize("seed", range(4))
def test_we_decode_an_hlg_that_k2_built_as_icefall_does(seed, cli, tmp_path):
    toy, _ = toy_task(tmp_path, cli, seed)
    lexicon = af.Lexicon(toy.lang)
    g = k2.Fsa.from_openfst(af.to_text(af.arpa_to_fst(lexicon, toy.arpa), symbols=False), acceptor=False)
    lg = k2.compose(k2.arc_sort(k2.Fsa.from_dict(torch.load(toy.lang / "L_disambig.pt"))), k2.arc_sort(g))
    lg = k2.connect(k2.determinize(k2.connect(lg)))
    lg.labels = lg.labels.masked_fill(lg.labels >= lexicon.token_table.ids["#0"], 0)
    lg = k2.connect(k2.remove_epsilon(lg))
    lg.aux_labels = lg.aux_labels.remove_values_eq(0)
    hlg = k2.arc_sort(k2.connect(k2.compose(k2.ctc_topo(4), k2.arc_sort(lg), inner_labels="tokens")))
    torch.save(hlg.as_dict(), toy.lang / "HLG.pt")
    assert decoded(cli, toy.lang / "HLG.pt", "emissions.npz") == decoded(cli, Path("graph"), "emissions.npz")


@pytest.mark.parametrize(("seed", "topology", "columns"), TASKS)
def test_the_k2_engine_compiles_and_decodes_as_ours_does(seed, topology, columns, cli, tmp_path):
    toy, _ = toy_task(tmp_path, cli, seed, topology, columns)
    cli("compile-hlg", toy.lang, toy.arpa, "by-k2", "--topology", topology, "--engine", "k2")
    results = []
    for graph, engine in (("graph", "native"), ("by-k2", "native"), ("graph", "k2"), ("by-k2", "k2")):
        options = (*WEIGHTS, "--engine", engine)
        words, ctm = decoded(cli, Path(graph), "emissions.npz", *options), Path("out/ctm").read_text()
        assert decoded(cli, Path(graph), "emissions.npz", *options, "--lattices") == words
        costs = [path.cost for lattice in Archive("out").values() for path in lattice.nbest(2)]
        results.append((words, ctm, costs))
        assert (words, ctm) == results[0][:2] and costs == pytest.approx(results[0][2], abs=1e-2)


@pytest.mark.parametrize("name", ["ends-mid-word", "silence-and-zero-frames"])
def test_the_k2_engine_gives_the_words_so_far(name, case, cli):
    case(name)
    cli("prepare-lang", "--lexicon", "lexicon.txt", "--tokens", "tokens.txt", "--sil-prob", 0, "lang")
    cli("compile-hlg", "lang", "lm.arpa", "graph")
    ours, theirs = (
        decoded(cli, Path("graph"), "emissions.npz", "--beam", 10, "--engine", engine) for engine in ("native", "k2")
    )
    assert theirs == ours and any(ours.values())


@pytest.mark.parametrize("name", ["ctc", "hmm2", "lr3-skip"])
def test_the_k2_engine_gives_our_loss_gradient_and_counts(name):
    hmms = Hmms.for_tokens(TOPOLOGIES[name], 4)
    tokens = [af.from_text(text) for text in ("0 1 4\n1 2 4 0.5\n1 2 0 1\n2 3 8\n3", "0 1 12\n1", "0 1 4\n1 2 4\n2")]
    graphs, lengths = GraphBatch.expand(tokens, hmms), np.array([9, 14, 1])
    logits = torch.randn(14, 3, hmms.num_columns, generator=torch.Generator().manual_seed(0), requires_grad=True)
    results = []
    for totals in (native_log_totals, k2_loss.log_totals):
        counts = np.zeros(len(hmms.transitions))
        loss = graph_loss(logits.log_softmax(2), lengths, graphs, topology_denominator(hmms), counts, None, totals)
        assert loss[2] == torch.inf
        gradient = torch.autograd.grad(loss[:2].sum(), logits)[0]
        results.append(np.concatenate([loss[:2].detach(), gradient.reshape(-1), counts[1:]]))
    np.testing.assert_allclose(*results, atol=1e-3)
