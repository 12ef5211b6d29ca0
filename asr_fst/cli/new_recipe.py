import shlex
from pathlib import Path

import click

from asr_fst.cli._options import OUTPUT
from asr_fst.recipe.recipes import new_recipe


@click.command()
@click.argument("folder", metavar="DIR", type=OUTPUT)
@click.option("--from", "name", default="template", help="The recipe to copy: a name in egs/, or a folder.")
def command(folder: Path, name: str) -> None:
    """Make a recipe in DIR, which may be anywhere. Its config.sh lists every setting.

    The template needs no code: its --corpus is anything that prepare-data reads.
    """
    new_recipe(folder, name)
    script = shlex.quote(str(folder.absolute() / "run.sh"))
    click.echo(f"Made {folder}. Its settings are in config.sh; run it with\n  {script} --corpus CORPUS")
