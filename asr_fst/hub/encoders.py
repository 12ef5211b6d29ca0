"""A pretrained speech encoder of any family, as a stem and a stack of layers that can be cut anywhere."""

import copy
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from asr_fst.errors import InputError
from asr_fst.hub.source import Source
from asr_fst.hub.spectra import ParakeetSpectra, StackedSpectra, Waveform, WhisperSpectra

# From a family's module of positions, the frames and any mask (batch x frames), the arguments of each of its layers.
Arguments = Callable[[Any, Tensor, Tensor | None], dict[str, Any]]


class Stem(nn.Module):
    """From 1 x samples to the frames that the first layer takes."""

    def __init__(self, spectra: nn.Module, embed: Callable[..., Tensor], *parts: nn.Module) -> None:
        super().__init__()
        self.spectra, self.embed, self.parts = spectra, embed, nn.ModuleList(parts)

    def forward(self, samples: Tensor) -> Tensor:
        with torch.autocast(samples.device.type, enabled=False):
            inputs = self.spectra(samples)
        return self.embed(inputs, *self.parts)


class Stack(nn.Module):
    """Some layers of an encoder, and then `norm`."""

    def __init__(
        self, layers: nn.ModuleList, arguments: Arguments, positions: nn.Module | None, norm: nn.Module | None
    ) -> None:
        super().__init__()
        self.layers, self.arguments, self.positions, self.norm = layers, arguments, positions, norm or nn.Identity()

    def below(self, count: int) -> "Stack":
        return Stack(self.layers[:count], self.arguments, self.positions, None)

    def above(self, count: int) -> "Stack":
        return Stack(self.layers[count:], self.arguments, self.positions, self.norm)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        arguments = self.arguments(self.positions, x, mask) if self.layers else {}
        for layer in self.layers:
            x = layer(x, **arguments)
            x = x[0] if isinstance(x, tuple) else x
        return self.norm(x)


class Base(NamedTuple):
    stem: Stem
    stack: Stack
    head: Any = None  # of a CTC model


class Shape(NamedTuple):
    sample_rate: int
    frame_shift: float
    width: int
    layers: int


def _plain(positions: None, x: Tensor, mask: Tensor | None) -> dict[str, Any]:
    return {"attention_mask": None if mask is None else ((mask.to(x.dtype) - 1) * 1e4)[:, None, None]}


def _embed_whisper(spectra: Tensor, first: nn.Module, second: nn.Module, positions: nn.Embedding) -> Tensor:
    x = functional.gelu(second(functional.gelu(first(spectra.mT)))).mT
    return x + positions(torch.arange(x.shape[1], device=x.device) % positions.num_embeddings)


def _whisper(model: Any, extractor: Any) -> Base:
    encoder = model.encoder
    stem = Stem(WhisperSpectra(extractor), _embed_whisper, encoder.conv1, encoder.conv2, encoder.embed_positions)
    return Base(stem, Stack(encoder.layers, _plain, None, encoder.layer_norm))


def _embed_waveform(samples: Tensor, front: nn.Module, project: nn.Module, place: nn.Module, norm: nn.Module) -> Tensor:
    x = project(front(samples).mT)
    x = x[0] if isinstance(x, tuple) else x
    return norm(x + place(x))


def _of_wavlm(attention: Any, x: Tensor, mask: Tensor | None) -> dict[str, Any]:
    bias = attention.compute_bias(x.shape[1], x.shape[1]).repeat(len(x), 1, 1)
    return {"attention_mask": mask, "position_bias": bias}


def _wav2vec2(model: Any, extractor: Any) -> Base:
    """Also MMS, HuBERT and WavLM."""
    encoder, is_wavlm = model.encoder, model.config.model_type == "wavlm"
    first, last = (
        (nn.Identity(), encoder.layer_norm) if model.config.do_stable_layer_norm else (encoder.layer_norm, None)
    )
    parts = model.feature_extractor, model.feature_projection, encoder.pos_conv_embed, first
    positions = copy.deepcopy(encoder.layers[0].attention) if is_wavlm else None
    stack = Stack(encoder.layers, _of_wavlm if is_wavlm else _plain, positions, last)
    return Base(Stem(Waveform(extractor), _embed_waveform, *parts), stack)


def _of_bert(positions: Any, x: Tensor, mask: Tensor | None) -> dict[str, Any]:
    more = {"relative_position_embeddings": positions and positions(x), "conv_attention_mask": mask}
    return _plain(None, x, mask) | more


def _wav2vec2_bert(model: Any, extractor: Any) -> Base:
    stem = Stem(StackedSpectra(extractor), lambda spectra, project: project(spectra)[0], model.feature_projection)
    return Base(stem, Stack(model.encoder.layers, _of_bert, model.encoder.embed_positions, None))


def _of_parakeet(positions: Any, x: Tensor, mask: Tensor | None) -> dict[str, Any]:
    pairs = None if mask is None else (mask[:, :, None] & mask[:, None])[:, None]
    return {"attention_mask": pairs, "position_embeddings": positions(x)}


def _parakeet(encoder: Any, extractor: Any) -> Base:
    scale = encoder.input_scale
    stem = Stem(ParakeetSpectra(extractor), lambda spectra, front: front(spectra) * scale, encoder.subsampling)
    return Base(stem, Stack(encoder.layers, _of_parakeet, encoder.encode_positions, None))


_FAMILIES = {
    "whisper": _whisper,
    "parakeet_ctc": _parakeet,
    "parakeet_encoder": _parakeet,
    "wav2vec2": _wav2vec2,
    "hubert": _wav2vec2,
    "wavlm": _wav2vec2,
    "wav2vec2-bert": _wav2vec2_bert,
}


def _config(source: Source) -> Any:
    config = source.load("AutoConfig")
    if config.model_type not in _FAMILIES:
        known = "Whisper, Parakeet, wav2vec 2.0, MMS, HuBERT, WavLM or w2v-BERT"
        raise InputError(f"this is a model of the type {config.model_type}, and training needs {known}", source.name)
    return config


def read_shape(source: Source) -> Shape:
    """It needs no weights."""
    config, extractor = _config(source), source.load("AutoFeatureExtractor")
    config, rate = getattr(config, "encoder_config", config), int(extractor.sampling_rate)
    if hasattr(config, "conv_stride"):
        step = math.prod(config.conv_stride)
    else:
        step = getattr(extractor, "hop_length", 160) * getattr(
            config, "subsampling_factor", getattr(extractor, "stride", 2)
        )
    return Shape(rate, step / rate, config.hidden_size, config.num_hidden_layers)


def load_base(source: Source, with_head: bool = False) -> Base:
    """Every weight is frozen."""
    config = _config(source)
    is_ctc = with_head or source.language or config.model_type == "parakeet_ctc"
    model = source.network("AutoModelForCTC" if is_ctc else "AutoModel")
    body = getattr(model, "encoder", model.base_model) if is_ctc else model
    base = _FAMILIES[config.model_type](body, source.load("AutoFeatureExtractor"))
    if with_head and any(getattr(body, name, None) for name in ("adapter", "intermediate_ffn")):
        raise InputError("it has more layers between its encoder and its head; use --encoder, not --init", source.name)
    return base._replace(head=getattr(model, "ctc_head", None) or model.lm_head) if with_head else base
