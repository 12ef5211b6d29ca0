"""asr-fst export-c"""

from pathlib import Path

import click

from asr_fst.cli._options import INPUT, OUTPUT


@click.command()
@click.argument("model", type=INPUT)
@click.argument("out", metavar="DIR", type=OUTPUT)
@click.option("--weights-from", type=INPUT, help="A weights.json with the search's settings.  [default: any in DIR]")
def command(model: Path, out: Path, weights_from: Path | None) -> None:
    """Write a streaming model's network in int8 as DIR/network.bin, with the C sources that run it.

    With a graph.wfst from export-blob in it too, `make -C DIR` builds the program `recognize`.
    """
    from asr_fst.recognize.c_export import export_c
    from asr_fst.recognize.device import NETWORK_FILE

    export_c(model, out, weights_from)
    click.echo(f"{out / NETWORK_FILE}: {(out / NETWORK_FILE).stat().st_size:,} bytes")
