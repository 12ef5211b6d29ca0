from pathlib import Path

import click

from asr_fst.cli._options import INPUT


@click.command()
@click.argument("table", type=INPUT)
@click.argument("text", type=INPUT, default="/dev/stdin")
@click.option("-f", "--fields", default="1-", help="The fields to change, from 1: 2- skips an utterance id.")
@click.option("--map-oov", metavar="SYMBOL", help="The symbol or id that stands for those that TABLE lacks.")
def command(table: Path, text: Path, fields: str, map_oov: str | None) -> None:
    """Print TEXT, or standard input, with the ids of TABLE in place of its symbols."""
    from asr_fst.data.symbol_text import to_ids

    click.echo(to_ids(table, text, fields, map_oov), nl=False)
