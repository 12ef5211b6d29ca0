"""Holds the tables of docs/algorithms.md to what the code gives for the page's own inputs."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from asr_fst.fst.paths import nbest
from asr_fst.graph.compile import compile_graph
from asr_fst.graph.expand import topology_view
from asr_fst.graph.views import sorted_view
from asr_fst.hmm.labels import BEGINS, ENDS, LABELS_PER_UNIT
from asr_fst.lattice.rescore import Rescorer
from asr_fst.lm.model import load_lm
from asr_fst.search.search import Search
from asr_fst.search.settings import SearchSettings

PAGE = (Path(__file__).parents[2] / "docs" / "algorithms.md").read_text(encoding="utf-8")
SETTINGS = SearchSettings(lm_weight=1, beam=2, lattices=True)


def table(header):
    """The rows under a header."""
    lines = PAGE[PAGE.index(header) :].split("\n\n")[0].splitlines()[2:]
    return [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines]


LOG_PROBS = np.log(np.array(table("| Frame | Blank |"), float)[:, 1:])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("example")


@pytest.fixture(scope="module")
def graph(folder, cli):
    lexicon, arpa = re.findall(r"```text\n(.*?)```", PAGE, re.DOTALL)
    files = {"lexicon.txt": lexicon, "lm.arpa": arpa, "tokens.txt": "<blk> 0\nA 1\nB 2\nC 3\nT 4\n"}
    for name, text in files.items():
        (folder / name).write_text(text)
    given = "--lexicon", folder / "lexicon.txt", "--tokens", folder / "tokens.txt"
    cli("prepare-lang", *given, "--sil-prob", 0, folder / "lang")
    return compile_graph(folder / "lang", folder / "lm.arpa")


def arc_rows(fst, names):
    rows = [
        [str(s), str(d), *names(i, o), f"{abs(c):.2f}"]
        for s, (i, o, c, d) in zip(fst.src, fst.arcs.tolist(), strict=True)
    ]
    blanks = [""] * (len(rows[0]) - 3)
    return rows + [
        [str(state), "final", *blanks, f"{cost:.2f}"] for state, cost in enumerate(fst.final) if cost < np.inf
    ]


def test_the_graphs(graph):
    def names(label, word):
        token = "(" * bool(label & BEGINS) + graph.tokens[label // LABELS_PER_UNIT] + ")" * bool(label & ENDS)
        return token if label else "ε", graph.words[word] if word else ""

    assert table("| From | To | Word |") == arc_rows(graph.sources.g, lambda _, w: [graph.words[w] if w else "ε"])
    assert table("| From | To | Reads |") == arc_rows(graph.sources.lg.fst, names)
    assert f"all such states, {graph.hlg.num_states} in this example" in PAGE


def test_the_tokens_of_each_frame(graph):
    view = topology_view(sorted_view(graph.sources.lg.fst), graph.hmms)  # its keys say what a state is
    search, rows = Search(replace(graph, view=view), SETTINGS), []
    for frame, row in enumerate(LOG_PROBS):
        search.step(row[None])
        cells = []
        for key, cost in np.sort(search._tokens(), order="cost")[["state", "cost"]].tolist():
            state, place = divmod(key, 1 << view.shape.place_bits)
            unit = (place >> view.shape.state_bits) // 2
            cells.append(f"{state}/{graph.tokens[unit] if unit else '-'} {cost + search._status['offset']:.2f}")
        rows.append([str(frame), ", ".join(cells)])
    assert table("| Frame | Tokens") == rows
    best = search.end()
    assert best == Search(graph, SETTINGS).decode(LOG_PROBS)
    assert f"the result is {best.text}, at {best.cost:.2f}" in PAGE


def test_the_lattice_and_its_rescoring(graph, folder):
    search = Search(graph, SETTINGS)
    search.decode(LOG_PROBS)
    lattice = search.lattice()
    paths = zip(lattice.nbest(10), nbest(lattice.fst, 10), strict=True)
    rows = [[path.text, f"{path.cost:.2f}", f"{fst.attrs['lm'].sum():.2f}"] for path, fst in paths]
    assert table("| Words | Cost |") == rows
    first, second = Rescorer(load_lm(folder / "lm.arpa"))(lattice).nbest(2)
    assert f"{first.text} costs {first.cost:.2f}, and {second.text} now {second.cost:.2f}" in PAGE
