"""The report's figures, against brute force and the commands that give them another way."""

import random

import numpy as np
import pytest
import torch

from asr_fst.fst.core import Fst
from asr_fst.graph.batch import GraphBatch
from asr_fst.graph.training import unit_loop
from asr_fst.hmm.hmms import Hmms
from asr_fst.hmm.topology import TOPOLOGIES
from asr_fst.lattice.oracle import oracle_errors, unit_graph
from asr_fst.lm.arpa import read_arpa
from asr_fst.lm.model import map_ngrams
from asr_fst.lm.perplexity import perplexity
from asr_fst.lm.sentence_costs import sentences_perplexity
from asr_fst.train.fit import find_suspects, misfit


def distance(one, other):
    row = list(range(len(other) + 1))
    for i, a in enumerate(one, 1):
        above, row = row, [i]
        for j, b in enumerate(other, 1):
            row.append(min(above[j] + 1, row[-1] + 1, above[j - 1] + (a != b)))
    return row[-1]


@pytest.mark.parametrize("seed", range(30))
def test_the_oracle_by_character(seed):
    rng, words, last = random.Random(seed), ["", "a", "ab", "cab", "bbca"], 4
    ends = [(state, state + 1) for state in range(last)] + [sorted(rng.sample(range(last + 1), 2)) for _ in range(5)]
    arcs = [(src, dst, rng.randrange(len(words))) for src, dst in ends]

    def paths(state):
        return [words[w] + rest for src, dst, w in arcs if src == state for rest in paths(dst)] or [""]

    src, dst, labels = zip(*arcs, strict=True)
    fst, ids = unit_graph(Fst.from_arcs(src, dst, labels, labels, 0, [np.inf] * last + [0]), words)
    truth = rng.choices("abcd", k=rng.randrange(9))
    assert oracle_errors(fst, [ids.get(char, -1) for char in truth]) == min(distance(truth, p) for p in paths(0))


def test_perplexity_is_that_of_the_command(tmp_path, cli):
    rng = random.Random(0)
    train, dev = ([rng.choices(letters, k=rng.randint(1, 6)) for _ in range(60)] for letters in ("aabcd", "abcdx"))
    for name, sentences in (("train", train), ("dev", dev)):
        (tmp_path / name).write_text("".join(" ".join(words) + "\n" for words in sentences))
    cli("train-lm", tmp_path / "train", arpa := tmp_path / "lm.arpa")
    expected = perplexity(read_arpa(arpa), tmp_path / "dev").value
    assert sentences_perplexity(map_ngrams(arpa), dev) == pytest.approx(expected, rel=1e-4)
    assert sentences_perplexity(map_ngrams(arpa), [["x"]]) is None


def test_with_ctc_the_misfit_is_its_loss_a_second():
    hmms, tokens = Hmms.for_tokens(TOPOLOGIES["ctc"], 5), np.array([2, 2, 4])
    logits = torch.randn(20, 5, generator=torch.Generator().manual_seed(0))
    transcript = Fst.from_arcs([0, 1, 2], [1, 2, 3], 4 * tokens, 0, 0, [np.inf] * 3 + [0])
    graphs = (GraphBatch.expand([graph], hmms) for graph in (transcript, unit_loop(5)))
    loss = torch.nn.functional.ctc_loss(logits.log_softmax(1), torch.tensor(tokens), [20], [3], reduction="sum")
    assert misfit(*graphs, logits.numpy(), 0.1) == pytest.approx(float(loss) / 2, abs=2e-3)


def test_suspects_stand_out_whatever_the_level():
    rng = np.random.default_rng(0)
    for level, spread in ((0.1, 0.03), (25, 3)):
        right = {f"u{index}": value for index, value in enumerate(rng.normal(level, spread, 300))}
        wrong = {f"w{index}": 2 * level + 5 for index in range(60)}
        assert find_suspects(right) == [] and find_suspects(right | wrong) == list(wrong)
