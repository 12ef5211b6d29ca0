"""Arguments and options of the commands that read corpora."""

import click

run_commands_option = click.option(
    "--run-commands", is_flag=True, help="Run the shell commands that wav.scp or a manifest gives in place of files."
)
skip_bad_option = click.option("--skip-bad", is_flag=True, help="Leave out faulty entries, naming each, and go on.")
