"""Options and argument types that several commands share."""

from collections.abc import Callable
from pathlib import Path

import click

from asr_fst.hub.names import PRECISIONS

INPUT = click.Path(exists=True, path_type=Path)
OUTPUT = click.Path(path_type=Path)

shard_option = click.option("--shard", metavar="I/N", help="Do only part I of N (I from 1), as one job of an array.")
engine_option = click.option(
    "--engine",
    type=click.Choice(["native", "k2"]),
    default="native",
    help="k2 hands the work to k2, if it is installed.",
)
lang_option = click.option("--lang", type=INPUT, help="A lang dir, whose rules clean the text.")
unit_option = click.option(
    "--unit", type=click.Choice(["word", "char"]), default="word", help="What errors are counted in."
)


def parse_numbers(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> list[float]:
    try:
        return [float(number) for text in texts for number in text.replace(",", " ").split()]
    except ValueError:
        raise click.BadParameter("expected numbers with commas between them, such as 0.5,1,1.5") from None


def weight_grid_options(command: Callable[..., None]) -> Callable[..., None]:
    """The weights to try, and how their errors are counted."""
    command = unit_option(lang_option(command))
    for name, what in (("--word-penalty", "costs of a word"), ("--lm-weight", "LM weights")):
        text = f"One or more {what}.  [default: the first pass's]"
        command = click.option(name, metavar="W,...", multiple=True, callback=parse_numbers, help=text)(command)
    return command


precision_option = click.option(
    "--precision",
    type=click.Choice(PRECISIONS),
    default="auto",
    help="Of a pretrained network. auto is int8 on x86 CPUs, with bfloat16 where the hardware has it.",
)


def text_aligner_options(command: Callable[..., None]) -> Callable[..., None]:
    """The arguments of `TextAligner`."""
    command = click.option("--language", default="", help="An ISO 639 code, in which numbers are read out.")(command)
    lang = click.option("--lang", type=INPUT, help="The model's lang dir.  [default: the one in MODEL, or beside it]")
    return lang(precision_option(command))
