"""asr-fst export-lattices"""

from pathlib import Path

import click

from asr_fst.cli._options import INPUT, OUTPUT


@click.command()
@click.argument("decode_dir", type=INPUT)
@click.argument("out", metavar="DIR", type=OUTPUT)
def command(decode_dir: Path, out: Path) -> None:
    """Write the lattices of DECODE_DIR in Kaldi's text form, as DIR/lat.txt with DIR/words.txt.

    The graph cost is the unweighted LM cost, and the acoustic cost is all the rest. Each frame has the
    transition id 1, so Kaldi's programs that need no model read them, as in
    `lattice-best-path --lm-scale=0.5 ark:DIR/lat.txt ark,t:-`.
    """
    from asr_fst.jobs.outputs import refuse_overwriting
    from asr_fst.lattice.kaldi_lattices import export_lattices

    refuse_overwriting(out, decode_dir)
    click.echo(f"{out}: {export_lattices(decode_dir, out):,} lattices")
