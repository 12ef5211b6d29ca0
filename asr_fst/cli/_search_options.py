"""The options of every command that searches a graph."""

import functools
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import click

from asr_fst.cli._options import INPUT
from asr_fst.search.settings import BOOST, SearchSettings

_HELP = {
    "lm_weight": "Weight of the LM's cost against the acoustics. Lower it if rare words are dropped.",
    "word_penalty": "Cost of each word.",
    "transition_weight": "Weight of the HMM's transition costs.",
    "beam": "Drop paths that cost this much more than the best.",
    "min_active": "Widen the beam for a frame that leaves fewer states.",
    "max_active": "The most states kept on a frame.",
    "lattices": "Keep lattices, for rescoring and for confidences.",
    "lattice_beam": "Keep in the lattice the paths within this cost of the best.",
}


def search_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the argument `settings`: the fields of `SearchSettings` whose options were given."""

    @functools.wraps(command)
    def with_settings(**values: Any) -> None:
        source, usual = click.get_current_context().get_parameter_source, click.core.ParameterSource.DEFAULT
        options = {name: values.pop(name) for name in _HELP}
        settings = {name: value for name, value in options.items() if source(name) != usual}
        command(settings=settings, **values)

    for field in reversed(fields(SearchSettings)):
        flag, switch = "--" + field.name.replace("_", "-"), isinstance(field.default, bool)
        click.option(flag, default=field.default, is_flag=switch, help=_HELP[field.name])(with_settings)
    return with_settings


def hotword_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the arguments `hotwords`, `hotword_boost` and `hotword_lexicon`."""
    options = (
        click.option("--hotword-lexicon", type=INPUT, help="Pronunciations of new hotwords, in place of guesses."),
        click.option(
            "--hotword-boost",
            type=float,
            help=f"Cost taken off for each word of a hotword.  [default: {BOOST:g}; 12 with a Hugging Face MODEL]",
        ),
        click.option(
            "--hotwords", type=INPUT, help="Words or phrases to favour, one a line, each with an optional :BOOST."
        ),
    )
    for option in options:
        command = option(command)
    return command
