"""Exports a streaming model for the C runtime: network.bin, the sources, and the settings as a header."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from asr_fst.blob.container import write_checked
from asr_fst.blob.write import C_SOURCE, RUNTIME, write_runtime
from asr_fst.errors import InputError
from asr_fst.features.fbank import FLOOR, Fbank
from asr_fst.features.segments import LONGEST
from asr_fst.jobs.outputs import whole_file
from asr_fst.nn import streaming
from asr_fst.nn.convolutional import INPUT_SCALE, Block
from asr_fst.nn.spans import voice_bins
from asr_fst.nn.trained import TrainedModel
from asr_fst.recognize.device import NETWORK, NETWORK_FILE, NETWORK_VERSION, NUMBERS, OPTIONS_FILE, NetworkFile
from asr_fst.search.free_loop import unit_cost_for
from asr_fst.search.load import WEIGHTS_JSON, load_settings
from asr_fst.search.settings import LEAK, MAX_MISFIT, PAUSE, SearchSettings


def _floats(*arrays: Any) -> bytes:
    return b"".join(np.asarray(array).astype("<f4").tobytes() for array in arrays)


def _wholes(*values: int) -> bytes:
    return np.array(values, "<u4").tobytes()


def _matrix(weights: Tensor, bias: Tensor | None) -> bytes:
    rows = weights.flatten(1)
    scales = rows.abs().amax(1).clamp(min=1e-12) / 127
    return _floats(scales, bias) + (rows / scales[:, None]).round().to(torch.int8).numpy().tobytes()


def _fbank_tables(window: np.ndarray, filters: np.ndarray, size: int) -> bytes:
    """The window, the FFT's turns, and for each frequency in bit-reversed order its own turn and its two mel bins."""
    angles, bits = 2 * np.pi * np.arange(size // 2) / size, size.bit_length() - 2
    parts = [_floats(window, np.cos(angles[::2]), np.sin(angles[::2]))]
    for frequency in (int(f"{place:0{bits}b}"[::-1], 2) for place in range(size // 2)):
        angle, weights = angles[frequency], filters[:, frequency]
        first = min(int((weights > 0).argmax()), len(weights) - 2)
        parts += [_floats(np.cos(angle), np.sin(angle)), _wholes(first), _floats(weights[first : first + 2])]
    return b"".join(parts)


def _layers(encoder: streaming.StreamingEncoder, output: nn.Linear) -> Iterator[bytes]:
    yield _floats(encoder.usual)
    for layer in encoder.front_convolutions():
        yield _matrix(layer.weight.permute(0, 3, 2, 1), layer.bias)
    yield _matrix(encoder.front.project.weight, encoder.front.project.bias)
    for block, ahead in zip(encoder.blocks, encoder.aheads, strict=True):
        assert isinstance(block, Block)
        yield _wholes(ahead) + _floats(block.convolution.weight[:, 0, :, 0].T, block.convolution.bias)
        yield _floats(block.norm.weight, block.norm.bias)
        yield from (_matrix(layer.weight, layer.bias) for layer in (block.up, block.down))
    yield _floats(encoder.norm.weight, encoder.norm.bias) + _matrix(output.weight, output.bias)


def write_network(model: TrainedModel, path: Path) -> None:
    """docs/blob-format.md specifies the file."""
    steps, fbank, settings = (
        streaming.Steps(model.network.requires_grad_(False)),
        model.info.frontend,
        model.info.network,
    )
    assert isinstance(fbank, Fbank)
    (window, filters), voice, encoder = fbank.tables(), voice_bins(fbank.num_bins), steps.encoder
    size, stride = 1 << (len(window) - 1).bit_length(), settings.subsampling
    numbers = {"sample_rate": fbank.sample_rate, "window": len(window), "fft": size, "bins": fbank.num_bins}
    numbers |= {"hop": round(fbank.frame_shift * fbank.sample_rate), "stride": stride, "delay": settings.delay}
    numbers |= {"quiet_steps": streaming.QUIET_FRAMES // stride, "voice_from": voice.start, "voice_to": voice.stop}
    numbers |= {"width": settings.width, "hidden": settings.expansion * settings.width, "blocks": settings.layers}
    numbers |= {"kernel": settings.kernel, "columns": model.info.hmms.num_columns}
    shapes = [
        _wholes(c.kernel_size[0], c.stride[0], c.kernel_size[1], c.stride[1], int(c.padding[1]), c.out_channels)
        for c in encoder.front_convolutions()
    ]
    means = streaming.RISE, streaming.LOUDNESS, streaming.MEMORY, streaming.GAIN_PRIOR, streaming.VOICE_PRIOR
    head = _wholes(*(numbers[name] for name in NUMBERS)) + b"".join(shapes).ljust(3 * len(shapes[0]), b"\0")
    head += _floats(means, (streaming.LOWEST, streaming.CEILING, INPUT_SCALE, FLOOR, encoder.adapts))
    tables = _fbank_tables(window, filters, size)
    write_checked(path, NETWORK, NETWORK_VERSION, [head, tables, *_layers(encoder, steps.head.output)])


def _options_header(search: SearchSettings, unit_cost: float, arena: int) -> str:
    def floats(*values: float) -> str:
        return ", ".join(f"{json.dumps(float(min(value, 1e20)))}f" for value in values)

    own = floats(search.lm_weight, search.word_penalty, search.transition_weight, search.beam)
    return f"""\
/* The settings of asr-fst's recogniser for this export, as asr_fst_options lists them. */
#define ASR_FST_OPTIONS {{{{{own}, {search.max_active}}}, {floats(PAUSE, LONGEST, MAX_MISFIT, LEAK, unit_cost)}}}

/* Bytes. With fewer, the search narrows its beam where it must. */
#ifndef ASR_FST_ARENA
#define ASR_FST_ARENA {arena}
#endif
"""


def export_c(model_dir: Path, out: Path, weights: Path | None = None) -> None:
    """Adds the files to the folder `out`. The search's settings come from `weights`, or from any weights.json there."""
    model = TrainedModel.load(model_dir, torch.device("cpu"), "float32")
    if not model.info.network.streaming:
        raise InputError("the C runtime runs only streaming networks; train with --streaming true", model_dir)
    search = load_settings(weights or out, {}) if weights or (out / WEIGHTS_JSON).exists() else SearchSettings()
    write_network(model, out / NETWORK_FILE)
    write_runtime(out, sorted(path.name for path in RUNTIME.iterdir()))
    with whole_file(out / OPTIONS_FILE, C_SOURCE) as partial:
        arena = NetworkFile.read(out / NETWORK_FILE).arena(search.max_active)
        partial.write_text(_options_header(search, unit_cost_for(model_dir), arena))
