"""Rescoring with a neural LM, against the same LM on one sentence at a time."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from toy import Toy

from asr_fst.errors import InputError
from asr_fst.hub.source import Source
from asr_fst.hub.tree_lm import TreeLm
from asr_fst.lattice.archive import Archive
from asr_fst.lattice.neural import NeuralLm
from asr_fst.textio import read_transcripts

PIECES = ["<end>", ".", "[UNK]", "w", *(f"##{digit}" for digit in range(10)), "w0", "W0", "W"]


def save_lm(kind):
    import tokenizers
    import transformers as t

    torch.manual_seed(0)
    sizes = {"vocab_size": len(PIECES), "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    more = {"llama": {"num_key_value_heads": 1, "intermediate_size": 8}}.get(kind, {})
    network = t.AutoModelForCausalLM.from_config(t.AutoConfig.for_model(kind, initializer_range=0.3, **sizes, **more))
    network.eval().save_pretrained("lm")
    words = tokenizers.Tokenizer(tokenizers.models.WordPiece({piece: n for n, piece in enumerate(PIECES)}))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    t.PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<end>").save_pretrained("lm")
    return lambda tokens: network(torch.tensor([tokens])).logits[0, -1].detach()


@pytest.mark.parametrize(("seed", "kind"), [(0, "gpt2"), (1, "llama")])
def test_each_node_of_a_tree_gets_what_its_own_sentence_does(seed, kind):
    logits_after, rng, parents, path = save_lm(kind), np.random.default_rng(seed), [-1], [0]
    for node in range(1, 150):
        path = path[: len(path) - rng.choice([0, 1, 3], p=[0.7, 0.2, 0.1])] or [0]
        parents.append(path[-1])
        path.append(node)
    tokens, sentences = rng.integers(len(PIECES), size=150).tolist(), {-1: []}
    for node, parent in enumerate(parents):
        sentences[node] = [*sentences[parent], tokens[node]]
    found = torch.cat(list(TreeLm(Source.find("lm"), "float32").logits(tokens, parents, range(150))))
    torch.testing.assert_close(found, torch.stack([logits_after(sentences[n]) for n in range(150)]), atol=1e-4, rtol=0)


def test_an_lm_that_cannot_read_a_tree_is_refused():
    save_lm("bloom")
    with pytest.raises(InputError, match="cannot score a tree"):
        TreeLm(Source.find("lm"))


def test_a_word_costs_its_tokens_in_either_case_without_punctuation():
    logits_after = save_lm("llama")
    costs = NeuralLm("lm", {}, "float32").costs([("<s>",), ("<s>", "W0"), ("<s>", "W0", "W3")], ["W0", "W3", "</s>"])

    def among_words(tokens, *wanted):
        chances = logits_after(tokens).softmax(0)
        return float(chances[list(wanted)].sum() / chances[2:].sum())

    end = float(logits_after([0, 14, 3, 7]).softmax(0)[:2].sum())
    expected = [among_words([0], 14, 15), among_words([0, 14], 3) * among_words([0, 14, 3], 7), end]
    assert costs == pytest.approx(-np.log(expected), abs=1e-4)


def test_the_neural_weight_is_chosen_on_dev_and_handed_on(tmp_path, cli):
    save_lm("gpt2")
    toy = Toy(0, tmp_path, cli)
    cli("compile-hlg", toy.lang, toy.arpa, "graph")
    np.savez("e.npz", **{f"u{number}": toy.emissions(12, 5) for number in range(8)})
    cli("decode", "graph", "e.npz", "first", "--lattices", "--frame-shift", 0.02)
    rescore, neural = ("rescore", "first", toy.arpa), ("--neural-lm", "lm")
    cli(*rescore, "wanted", *neural, "--neural-weight", 1, "--lattices")
    assert read_transcripts("wanted/text") != read_transcripts("first/text") and len(Archive("wanted")) == 8
    assert ": 0.00% errors" in cli(*rescore, "tuned", *neural, "--reference", "wanted/text")
    assert json.loads(Path("tuned/weights.json").read_text())["neural_weight"] > 0
    for shard in (1, 2):
        cli(*rescore, f"part{shard}", *neural, "--weights-from", "tuned", "--shard", f"{shard}/2")
    assert Path("part1/text").read_text() + Path("part2/text").read_text() == Path("wanted/text").read_text()
    assert "give the same --neural-lm" in cli(*rescore, "out", "--weights-from", "tuned", fails=True)
    assert "chosen without" in cli(*rescore, "out", *neural, "--weights-from", "first", fails=True)


def test_a_real_lm_prefers_sense(need):
    need(os.environ.get("ASR_FST_TEST_ALL"), "ASR_FST_TEST_ALL=1, since it downloads a model of 270 MB")
    history = ("<s>", "THE", "SHIP", "SAILED", "ACROSS", "THE")
    sea, see, end = NeuralLm("HuggingFaceTB/SmolLM2-135M", {}).costs([history] * 3, ["SEA", "SEE", "</s>"])
    assert sea + 5 < see and sea < end
