"""Hugging Face models of every family, with a few random weights."""

import json
from pathlib import Path

import torch

FAMILIES = ("whisper", "parakeet", "wav2vec2", "mms", "hubert", "wavlm", "w2v-bert")
LETTERS = {"a": 0, "b": 1, "|": 2, "[UNK]": 3, "[PAD]": 4}
GERMAN = {"[PAD]": 0, "ä": 1, "b": 2, "c": 3, "|": 4, "[UNK]": 5}
_SIZES = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 24}
_HEAD = {"vocab_size": 5, "pad_token_id": 4}


def _network(family):
    import transformers as t

    waves = {"conv_dim": [8] * 7, "num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2} | _SIZES | _HEAD
    if family == "whisper":
        sizes = {"d_model": 16, "encoder_layers": 3, "encoder_attention_heads": 2, "encoder_ffn_dim": 24}
        decoder = {"decoder_layers": 1, "decoder_attention_heads": 2, "decoder_ffn_dim": 4}
        config = t.WhisperConfig(max_source_positions=50, **sizes, **decoder)
        return t.WhisperForConditionalGeneration(config), t.WhisperFeatureExtractor(chunk_length=1)
    if family == "parakeet":
        config = t.ParakeetCTCConfig(encoder_config=_SIZES | {"subsampling_conv_channels": 4}, **_HEAD)
        return t.ParakeetForCTC(config), t.ParakeetFeatureExtractor()
    if family == "w2v-bert":
        config = t.Wav2Vec2BertConfig(conv_depthwise_kernel_size=5, **_SIZES, **_HEAD)
        return t.Wav2Vec2BertForCTC(config), t.SeamlessM4TFeatureExtractor()
    if family == "mms":
        waves |= {"do_stable_layer_norm": True, "feat_extract_norm": "layer", "adapter_attn_dim": 4, "conv_bias": True}
    kind = {"hubert": "Hubert", "wavlm": "WavLM"}.get(family, "Wav2Vec2")
    return getattr(t, f"{kind}ForCTC")(getattr(t, f"{kind}Config")(**waves)), t.Wav2Vec2FeatureExtractor()


def save_tiny(family, folder):
    """Returns the network and its feature extractor. MMS has the languages eng and deu."""
    import transformers
    from safetensors.torch import save_file

    torch.manual_seed(0)
    (network, extractor), folder = _network(family), Path(folder)
    for weight in network.parameters():  # As they start, the layers change their input too little for a test.
        weight.data += torch.randn_like(weight) * 0.1
    network.eval().save_pretrained(folder)
    extractor.save_pretrained(folder)
    if family != "whisper":
        (folder / "vocab.json").write_text(json.dumps({"eng": LETTERS, "deu": GERMAN} if family == "mms" else LETTERS))
        marks = {"unk_token": "[UNK]", "pad_token": "[PAD]", "bos_token": None, "eos_token": None}
        marks |= {"target_lang": "eng"} if family == "mms" else {}
        transformers.Wav2Vec2CTCTokenizer(folder / "vocab.json", **marks).save_pretrained(folder)
    if family == "mms":
        adapters = {name: torch.randn_like(weight) for name, weight in network._get_adapters().items()}
        head = {"lm_head.weight": torch.randn(len(GERMAN), 16), "lm_head.bias": torch.randn(len(GERMAN))}
        save_file(adapters | head, folder / "adapter.deu.safetensors")
    return network, extractor
