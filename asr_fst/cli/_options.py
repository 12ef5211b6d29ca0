"""Options and argument types that several commands share."""

from pathlib import Path

import click

INPUT = click.Path(exists=True, path_type=Path)
OUTPUT = click.Path(path_type=Path)

shard_option = click.option("--shard", metavar="I/N", help="Do only part I of N (I from 1), as one job of an array.")
engine_option = click.option(
    "--engine",
    type=click.Choice(["native", "k2"]),
    default="native",
    help="k2 hands the work to k2, if it is installed.",
)
