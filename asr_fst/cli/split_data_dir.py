from pathlib import Path

import click

from asr_fst.cli._data_options import run_commands_option
from asr_fst.cli._options import INPUT, OUTPUT


@click.command()
@click.argument("source", metavar="DATA", type=INPUT)
@click.argument("count", metavar="N", type=click.IntRange(1))
@click.argument("out", type=OUTPUT)
@click.option("--per-utt", is_flag=True, help="Make equal parts, even if that divides a speaker.")
@run_commands_option
def command(source: Path, count: int, out: Path, per_utt: bool, run_commands: bool) -> None:
    """Split DATA into the data dirs OUT/1 to OUT/N, keeping each speaker in one."""
    from asr_fst.data.builder import Leniency
    from asr_fst.data.operations import split
    from asr_fst.data.sources import read_source
    from asr_fst.jobs.outputs import refuse_overwriting, whole_dir

    refuse_overwriting(out, source)
    parts = split(read_source(source, Leniency(run_commands)), count, not per_utt)
    with whole_dir(out, "1/supervisions.jsonl.gz") as folder:
        for index, part in enumerate(parts, 1):
            part.save(folder / str(index))
            click.echo(f"{out / str(index)}: {part.describe()}")
