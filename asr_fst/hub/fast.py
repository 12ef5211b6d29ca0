"""Runs a pretrained network in the quickest arithmetic that the machine has."""

import ctypes
import platform
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from asr_fst.hub.int8 import SPREAD, Int8Convolution, Int8Linear
from asr_fst.jobs.shards import in_threads

_FEWEST_WEIGHTS = 1 << 17  # Smaller layers, such as a head for letters, gain little and are left exact.
_BY_HEAD = "by_head"
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # of mallopt


def _has_avx512() -> bool:
    return torch.backends.cpu.get_cpu_capability() == "AVX512"


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return _has_avx512() and torch.cpu._is_avx512_bf16_supported()


def _in_int8(layer: Any, gradients: bool) -> nn.Module | None:
    weight, vnni = getattr(layer, "weight", None), _has_avx512() and torch.cpu._is_vnni_supported()
    if not isinstance(weight, torch.Tensor) or weight.requires_grad or weight.numel() < _FEWEST_WEIGHTS:
        return None
    if type(layer).__name__ == "Conv1D":  # GPT-2's linear layer
        weight = weight.T
    elif type(layer) not in (nn.Linear, nn.Conv1d):
        return None
    if weight.shape[1] % SPREAD or (gradients and len(weight) % SPREAD):
        return None
    if isinstance(layer, nn.Conv1d) and (layer.groups, layer.dilation, layer.padding_mode) != (1, (1,), "zeros"):
        return None
    quick = Int8Convolution(layer, vnni) if isinstance(layer, nn.Conv1d) else Int8Linear(weight, layer.bias, vnni)
    vars(quick).update(weight=layer.weight, bias=layer.bias)  # Some models, such as WavLM, use these themselves.
    return quick


def use_int8(network: nn.Module, device: torch.device) -> None:
    """Replaces the large frozen layers, on an x86 CPU."""
    if device.type != "cpu" or platform.machine() != "x86_64":
        return
    gradients = any(weight.requires_grad for weight in network.parameters())
    places = [(parent, name) for parent in network.modules() for name, _ in parent.named_children()]
    changed = in_threads(lambda place: _in_int8(getattr(*place), gradients), places, torch.get_num_threads())
    for place, layer in zip(places, changed, strict=True):
        if layer is not None:
            setattr(*place, layer)


def _attention_by_head(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **more: Any
) -> Any:
    """torch's fused attention is no quicker on a CPU in bfloat16 than in float32. Plain products are."""
    from transformers import AttentionInterface

    if attention_mask is not None or module.is_causal or key.shape != query.shape or len(query) > 1:
        return AttentionInterface()["sdpa"](module, query, key, value, attention_mask, **more)
    # Taking off the mean key changes no weight, and leaves small scores, which bfloat16 rounds less.
    parts = query * (more.get("scaling") or query.shape[3] ** -0.5), key - key.mean(2, keepdim=True), value
    heads = zip(*(part[0].to(torch.bfloat16, memory_format=torch.contiguous_format) for part in parts), strict=True)
    return torch.stack([(q @ k.T).softmax(1) @ v for q, k, v in heads], 1)[None], None


def _use_attention_by_head(network: nn.Module) -> None:
    from transformers import AttentionInterface, AttentionMaskInterface

    AttentionInterface.register(_BY_HEAD, _attention_by_head)
    AttentionMaskInterface.register(_BY_HEAD, AttentionMaskInterface()["sdpa"])
    replace_attention(network, _BY_HEAD)


def replace_attention(network: nn.Module, name: str) -> None:
    """Gives the layers that use torch's fused attention the one that transformers knows by this name."""
    for config in (getattr(module, "config", None) for module in network.modules()):
        if config and config._attn_implementation == "sdpa":
            config._attn_implementation = name


def keep_freed_memory() -> None:
    """glibc hands each large tensor back to the system, and the next then waits for page faults."""
    if platform.libc_ver()[0] == "glibc":
        for setting in ((_MMAP_THRESHOLD, 1 << 25), (_MMAP_THRESHOLD, 1 << 30), (_TRIM_THRESHOLD, 1 << 30)):
            ctypes.CDLL(None).mallopt(*setting)  # An older glibc refuses the second.


def speed_up(network: nn.Module, device: torch.device, precision: str = "auto") -> Callable[..., Any]:
    """Changes a network so that it serves for inference only, and returns the function that runs it.

    `auto` is int8 for the large layers on an x86 CPU, and bfloat16 for the rest where the hardware has it.
    """
    network.to(device).eval().requires_grad_(False)
    halves = precision != "float32" and has_bfloat16(device)
    keep_freed_memory()
    if device.type == "cpu" and halves:
        _use_attention_by_head(network)
    if precision == "auto":
        use_int8(network, device)

    def run(*arguments: Any, **named: Any) -> Any:
        with torch.inference_mode(), torch.autocast(device.type, torch.bfloat16, halves):
            return network(*arguments, **named)

    return run
