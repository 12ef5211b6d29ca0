"""asr-fst recipe-settings"""

import shlex

import click

from asr_fst.cli import find_command
from asr_fst.errors import InputError
from asr_fst.recipe.checks import check_run
from asr_fst.recipe.config import FIELDS
from asr_fst.recipe.run import Run
from asr_fst.recipe.variables import shell_variables
from asr_fst.settings import option_name


def _check_options(name: str, text: str, command_name: str) -> None:
    """Parses a setting that holds options of a command, as that command will."""
    target = find_command(command_name)
    assert target
    paths = ["." for parameter in target.params if isinstance(parameter, click.Argument)]
    try:
        values = target.make_context(command_name, paths + shlex.split(text)).params
        if command_name == "train":
            from asr_fst.train.settings import SETTING_NAMES, make_settings

            make_settings(values["config"], **{key: values[key] for key in SETTING_NAMES if values[key] is not None})
    except (click.UsageError, InputError) as error:
        message = error.format_message() if isinstance(error, click.UsageError) else str(error)
        if "does not exist" not in message:  # An earlier stage may make it.
            raise InputError(f"in {option_name(name)}: {message}") from None


@click.command(hidden=True)
@click.argument("arguments", nargs=-1)
def command(arguments: tuple[str, ...]) -> None:
    """Check the options of run.sh, given after --, and print shell code that sets its variables."""
    run = Run.from_arguments(arguments)
    if "help" in run.given:
        code = f"printf %s {shlex.quote(run.usage())}; exit"
    else:
        check_run(run)
        for name, item in FIELDS.items():
            if "command" in item.metadata and (text := getattr(run.settings, name)):
                _check_options(name, text, item.metadata["command"])
        code = shell_variables(run)
    click.echo(code.encode(errors="surrogateescape"))
