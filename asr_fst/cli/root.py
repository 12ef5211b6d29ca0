import sys

import click

from asr_fst.recipe.recipes import root


@click.command()
@click.option("--python", is_flag=True, help="Print the Python that asr-fst runs under instead.")
def command(python: bool) -> None:
    """Print the folder that holds run.sh, egs/, local/, steps/ and utils/."""
    click.echo(sys.executable if python else root())
