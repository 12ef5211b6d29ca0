"""asr-fst export-blob"""

from pathlib import Path

import click

from asr_fst.cli._options import INPUT, OUTPUT


@click.command()
@click.argument("graph", type=INPUT)
@click.argument("out", metavar="FILE.wfst", type=OUTPUT)
@click.option("--layout", type=click.Choice(["plain", "static", "factored"]))
@click.option("--model", type=INPUT, help="A model dir, whose learned transitions and frame shift go in.")
@click.option("--frame-shift", type=click.FloatRange(1e-6, 1000), help="Seconds a frame.  [default: the model's]")
@click.option("--cost-bits", type=click.IntRange(3, 32))
def command(
    graph: Path, out: Path, layout: str | None, model: Path | None, frame_shift: float | None, cost_bits: int | None
) -> None:
    """Pack a graph into one small file that is searched in place."""
    from asr_fst.blob.write import write_blob
    from asr_fst.search.load import load_graph, with_model

    packed, model_shift = load_graph(graph), None
    if model:
        packed, model_shift = with_model(packed, model, graph)
    write_blob(packed, out, layout, cost_bits, frame_shift or model_shift)
    click.echo(f"{out}: {out.stat().st_size:,} bytes")
