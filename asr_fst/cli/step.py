"""asr-fst step"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from asr_fst.cli import find_command
from asr_fst.cli._options import OUTPUT
from asr_fst.recipe.interrupts import stop_with_parent
from asr_fst.recipe.job import discard_outputs, run_job
from asr_fst.recipe.layout import Place
from asr_fst.recipe.recipes import root
from asr_fst.recipe.run import current_run, is_url
from asr_fst.recipe.steps import plan_step


def _spelled_out(arguments: Sequence[str], target: click.Command) -> Iterator[str]:
    """`--name=VALUE` as two words, or none if it is empty. For a switch, the value is true or false."""
    switches = {name for option in target.params if getattr(option, "is_flag", False) for name in option.opts}
    for argument in arguments:
        name, equals, value = argument.partition("=")
        if not (equals and name.startswith("--")):
            yield argument
        elif name in switches:
            yield from [name] * (value == "true")
        elif value:
            yield from (name, value)


@click.command(hidden=True, context_settings={"allow_interspersed_args": False})
@click.argument("name")
@click.argument("script", required=False)
@click.argument("arguments", nargs=-1)
def command(name: str, script: str | None, arguments: tuple[str, ...]) -> None:
    """Run SCRIPT, such as steps/decode.py, as the job NAME of the current run.sh. With none, remove what NAME made."""
    work, settings = current_run()
    if not script:
        discard_outputs(work, name)
        return
    stop_with_parent()
    called = Path(script).stem.replace("_", "-")
    if not (root() / script).is_file() or not (target := find_command(called)):
        raise click.UsageError(f"{script} is no script of asr-fst; run other programs with `job`")
    words = list(_spelled_out(arguments, target))
    for index, word in enumerate(words):
        if is_url(word) and word in (
            settings.lexicon,
            settings.vocabulary,
            settings.lm_text,
            settings.lm,
            settings.big_lm,
        ):
            from asr_fst.data.download import fetch

            words[index] = str(fetch(word, Place.DOWNLOADS.at(work)))
    for parameter in target.params:  # The job checks its inputs itself, and knows which stage makes each.
        parameter.type = OUTPUT if isinstance(parameter.type, click.Path) else parameter.type
    parsed = target.make_context(f"asr-fst {called}", words.copy()).params
    arguments_in_order = {parameter.name or "": parsed[parameter.name or ""] for parameter in target.params}
    run_job(*plan_step(name, called, [str(root() / script), *words], arguments_in_order, work, settings))
