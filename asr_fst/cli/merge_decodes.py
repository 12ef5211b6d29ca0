"""asr-fst merge-decodes"""

from pathlib import Path

import click

from asr_fst.cli._options import INPUT, OUTPUT


@click.command()
@click.argument("out", type=OUTPUT)
@click.argument("parts", metavar="SHARD...", type=INPUT, nargs=-1, required=True)
def command(out: Path, parts: tuple[Path, ...]) -> None:
    """Join the folders that `decode --shard` or `rescore --shard` wrote."""
    from asr_fst.lattice.decode_dir import merge_decode_dirs

    merge_decode_dirs(out, parts)
