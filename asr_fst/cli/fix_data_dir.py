from pathlib import Path

import click

from asr_fst.cli._data_options import echo_skipped, run_commands_option
from asr_fst.cli._options import INPUT, OUTPUT


@click.command()
@click.argument("source", metavar="DATA", type=INPUT)
@click.argument("out", type=OUTPUT, required=False)
@run_commands_option
def command(source: Path, out: Path | None, run_commands: bool) -> None:
    """Keep the utterances of DATA that have audio, a transcript and possible times, and list the others.

    A data dir is mended in place unless OUT is given, and a copy of it as it was goes to DATA/.backup.
    Anything else that prepare-data reads needs OUT.
    """
    from asr_fst.data.builder import Leniency
    from asr_fst.data.sources import read_source

    data = read_source(source, Leniency(run_commands, skip_bad=True))
    data.save(out or source, back_up=not out or out.resolve() == source.resolve())
    click.echo(f"{out or source}: {data.describe()}")
    echo_skipped(len(data.skipped), out or source)
