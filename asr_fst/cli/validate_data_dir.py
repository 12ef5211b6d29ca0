from pathlib import Path

import click

from asr_fst.cli._data_options import run_commands_option
from asr_fst.cli._options import INPUT


@click.command()
@click.argument("source", metavar="DATA", type=INPUT)
@click.option("--read-audio", is_flag=True, help="Also decode every recording, which finds cut and damaged files.")
@run_commands_option
def command(source: Path, read_audio: bool, run_commands: bool) -> None:
    """Check a data dir, or anything else that prepare-data reads, and stop at its first fault."""
    from asr_fst.data.builder import Leniency
    from asr_fst.data.operations import validate
    from asr_fst.data.sources import read_source

    data = read_source(source, Leniency(run_commands))
    validate(data, source, read_audio)
    click.echo(f"{source} is valid: {data.describe()}")
