"""Symbol tables: the names of labels."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

import numpy as np

from asr_fst.errors import InputError
from asr_fst.textio import read_fields

MAX_SYMBOLS = 1 << 26


def plausible_ids(ids: Collection[int]) -> bool:
    """Whether a table inside a binary file is sound: gaps take memory, so few symbols may not have huge ids."""
    return all(0 <= index < (1 << 20) + 16 * len(ids) for index in ids)


class SymbolTable:
    """An immutable map between symbols and ids. `table[id]` is a symbol, and `table.ids[symbol]` an id."""

    def __init__(self, symbols: Iterable[str]) -> None:
        """`symbols` are in the order of their ids; an empty string is an unused id."""
        self.symbols = tuple(symbols)

    @cached_property
    def ids(self) -> dict[str, int]:
        return {symbol: index for index, symbol in enumerate(self.symbols) if symbol}

    def __getitem__(self, index: int) -> str:
        return self.symbols[index]

    def __len__(self) -> int:
        """One more than the highest id."""
        return len(self.symbols)

    def __iter__(self) -> Iterator[str]:
        return iter(self.symbols)

    def __contains__(self, symbol: object) -> bool:
        return symbol in self.ids

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SymbolTable) and self.symbols == other.symbols

    def __hash__(self) -> int:
        return hash(self.symbols)

    @classmethod
    def read(cls, path: str | Path) -> "SymbolTable":
        """Reads lines of `symbol id`, in any order."""
        names: dict[int, str] = {}
        ids: dict[str, int] = {}
        for line, fields in read_fields(path):
            if len(fields) != 2 or not fields[1].isdecimal():
                raise InputError(f"expected a symbol and its id, found {' '.join(fields)[:80]!r}", path, line)
            if len(fields[1]) > 18 or (index := int(fields[1])) >= MAX_SYMBOLS:
                raise InputError(f"id {fields[1][:20]} is past the limit of {MAX_SYMBOLS:,} symbols", path, line)
            symbol = fields[0]
            if names.setdefault(index, symbol) != symbol:
                raise InputError(f"{names[index]} and {symbol} share id {index}", path, line)
            if ids.setdefault(symbol, index) != index:
                raise InputError(f"{symbol} has two ids, {ids[symbol]} and {index}", path, line)
        if not names:
            raise InputError("the symbol table is empty", path)
        return cls.from_ids(names)

    @classmethod
    def from_ids(cls, names: Mapping[int, str]) -> "SymbolTable":
        """From the symbol of each id that is in use."""
        symbols = [""] * (max(names, default=-1) + 1)
        for index, name in names.items():
            symbols[index] = name
        return cls(symbols)

    def write(self, path: str | Path) -> None:
        Path(path).write_text("".join(f"{s} {i}\n" for i, s in enumerate(self.symbols) if s), encoding="utf-8")

    def to_array(self) -> np.ndarray:
        """The table as bytes, for `store.save_arrays`."""
        return np.frombuffer("\n".join(self.symbols).encode(), np.uint8)

    @classmethod
    def from_array(cls, array: np.ndarray) -> "SymbolTable":
        return cls(array.tobytes().decode(errors="replace").split("\n"))


def label_names(labels: np.ndarray, symbols: SymbolTable | None) -> list[str]:
    """Each label's symbol, or its number where it has none."""
    known = symbols.symbols if symbols else ()
    return [(known[label] if label < len(known) else "") or str(label) for label in labels.tolist()]
