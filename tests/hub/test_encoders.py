"""Our cut of each family's encoder, and our quicker arithmetic, against transformers and torch."""

import copy
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from tiny_models import FAMILIES, save_tiny
from torch import nn

from asr_fst.errors import InputError
from asr_fst.features.frozen import FrozenLayers
from asr_fst.hub.encoders import load_base
from asr_fst.hub.fast import speed_up, use_int8
from asr_fst.hub.int8 import Int8Linear
from asr_fst.hub.names import split_name
from asr_fst.hub.source import Source
from asr_fst.lang.lang import Lang
from asr_fst.recognize.acoustic import load_acoustic_model

CPU = torch.device("cpu")
SOUND = (np.random.default_rng(0).normal(0, 0.1, 16000) * np.hanning(16000)).astype(np.float32)


@pytest.mark.parametrize("family", FAMILIES)
def test_stem_and_layers_give_what_transformers_does(family):
    network, extractor = save_tiny(family, "tiny")
    encoder = network.model.encoder if family == "whisper" else getattr(network, "encoder", network.base_model)
    with torch.no_grad():
        expected = encoder(**extractor(SOUND, sampling_rate=16000, return_tensors="pt")).last_hidden_state[0]
    frozen, stack = FrozenLayers.of("tiny", 1, 0), load_base(Source.find("tiny")).stack
    lower = torch.from_numpy(frozen.compute(SOUND, 16000, "float32"))
    assert lower.shape[1] == frozen.num_bins and len(lower) * frozen.frame_shift == pytest.approx(1, abs=0.05)
    found = stack.above(2)(lower[None])[0]
    torch.testing.assert_close(found, expected[: len(found)], atol=2e-3, rtol=0)
    padded = torch.stack([lower, lower.flip(0)])
    mask = torch.arange(len(lower)) < torch.tensor([[7], [len(lower)]])
    torch.testing.assert_close(
        stack.above(1)(padded, mask)[0, :7], stack.above(1)(lower[None, :7])[0], atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_runs_in_int8_on_any_length(family, monkeypatch):
    monkeypatch.setattr("asr_fst.hub.fast._FEWEST_WEIGHTS", 1)
    save_tiny(family, "tiny")
    frozen = FrozenLayers.of("tiny", 0, 0)
    exact, quick = (frozen.compute(SOUND, 16000, precision) for precision in ("float32", "auto"))
    assert np.linalg.norm(quick - exact) < 0.06 * np.linalg.norm(exact)
    assert np.isfinite(frozen.compute(np.zeros(3, np.float32), 16000)).all()
    if family in ("whisper", "wav2vec2"):
        assert len(frozen.compute(np.tile(SOUND, 65), 16000)) * frozen.frame_shift == pytest.approx(65, abs=0.03)


@pytest.mark.parametrize("seed", range(4))
def test_int8_layers_keep_small_channels_beside_a_large_one(seed):
    torch.manual_seed(seed)
    layers = nn.Linear(512, 300), nn.Conv1d(256, 320, 1 + seed, 1 + seed % 2, seed // 2, bias=seed > 1)
    for layer, x in zip(layers, (torch.randn(2, 37, 512), torch.randn(2, 37, 256).mT), strict=True):
        x[:, 5], x[0, :, 3] = 0, 40
        expected, found = layer(x), speed_up(nn.Sequential(copy.deepcopy(layer)), CPU)(x)
        assert found.shape == expected.shape and (found - expected).norm() < 0.03 * expected.norm()


def test_a_row_of_zeros_gives_the_bias(need):
    need(torch.backends.mkldnn.is_available(), "oneDNN")
    bias = torch.randn(3)
    torch.testing.assert_close(Int8Linear(torch.randn(3, 32), bias, False)(torch.zeros(1, 32))[0], bias)


def test_a_name_may_have_a_revision_and_a_language():
    Path("odd@name:x").mkdir()
    assert split_name("odd@name:x") == ("odd@name:x", "", "")
    assert split_name("facebook/mms-1b-all@refs/pr/2:cmn-script_simplified") == (
        *("facebook/mms-1b-all", "refs/pr/2", "cmn-script_simplified"),
    )


def test_mms_takes_a_language():
    import transformers

    _, extractor = save_tiny("mms", "mms")
    model = load_acoustic_model("mms:deu", "float32")
    assert model.tokens.symbols == ("<blk>", "ä", "b", "c", "|", "[UNK]")
    german = transformers.Wav2Vec2ForCTC.from_pretrained("mms", target_lang="deu", ignore_mismatched_sizes=True)
    logits = german(**extractor(SOUND, sampling_rate=16000, return_tensors="pt")).logits[0].detach()
    assert model.emissions(SOUND) == pytest.approx(logits.log_softmax(1).numpy(), abs=1e-4)
    save_tiny("wav2vec2", "english")
    for name in ("mms:de", "english:deu"):
        with pytest.raises(InputError, match="has no language de"):
            load_acoustic_model(name)


def test_a_folder_is_pinned_by_its_weights():
    network, _ = save_tiny("wav2vec2", "tiny")
    pinned = Source.find("tiny").pinned
    assert Source.find(pinned).pinned == pinned
    network.lm_head.bias.data += 1
    network.save_pretrained("tiny")
    with pytest.raises(InputError, match="its files have changed"):
        Source.find(pinned)


def test_words_are_spelled_by_the_models_tokenizer(cli):
    import tokenizers
    import transformers

    save_tiny("parakeet", "tiny")
    pieces = {"▁": 0, "a": 1, "b": 2, "▁a": 3, "ab": 4, "<pad>": 5}
    for name in ("vocab.json", "tokenizer_config.json", "added_tokens.json"):
        Path("tiny", name).unlink(missing_ok=True)
    config = json.loads(Path("tiny/config.json").read_text()) | {"vocab_size": 6, "pad_token_id": 5}
    Path("tiny/config.json").write_text(json.dumps(config))
    own = tokenizers.Tokenizer(tokenizers.models.BPE(pieces, [("a", "b"), ("▁", "a")]))
    own.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=own, pad_token="<pad>").save_pretrained("tiny")
    Path("text").write_text("Ab a.\n")
    cli("prepare-lang", "lang", "--model", "tiny", "--text", "text")
    assert Path("lang/lexicon.txt").read_text() == "a ▁a\nab ▁ ab\n"  # The longest match is ▁a b.
    lang = Lang.load("lang")
    assert [lang.tokens[token] for token in lang.spell("abb")] == ["▁", "ab", "b"]


def test_gradients_pass_through_frozen_int8_layers():
    torch.manual_seed(0)
    exact = nn.Sequential(nn.LayerNorm(512), nn.Linear(512, 512).requires_grad_(False), nn.Tanh(), nn.Linear(512, 512))
    quick, x = copy.deepcopy(exact), torch.randn(2, 9, 512)
    use_int8(quick, CPU)
    for network in (exact, quick):
        network(x).square().sum().backward()
    assert type(quick[3]) is nn.Linear
    assert (quick[0].weight.grad - exact[0].weight.grad).norm() < 0.03 * exact[0].weight.grad.norm()
