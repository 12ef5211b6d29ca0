from pathlib import Path

import click

from asr_fst.cli._options import INPUT


@click.command()
@click.argument("table", type=INPUT)
@click.argument("text", type=INPUT, default="/dev/stdin")
@click.option("-f", "--fields", default="1-", help="The fields to change, from 1: 2- skips an utterance id.")
def command(table: Path, text: Path, fields: str) -> None:
    """Print TEXT, or standard input, with the symbols of TABLE in place of its ids."""
    from asr_fst.data.symbol_text import to_symbols

    click.echo(to_symbols(table, text, fields), nl=False)
