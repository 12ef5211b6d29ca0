"""The arguments that `Recognizer` and `Decoder` share."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from asr_fst.errors import InputError
from asr_fst.search.settings import SearchSettings

if TYPE_CHECKING:
    from asr_fst.graph.hotwords import Hotword

_ROOM = 8.0  # of the beam, beyond the largest boost

StrPath = str | os.PathLike[str]
Hotwords = Iterable[str] | Mapping[str, float] | os.PathLike[str]  # phrases, phrases with their boosts, or a file


class SearchOptions(TypedDict, total=False):
    """Fields of `SearchSettings`."""

    lm_weight: float
    word_penalty: float
    transition_weight: float
    beam: float
    min_active: int
    max_active: int
    lattice_beam: float


def listed_hotwords(hotwords: Hotwords | None, boost: float) -> "tuple[Hotword, ...]":
    """A string alone is one phrase. Empty phrases are left out."""
    if hotwords is None:
        return ()
    from asr_fst.graph.hotwords import Hotword, read_hotwords

    if isinstance(hotwords, os.PathLike):
        return tuple(hotword._replace(words=tuple(hotword.words)) for hotword in read_hotwords(Path(hotwords), boost))
    phrases = [hotwords] if isinstance(hotwords, str) else list(hotwords)
    if others := [phrase for phrase in phrases if not isinstance(phrase, str)]:
        raise InputError(f"hotwords are strings, or a dict from strings to boosts; found {others[0]!r:.60}")
    boosts = hotwords if isinstance(hotwords, Mapping) else dict.fromkeys(phrases, boost)
    return tuple(Hotword(tuple(phrase.split()), float(boosts[phrase])) for phrase in boosts if phrase.split())


def with_room_for(hotwords: "Iterable[Hotword]", settings: SearchSettings) -> SearchSettings:
    """A boost counts before its word is over, and must not push every other word out of the beam."""
    return replace(settings, beam=max([settings.beam, *(hotword.boost + _ROOM for hotword in hotwords)]))
