"""Exports a trained model to ONNX, with the files that recognition needs beside it."""

import os
import shutil
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from asr_fst.errors import InputError
from asr_fst.features.frozen import FrozenLayers
from asr_fst.fst.symbols import SymbolTable
from asr_fst.hmm.units import MODEL_FILE, Units
from asr_fst.hub.fast import replace_attention
from asr_fst.jobs.atomic import scratch_for
from asr_fst.jobs.outputs import Kind, whole_file
from asr_fst.jobs.quiet import quietly
from asr_fst.nn.model_dir import WEIGHTS_FILE
from asr_fst.nn.streaming import Steps
from asr_fst.nn.trained import TrainedModel
from asr_fst.recognize.onnx import (
    INPUTS,
    ONNX_FILE,
    OUTPUTS,
    SAMPLES,
    STEP_INPUTS,
    STEP_OUTPUTS,
    open_session,
    require_packages,
)

_OPSET, _IR_VERSION = 18, 8  # the oldest that torch writes, so that old runtimes and sherpa-onnx read the file
_MOST_BYTES = 2_000_000_000  # of weights in one file
_TOLERANCE = 0.01  # of a probability, against torch
_NETWORK = Kind("an ONNX model", rb"\x08.\x12.(pytorch|onnx)")
_DESCRIPTION = Kind("a part of an export", rb'ASR-FST\n|\{\s*"version"|<blk> 0\n')


def export_onnx(model_dir: str | Path, out: str | Path, int8: bool = False) -> None:
    """Adds the model's files to the folder `out`, and leaves its other files, such as a blob, alone."""
    require_packages("onnx", "onnxruntime", "onnxscript")
    model, folder = TrainedModel.load(model_dir, torch.device("cpu"), "float32"), Path(out)
    if (folder / WEIGHTS_FILE).exists() or (folder / "words.txt").exists():
        raise InputError("this is a model dir, a lang dir or an exported graph; name a folder for the export", out)
    with scratch_for(folder) as described, ExitStack() as files, quietly(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The exporter and the quantiser report at length on their own workings.
        model.info.save(described)
        column_names(model.info).write(described / "tokens.txt")
        # The files take their places in the reverse of this order, and model.json marks a finished export.
        for name in [MODEL_FILE, *sorted(set(os.listdir(described)) - {MODEL_FILE})]:
            shutil.copyfile(described / name, files.enter_context(whole_file(folder / name, _DESCRIPTION)))
        partial = files.enter_context(whole_file(folder / ONNX_FILE, _NETWORK))
        _write_network(model, partial, described / ONNX_FILE, int8)


def column_names(units: Units) -> SymbolTable:
    """A name for each column: its token, and its number too where the token has earlier columns."""
    columns = units.hmms.columns
    owners = np.zeros(units.hmms.num_columns, int)
    owners[columns[::-1]] = np.arange(len(columns))[::-1, None]
    firsts: dict[str, int] = {}
    names = [units.unit_names[unit] for unit in owners]
    return SymbolTable(name if firsts.setdefault(name, at) == at else f"{name}_{at}" for at, name in enumerate(names))


class _Signature(NamedTuple):
    """A network's inputs and outputs by name, with inputs to trace it on, and others to check it on."""

    network: nn.Module
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    free_axes: tuple[tuple[int, ...], ...]
    traced: tuple[Tensor, ...]
    checked: tuple[Tensor, ...]


def _signature(model: TrainedModel) -> _Signature:
    frontend, network = model.info.frontend, model.network

    def noise(*shape: int) -> Tensor:
        return torch.randn(shape, generator=torch.Generator().manual_seed(0))

    if isinstance(frontend, FrozenLayers):
        whole = nn.Sequential(frontend.network(), network.encoder, network.head).eval()
        replace_attention(whole, "eager")  # The exporter fails on the fused kind with relative positions.
        return _Signature(whole, (SAMPLES,), OUTPUTS[:1], ((1,),), (noise(1, 32_000) / 10,), (noise(1, 20_500) / 10,))
    if model.info.network.streaming:
        steps, shape = Steps(network).eval(), (model.info.network.subsampling, frontend.num_bins)
        with torch.no_grad():
            state = steps(noise(1, 40, *shape) + 4 * noise(1, 40, 1, 1), None)[1]
        inputs = [(3 * noise(1, count, *shape), state) for count in (50, 1)]
        return _Signature(steps, STEP_INPUTS, STEP_OUTPUTS, ((1,), ()), *inputs)
    traced, checked = (
        (3 * noise(len(x), x[0], frontend.num_bins), torch.tensor(x)) for x in ([200, 150], [317, 64, 5])
    )
    return _Signature(network, INPUTS, OUTPUTS, ((0, 1), (0,)), traced, checked)


def _write_network(model: TrainedModel, path: Path, scratch: Path, int8: bool) -> None:
    signature = _signature(model)
    if (size := sum(weight.numel() for weight in signature.network.parameters())) > _MOST_BYTES:
        raise InputError(f"its {size:,} weights do not fit in an ONNX file; use --onnx false", model.folder)
    too_large = 4 * size > _MOST_BYTES  # So the weights of the float32 model go into a file of their own.
    exact = scratch if int8 or too_large else path
    _trace(signature, exact, too_large)
    found = open_session(exact).run(
        OUTPUTS[:1], dict(zip(signature.inputs, map(Tensor.numpy, signature.checked), strict=True))
    )[0]
    with torch.inference_mode():
        expected = signature.network(*signature.checked)
    expected = (expected[0] if isinstance(expected, tuple) else expected).numpy()
    if found.shape != expected.shape or not np.allclose(np.exp(found), np.exp(expected), atol=_TOLERANCE):
        raise InputError(f"torch {torch.__version__} exported a model whose output differs from its own", model.folder)
    if exact != path:
        (_quantise_by_blocks if isinstance(model.info.frontend, FrozenLayers) else _quantise)(exact, path)


def _quantise(exact: Path, path: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(exact, path, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)


def _quantise_by_blocks(exact: Path, path: Path) -> None:
    """A pretrained network has a few huge channels, so each block of an input gets a scale of its own."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantiser = MatMulNBitsQuantizer(str(exact), bits=8, block_size=64, is_symmetric=True, accuracy_level=4)
    quantiser.process()
    quantiser.model.save_model_to_file(str(path))


def _trace(signature: _Signature, path: Path, weights_apart: bool) -> None:
    program = torch.onnx.export(
        signature.network,
        signature.traced,
        input_names=signature.inputs,
        output_names=signature.outputs,
        dynamic_shapes=tuple(dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in signature.free_axes),
        opset_version=_OPSET,
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    graph, program.model.ir_version = program.model.graph, _IR_VERSION
    values = [value for node in graph for value in node.outputs if not value.is_graph_output()]
    for part in (graph, *graph, *graph.inputs, *graph.outputs, *graph.initializers.values(), *values):
        part.metadata_props.clear()  # stack traces, with the paths of this installation
    for value in values:
        value.shape = value.type = None
    program.save(path, external_data=weights_apart)
