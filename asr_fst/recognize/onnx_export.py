"""Exports a trained model to ONNX, with the files that recognition needs beside it."""

import os
import shutil
import warnings
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch

from asr_fst.errors import InputError
from asr_fst.fst.symbols import SymbolTable
from asr_fst.hmm.units import MODEL_FILE, Units
from asr_fst.jobs.atomic import scratch_for
from asr_fst.jobs.outputs import Kind, whole_file
from asr_fst.jobs.quiet import quietly
from asr_fst.nn.trained import WEIGHTS_FILE, TrainedModel
from asr_fst.recognize.onnx import INPUTS, ONNX_FILE, OUTPUTS, open_session, require_packages

_OPSET, _IR_VERSION = 18, 8  # the oldest that torch writes, so that old runtimes and sherpa-onnx read the file
_TOLERANCE = 0.01  # of a probability, against torch
_NETWORK = Kind("an ONNX model", rb"\x08.\x12.(pytorch|onnx)")
_DESCRIPTION = Kind("a part of an export", rb'ASR-FST\n|\{\s*"version"|<blk> 0\n')


def export_onnx(model_dir: str | Path, out: str | Path, int8: bool = False) -> None:
    """Adds the model's files to the folder `out`, and leaves its other files, such as a blob, alone."""
    require_packages("onnx", "onnxruntime", "onnxscript")
    model, folder = TrainedModel.load(model_dir, torch.device("cpu")), Path(out)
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
        _trace(model, partial)
        _compare(model, partial)
        if int8:
            from onnxruntime.quantization import quantize_dynamic

            quantize_dynamic(partial, partial, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)


def column_names(units: Units) -> SymbolTable:
    """A name for each column: its token, and its number too where the token has earlier columns."""
    columns = units.hmms.columns
    owners = np.zeros(units.hmms.num_columns, int)
    owners[columns[::-1]] = np.arange(len(columns))[::-1, None]
    firsts: dict[str, int] = {}
    names = [units.unit_names[unit] for unit in owners]
    return SymbolTable(name if firsts.setdefault(name, at) == at else f"{name}_{at}" for at, name in enumerate(names))


def _example(model: TrainedModel, *lengths: int) -> tuple[torch.Tensor, torch.Tensor]:
    shape = len(lengths), max(lengths), model.info.fbank.num_bins
    return 3 * torch.randn(shape, generator=torch.Generator().manual_seed(0)), torch.tensor(lengths)


def _trace(model: TrainedModel, path: Path) -> None:
    import onnx

    free = torch.export.Dim.AUTO
    program = torch.onnx.export(
        model.network,
        _example(model, 200, 150),
        input_names=INPUTS,
        output_names=OUTPUTS,
        dynamic_shapes=({0: free, 1: free}, {0: free}),
        opset_version=_OPSET,
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    proto = program.model_proto
    proto.ir_version = _IR_VERSION
    for part in (proto.graph, *proto.graph.node, *proto.graph.input, *proto.graph.output):
        part.ClearField("metadata_props")  # stack traces, with the paths of this installation
    proto.graph.ClearField("value_info")
    onnx.save(proto, path)


def _compare(model: TrainedModel, path: Path) -> None:
    """Refuses an export that is tied to the shape it was traced with."""
    example = _example(model, 317, 64, 5)
    found, _ = open_session(path).run(OUTPUTS, {name: x.numpy() for name, x in zip(INPUTS, example, strict=True)})
    with torch.inference_mode():
        expected = model.network(*example)[0].numpy()
    if found.shape != expected.shape or not np.allclose(np.exp(found), np.exp(expected), atol=_TOLERANCE):
        raise InputError(f"torch {torch.__version__} exported a model whose output differs from its own", model.folder)
