"""HLG against OpenFst's composition, and the graph dir."""

import math

import kaldifst
import numpy as np
import pytest
from toy import Toy

from asr_fst.errors import InputError
from asr_fst.fst.core import Fst
from asr_fst.fst.openfst import write_openfst
from asr_fst.graph.compile import compile_graph
from asr_fst.graph.graph import GRAPH_FILE, Graph
from asr_fst.hmm.topology import TOPOLOGIES, get_topology
from asr_fst.lang.lang import Lang


def openfst(lines):
    return kaldifst.compile("\n".join(" ".join(map(str, line)) for line in lines) + "\n")


def linear(labels):
    return openfst([*((i, i + 1, label, label) for i, label in enumerate(labels)), (len(labels),)])


def composed(*parts):
    result = parts[-1]
    for part in parts[-2::-1]:
        kaldifst.arcsort(part, sort_type="olabel")
        result = kaldifst.compose(part, result)
    return result


def best(fst):
    if not fst.num_states:
        return math.inf, None
    _, _, words, weight = kaldifst.get_linear_symbol_sequence(kaldifst.shortest_path(fst))
    return weight.value, words


def textbook_hlg(toy, words, g):
    """H, L and G written out plainly, with input label = column + 1."""
    tokens = range(len(toy.tokens))
    h = [(last, t, t + 1, t if t != last else 0) for last in tokens for t in tokens] + [(t,) for t in tokens]
    lexicon, fresh = [(0, 1, 0, 0, -math.log1p(-toy.sil_prob)), (1,)], 2
    if toy.sil_prob:
        lexicon.append((0, 1, 4, 0, -math.log(toy.sil_prob)))
    for word, prons in toy.prons.items():
        for pron, p in prons.items():
            states = [1, *range(fresh, fresh + len(pron) - 1), 0]
            fresh += len(pron)
            for i, token in enumerate(pron):
                lexicon.append((states[i], states[i + 1], token, *((0, 0) if i else (words.ids[word], -math.log(p)))))
    grammar = [line.split() for line in g.to_str().splitlines()]
    grammar = [[*line[:2], line[3], *line[3:]] if len(line) > 2 else line for line in grammar]
    return composed(openfst(h), openfst(lexicon), openfst(grammar))


@pytest.mark.parametrize("seed", range(8))
def test_hlg_equals_openfst_composition(seed, tmp_path, cli):
    toy = Toy(seed, tmp_path, cli)
    cli("arpa-to-fst", toy.lang, toy.arpa, tmp_path / "G.fst")
    words = Lang.load(toy.lang).words
    theirs = textbook_hlg(toy, words, kaldifst.StdVectorFst.read(str(tmp_path / "G.fst")))
    graph = compile_graph(toy.lang, tmp_path / "G.fst")
    hlg, rows, outputs = graph.hlg, graph.transitions[graph.hlg.ilabel], graph.outputs[graph.hlg.olabel]
    labels = np.where(hlg.ilabel, rows["column"] + 1, 0)
    flat = Fst.from_arcs(hlg.src, hlg.dst, labels, outputs["word"], hlg.cost + outputs["cost"], hlg.final)
    write_openfst(flat, tmp_path / "ours.fst")
    ours, accepted = kaldifst.StdVectorFst.read(str(tmp_path / "ours.fst")), 0
    sayings = list(toy.sayings(6))
    for index in toy.rng.integers(len(sayings), size=40):
        said, units, _ = sayings[index]
        frames = [c + 1 for u in units for c in [u] * toy.rng.integers(1, 3) + [0] * toy.rng.integers(2)] or [1]
        for after in ([], [linear([words.ids[word] for word in said])]):
            cost = best(composed(linear(frames), theirs, *after))[0]
            assert best(composed(linear(frames), ours, *after))[0] == pytest.approx(cost, abs=1e-3)
            accepted += cost < math.inf
    assert accepted > 20


def test_without_an_lm_any_word_follows_any_other(tmp_path, cli):
    toy = Toy(0, tmp_path, cli)
    cli("compile-hlg", toy.lang, tmp_path / "graph")
    graph = Graph.load(tmp_path / "graph")
    assert not graph.hlg.cost.any()
    assert {graph.words[word] for word in graph.outputs["word"][graph.hlg.olabel] if word} == set(toy.prons)


def test_a_damaged_graph_is_refused_or_safe(tmp_path, cli):
    toy = Toy(1, tmp_path, cli)
    cli("compile-hlg", toy.lang, toy.arpa, tmp_path / "graph")
    path = tmp_path / "graph" / GRAPH_FILE
    whole, refused = path.read_bytes(), 0
    for attempt in range(300):
        data = bytearray(whole[: toy.rng.integers(len(whole))] if attempt % 10 == 0 else whole)
        if data:
            data[toy.rng.integers(len(data) if attempt % 2 else min(len(data), 1200))] = toy.rng.integers(256)
        path.unlink()
        path.write_bytes(data)
        try:
            graph = Graph.load(path.parent)
        except InputError:
            refused += 1
        else:
            assert graph.hlg.ilabel.max() < len(graph.transitions) and graph.hlg.dst.max() < graph.hlg.num_states
    assert refused > 100


def test_a_foreign_folder_is_not_replaced(tmp_path, cli):
    toy = Toy(0, tmp_path, cli)
    assert "not an earlier output" in cli("compile-hlg", toy.lang, toy.arpa, toy.lang, fails=True)
    assert (toy.lang / "words.txt").exists()


def test_a_topology_file_as_windows_saves_it(tmp_path):
    path = tmp_path / "topology.txt"
    path.write_bytes("\ufeff# a b*\r\n1 end\r\n\r\nstart\t0\r\n0 1\r\n0 end # skip\r\n1 1\r\nblank yes\r\n".encode())
    assert get_topology(path).same_shape(TOPOLOGIES["hmm2"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [("start 0\n0 x", "line 2"), ("start 0\n0 0", "no path"), ("start 0\n0 end 2", "weight"), ("", "1 to 15 states")],
)
def test_a_bad_topology_names_its_cause(text, cause, tmp_path):
    (tmp_path / "topology.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        get_topology(tmp_path / "topology.txt")
