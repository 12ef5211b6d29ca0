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
    """Gives a command the argument `settings`."""

    @functools.wraps(command)
    def with_settings(**values: Any) -> None:
        settings = SearchSettings(**{name: values.pop(name) for name in _HELP})
        command(settings=settings, **values)

    for field in reversed(fields(SearchSettings)):
        flag, switch = "--" + field.name.replace("_", "-"), isinstance(field.default, bool)
        click.option(flag, default=field.default, is_flag=switch, help=_HELP[field.name])(with_settings)
    return with_settings


def hotword_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the argument `add_hotwords`, a function from a graph to the graph to search."""

    @click.option(
        "--hotwords", type=INPUT, help="Words or phrases to favour, one a line, each with an optional :BOOST."
    )
    @click.option("--hotword-boost", default=BOOST, help="Cost taken off for each word of a hotword.")
    @click.option("--hotword-lexicon", type=INPUT, help="Pronunciations of new hotwords, if the units are phones.")
    @functools.wraps(command)
    def with_function(hotwords: Any, hotword_boost: float, hotword_lexicon: Any, **values: Any) -> None:
        def add_hotwords(graph: Any) -> Any:
            if not hotwords:
                return graph
            from asr_fst.graph.hotwords import read_hotwords, with_hotwords

            return with_hotwords(graph, read_hotwords(hotwords, hotword_boost), hotword_lexicon)

        command(add_hotwords=add_hotwords, **values)

    return with_function
