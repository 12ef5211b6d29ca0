"""Reads a manifest with a JSON object on each line, such as NeMo's."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from asr_fst.data.rows import Row, find_columns
from asr_fst.errors import InputError
from asr_fst.textio import read_lines

_columns = lru_cache(64)(find_columns)


def first_object(path: Path) -> dict[str, Any]:
    """What a file's first line holds, if that is a JSON object."""
    with suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(next(read_lines(path), (0, ""))[1]), dict):
            return found
    return {}


def names_audio(values: dict[str, Any]) -> bool:
    return "audio" in find_columns(list(values))


def _cells(line: str) -> dict[str, str]:
    """A null is no value."""
    if not isinstance(found := json.loads(line), dict):
        raise ValueError("it is another kind of value")
    given = {key: value for key, value in found.items() if value is not None}
    keys, cells = tuple(given), {}
    for role, index in _columns(keys).items():
        value = given[keys[index]]
        if role == "audio" and isinstance(value, dict):  # as Hugging Face's datasets write it
            value = value.get("path")
        if type(value) not in (str, int, float) or b"\0" in str(value).encode():
            raise ValueError(f"its {keys[index]} is neither text nor a number")
        cells[role] = str(value).strip()
    return cells


def json_rows(path: Path) -> Iterator[Row]:
    for index, (number, line) in enumerate(read_lines(path)):
        if not index and (line.startswith("[") or line == "{"):
            raise InputError("this is one JSON value; a manifest has a whole object on each line", path, number)
        try:
            yield Row(number, _cells(line))
        except (ValueError, RecursionError) as error:
            cause = f"{error.msg}, at column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
            yield Row(number, {}, f"this is not the JSON object of an utterance ({cause})")
