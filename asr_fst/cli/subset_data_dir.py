from pathlib import Path

import click

from asr_fst.cli._data_options import run_commands_option
from asr_fst.cli._options import INPUT, OUTPUT


@click.command()
@click.argument("source", metavar="DATA", type=INPUT)
@click.argument("out", type=OUTPUT)
@click.option("--count", type=click.IntRange(1), help="Take this many utterances.")
@click.option(
    "--pick",
    "how",
    type=click.Choice(["spread", "first", "last", "shortest", "random"]),
    default="spread",
    help="Which ones.",
)
@click.option("--utt-list", type=INPUT, help="Take the utterances whose ids start the lines of this file.")
@click.option("--spk-list", type=INPUT, help="Take the speakers whose ids start the lines of this file.")
@run_commands_option
def command(
    source: Path,
    out: Path,
    count: int | None,
    how: str,
    utt_list: Path | None,
    spk_list: Path | None,
    run_commands: bool,
) -> None:
    """Make the data dir OUT from some utterances of DATA."""
    if not (count or utt_list or spk_list):
        raise click.UsageError("say which utterances, with --count, --utt-list or --spk-list")
    from asr_fst.data.builder import Leniency
    from asr_fst.data.operations import listed, pick
    from asr_fst.data.sources import read_source
    from asr_fst.jobs.outputs import refuse_overwriting

    refuse_overwriting(out, source)
    data = read_source(source, Leniency(run_commands))
    data = listed(data, utt_list, speakers=False) if utt_list else data
    data = listed(data, spk_list, speakers=True) if spk_list else data
    data = pick(data, count, how) if count else data
    data.save(out)
    click.echo(f"{out}: {data.describe()}")
