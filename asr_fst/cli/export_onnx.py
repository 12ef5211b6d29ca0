"""asr-fst export-onnx"""

from pathlib import Path

import click

from asr_fst.cli._options import INPUT, OUTPUT


@click.command()
@click.argument("model", type=INPUT)
@click.argument("out", metavar="DIR", type=OUTPUT)
@click.option("--int8", is_flag=True, help="Store the linear layers' weights in a byte each.")
def command(model: Path, out: Path, int8: bool) -> None:
    """Write a model dir's network as DIR/model.onnx, with its feature settings and tokens.

    With a graph.wfst from export-blob in it too, DIR is all that `transcribe` needs, and it runs without torch.
    """
    from asr_fst.recognize.onnx import ONNX_FILE
    from asr_fst.recognize.onnx_export import export_onnx

    export_onnx(model, out, int8)
    click.echo(f"{out / ONNX_FILE}: {(out / ONNX_FILE).stat().st_size:,} bytes")
