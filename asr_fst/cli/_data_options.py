"""Arguments and options of the commands that read corpora."""

from pathlib import Path

import click

run_commands_option = click.option(
    "--run-commands", is_flag=True, help="Run the shell commands that wav.scp or a manifest gives in place of files."
)
skip_bad_option = click.option(
    "--skip-bad", is_flag=True, help="Leave out faulty entries, and list them in skipped.txt."
)


def echo_skipped(count: int, folder: Path) -> None:
    from asr_fst.data.skipped import SKIPPED

    if count:
        click.echo(f"{count:,} left out; the list is in {folder / SKIPPED}")
