"""Turns the symbols of a text into ids, and back."""

import re
from collections.abc import Mapping
from pathlib import Path

from asr_fst.errors import InputError
from asr_fst.fst.symbols import SymbolTable
from asr_fst.textio import read_fields


def _range(fields: str) -> slice:
    if not (match := re.fullmatch(r"([1-9][0-9]*)?(-)?([1-9][0-9]*)?", fields)) or not fields.strip("-"):
        raise InputError(f"fields are written N, N-, -M or N-M, counting from 1; found {fields!r}")
    last = match[3] if match[2] else match[1]
    return slice(int(match[1] or 1) - 1, int(last) if last else None)


def _convert(text: Path, fields: str, mapping: Mapping[str, str], default: str | None, table: Path) -> str:
    chosen, lines = _range(fields), []
    for number, values in read_fields(text):
        if default is None and (absent := [value for value in values[chosen] if value not in mapping]):
            raise InputError(f"{absent[0][:80]} is not in {table}", text, number)
        values[chosen] = [mapping.get(value, default or "") for value in values[chosen]]
        lines.append(" ".join(values) + "\n")
    return "".join(lines)


def to_ids(table: Path, text: Path, fields: str, unknown: str | None) -> str:
    ids = {symbol: str(index) for symbol, index in SymbolTable.read(table).ids.items()}
    if unknown is not None and unknown not in ids and unknown not in ids.values():
        raise InputError(f"{unknown} is neither a symbol nor an id here", table)
    return _convert(text, fields, ids, unknown and ids.get(unknown, unknown), table)


def to_symbols(table: Path, text: Path, fields: str) -> str:
    symbols = {str(index): symbol for symbol, index in SymbolTable.read(table).ids.items()}
    return _convert(text, fields, symbols, None, table)
