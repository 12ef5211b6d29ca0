import functools
from dataclasses import replace

import numpy as np
import pytest
from toy import Toy, ToyLm

from asr_fst.blob.write import write_blob
from asr_fst.features.fbank import Fbank
from asr_fst.fst.symbols import SymbolTable
from asr_fst.graph.compile import compile_graph
from asr_fst.graph.export import column_graph
from asr_fst.graph.foreign import graph_of
from asr_fst.hmm.context_tree import ContextTree
from asr_fst.hmm.hmms import Hmms
from asr_fst.hmm.topology import TOPOLOGIES
from asr_fst.nn.model_dir import ModelInfo
from asr_fst.nn.settings import NetworkSettings

LAYOUTS = ("plain", "static", "factored")


def _learned(graph, rng):
    return graph.with_hmms(replace(graph.hmms, costs=rng.uniform(0, 1.5, graph.hmms.costs.shape)))


def _triphone_graph(toy, folder):
    units = np.arange(5)[None, :, None] + 4 * toy.rng.integers(2, size=(5, 5, 5))
    units[:, 0] = 0
    hmms = Hmms.for_tokens(TOPOLOGIES["hmm2"], 9)
    ModelInfo(SymbolTable(toy.tokens), hmms, ContextTree(units), Fbank(), NetworkSettings(3), "utterance").save(folder)
    return compile_graph(toy.lang, toy.arpa, model=folder)


def _spelled_graph(folder, cli, rng):
    """Enough words for long runs of one prefix, and prefixes longer than one load compares."""
    words = {"".join(rng.choice(list("ABÉ"), rng.integers(1, 6))) for _ in range(90)}
    words = sorted(words | {"AB" * 7 + end for end in ("", "A", "B", "BA")})
    (folder / "text").write_text(" ".join(words), encoding="utf-8")
    cli("prepare-lang", "--unit", "char", "--text", folder / "text", folder / "lang")
    return compile_graph(folder / "lang", ToyLm(rng, words, 2).write(folder / "lm.arpa"), open_vocabulary=True)


@pytest.fixture(scope="session")
def example(tmp_path_factory, cli):
    """example(name) is a small graph, and the folder with its lossless blobs, LAYOUT.wfst."""

    @functools.cache
    def make(name):
        folder, rng, layouts = tmp_path_factory.mktemp(name), np.random.default_rng(1), LAYOUTS
        if name == "open":
            graph = _spelled_graph(folder, cli, rng)
        elif name == "triphones":
            graph, layouts = _triphone_graph(Toy(3, folder, cli), folder), LAYOUTS[:2]
        elif name == "foreign":
            own = make("hmm2")[0]
            graph, layouts = graph_of(column_graph(own), own.words), LAYOUTS[:1]
        else:
            seed = list(TOPOLOGIES).index(name)
            toy = Toy(seed, folder, cli, None if TOPOLOGIES[name].blank else 0.3)
            graph = _learned(compile_graph(toy.lang, toy.arpa, name), rng)
        for layout in layouts:
            write_blob(graph, folder / f"{layout}.wfst", layout, 32)
        return graph, folder

    return make


@pytest.fixture(scope="session")
def noise():
    """noise(graph, count) is seeded emissions of mixed lengths, the first with no frames."""

    def make(graph, count=8, longest=60):
        rng = np.random.default_rng(count)
        lengths = [0, *rng.integers(1, longest, count - 1)]
        logits = [3 * rng.standard_normal((length, graph.num_columns), np.float32) for length in lengths]
        return [each - np.logaddexp.reduce(each, 1, keepdims=True) for each in logits]

    return make
