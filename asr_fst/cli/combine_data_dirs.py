from pathlib import Path

import click

from asr_fst.cli._data_options import run_commands_option
from asr_fst.cli._options import INPUT, OUTPUT


@click.command()
@click.argument("out", type=OUTPUT)
@click.argument("sources", metavar="DATA...", type=INPUT, nargs=-1, required=True)
@run_commands_option
def command(out: Path, sources: tuple[Path, ...], run_commands: bool) -> None:
    """Make the data dir OUT from all utterances of each DATA."""
    from asr_fst.data.builder import Leniency
    from asr_fst.data.operations import join
    from asr_fst.data.sources import read_source

    data = join([read_source(source, Leniency(run_commands)) for source in sources])
    data.save(out)
    click.echo(f"{out}: {data.describe()}")
