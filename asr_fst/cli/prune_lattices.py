"""asr-fst prune-lattices"""

from pathlib import Path

import click

from asr_fst.cli._options import INPUT, OUTPUT


@click.command()
@click.argument("decoded", metavar="OUT", type=INPUT)
@click.argument("out", metavar="OUT2", type=OUTPUT)
@click.option("--beam", type=click.FloatRange(0), required=True, help="Keep the paths within this cost of the best.")
def command(decoded: Path, out: Path, beam: float) -> None:
    """Copy the decode dir OUT to OUT2 with smaller lattices."""
    from asr_fst.lattice.decode_dir import prune_decode_dir

    prune_decode_dir(decoded, out, beam)
