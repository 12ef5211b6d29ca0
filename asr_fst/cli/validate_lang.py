"""asr-fst validate-lang"""

from pathlib import Path

import click

from asr_fst.cli._options import INPUT


@click.command()
@click.argument("folder", metavar="LANG", type=INPUT)
@click.option("--lm", type=INPUT, help="Also check this LM, of any kind, against the lang dir's words.")
def command(folder: Path, lm: Path | None) -> None:
    """Check that the files of a lang dir, ours or icefall's, agree with each other."""
    from asr_fst.graph.compile import load_g
    from asr_fst.lang.lang import Lang
    from asr_fst.lang.validate import find_faults

    lang = Lang.load(folder)
    if faults := find_faults(lang, folder):
        raise click.ClickException("\n".join(faults))
    if lm:
        load_g(lang, lm)
    click.echo(f"{folder} is sound: {lang.summary()}")
