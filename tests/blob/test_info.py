import json

import numpy as np

from asr_fst.fst.k2_files import write_k2
from asr_fst.fst.openfst import write_openfst
from asr_fst.search.search import Search
from asr_fst.search.settings import SearchSettings


def info(cli, *arguments):
    return json.loads(cli("info", *arguments, "--json").splitlines()[-1])


def test_a_blob(example, noise, cli, tmp_path):
    graph, folder = example("hmm2")
    np.savez(tmp_path / "one.npz", one=noise(graph)[1][:1])
    facts = info(cli, folder / "plain.wfst", "--emissions", tmp_path / "one.npz", "--beam", 1000)
    assert (facts["packed states"], facts["packed arcs"]) == (graph.hlg.num_states, graph.hlg.num_arcs)
    assert facts["learned transitions"] and facts["columns"] == 9
    assert abs(facts["bits an arc"]["in all"] * graph.hlg.num_arcs / 8 - facts["bytes"]["graph"]) < 3
    assert 0 < facts["bytes fetched a frame"]["this blob"] < facts["bytes fetched a frame"]["plain graph"]

    def fetched(states):
        """All arcs of these states, and of those that epsilon arcs lead to, a round at a time."""
        arcs = [graph.hlg.arcs[graph.hlg.offsets[state] : graph.hlg.offsets[state + 1]] for state in states]
        further = {dst for own in arcs for dst in own["dst"][own["ilabel"] == 0].tolist()}
        return sum(8 + own.nbytes for own in arcs) + (fetched(further) if further else 0)

    (search := Search(graph, SearchSettings(beam=1000))).step(noise(graph)[1][:1])
    assert facts["bytes fetched a frame"]["plain graph"] == fetched([0]) + fetched(search._tokens()["state"])
    assert "random frames" in cli("info", folder / "plain.wfst")


def test_everything_else(example, noise, cli, tmp_path):
    graph, folder = example("triphones")
    graph.save(tmp_path / "graph")
    write_openfst(graph.hlg, tmp_path / "HLG.fst")
    write_k2(graph.sources.g, tmp_path / "G.pt", acceptor=True)
    np.savez(tmp_path / "two.npz", a=(frames := noise(graph)[1]), b=frames)
    cli("decode", tmp_path / "graph", tmp_path / "two.npz", tmp_path / "out", "--beam", 9)

    assert info(cli, tmp_path / "graph")["CLG"]["arcs"] == graph.sources.lg.fst.num_arcs
    assert info(cli, tmp_path / "HLG.fst")["arcs"] == info(cli, tmp_path)["HLG.fst"]["arcs"] == graph.hlg.num_arcs
    assert info(cli, tmp_path / "G.pt")["kind"] == "k2 acceptor"
    assert info(cli, folder / "lang").items() >= {"words": 4, "tokens": 5, "unit": "phone"}.items()
    assert info(cli, folder / "lm.arpa").items() >= {"order": 3, "1-grams": 6}.items()
    assert info(cli, tmp_path / "two.npz")["frames"] == 2 * len(frames)
    assert info(cli, tmp_path / "out")["settings"]["beam"] == 9
    (tmp_path / "empty").mkdir()
    assert "this is not a blob, a graph" in cli("info", tmp_path / "empty", fails=True)
    (tmp_path / "talk.wav").write_bytes(b"RIFF\xa4\0\0\0WAVE")
    assert "this is not a blob, a graph" in cli("info", tmp_path / "talk.wav", fails=True)
