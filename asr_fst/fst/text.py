"""OpenFst's text form: `source destination input output [cost]` for an arc, `state [cost]` for a final state."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import MAX_SIZE, Fst
from asr_fst.fst.symbols import SymbolTable, label_names
from asr_fst.textio import split_fields

_Line = tuple[int, list[str]]
_LARGEST_COST = float(np.finfo(np.float32).max)


def _is_id(field: str) -> bool:
    return field.isascii() and field.isdecimal() and len(field) < 11 and int(field) <= MAX_SIZE


def _as_number(field: str) -> float:
    try:
        return float(field)
    except ValueError:
        return math.nan


def _cost(fields: list[str], index: int, path: str | Path | None, line: int) -> float:
    value = _as_number(fields[index]) if index < len(fields) else 0.0
    if not value >= -_LARGEST_COST:
        raise _fault(f"{fields[index][:40]!r} is not a cost", path, line)
    return value if value <= _LARGEST_COST else math.inf


def _fault(cause: str, path: str | Path | None, line: int) -> InputError:
    return InputError(cause, path or "the graph's text", line)


def _looks_like_acceptor(arcs: Sequence[_Line], osymbols: SymbolTable | None) -> bool:
    """Four fields are a transducer's, as in OpenFst, unless the last can only be a cost."""
    sizes = {len(fields) for _, fields in arcs}
    if sizes != {4}:
        return 3 in sizes and 5 not in sizes
    last = {fields[3] for _, fields in arcs}
    if any(math.isnan(_as_number(field)) for field in last):
        return False
    if osymbols is not None and not all(_is_id(fields[2]) for _, fields in arcs):
        return not all(field in osymbols for field in last)
    return not all(map(_is_id, last))


def _labels(
    arcs: Sequence[_Line], column: int, symbols: SymbolTable | None, path: str | Path | None
) -> tuple[list[int], SymbolTable | None]:
    names = dict.fromkeys(fields[column] for _, fields in arcs)
    if (symbols is None or not all(name in symbols for name in names)) and all(map(_is_id, names)):
        return [int(fields[column]) for _, fields in arcs], symbols
    if symbols is None:
        if all(name.removeprefix("-").isdecimal() for name in names):
            line, fields = next(arc for arc in arcs if not _is_id(arc[1][column]))
            raise _fault(f"label {fields[column][:40]} is outside 0..{MAX_SIZE}", path, line)
        symbols = SymbolTable({"<eps>": None} | names)
    ids = {"<eps>": 0} | symbols.ids
    for line, fields in arcs:
        if fields[column] not in ids:
            raise _fault(f"{fields[column][:40]!r} is not in the symbol table", path, line)
    return [ids[fields[column]] for _, fields in arcs], symbols


def from_text(
    text: str,
    isymbols: SymbolTable | None = None,
    osymbols: SymbolTable | None = None,
    acceptor: bool | None = None,
    path: str | Path | None = None,
) -> Fst:
    """Reads OpenFst's text form. The first line's state is the start; the others keep their order.

    Labels are ids or symbols; symbols without a table get one, in order of appearance. An acceptor has
    one label an arc. `path` is only for messages.
    """
    lines = [(n, fields) for n, line in enumerate(text.split("\n"), 1) if (fields := split_fields(line.rstrip("\r")))]
    arcs = [line for line in lines if len(line[1]) > 2]
    if acceptor is None:
        acceptor = _looks_like_acceptor(arcs, osymbols or isymbols)
    width = 3 if acceptor else 4
    for line, fields in lines:
        states = fields[:2] if len(fields) > 2 else fields[:1]
        if len(fields) not in (1, 2, width, width + 1) or not all(map(_is_id, states)):
            form = "source destination " + ("label" if acceptor else "input output")
            raise _fault(f"expected `{form} [cost]` or `state [cost]`, found {' '.join(fields)[:80]!r}", path, line)
    src, dst = ([int(fields[column]) for _, fields in arcs] for column in (0, 1))
    finals = {int(fields[0]): _cost(fields, 1, path, line) for line, fields in lines if len(fields) <= 2}
    order = dict.fromkeys([int(fields[0]) for _, fields in lines[:1]] + sorted({*src, *dst, *finals}))
    index = {state: position for position, state in enumerate(order)}
    ilabel, isymbols = _labels(arcs, 2, (isymbols or osymbols) if acceptor else isymbols, path)
    olabel, osymbols = (ilabel, isymbols) if acceptor else _labels(arcs, 3, osymbols, path)
    cost = [_cost(fields, width, path, line) for line, fields in arcs]
    final = [finals.get(state, math.inf) for state in order]
    return Fst.from_arcs(
        [index[s] for s in src], [index[s] for s in dst], ilabel, olabel, cost, final, None, isymbols, osymbols
    )


def _cost_field(cost: np.float32) -> str:
    return "" if cost == 0 else "\tInfinity" if cost == np.inf else "\t" + str(cost)


def to_text(fst: Fst, acceptor: bool = False, symbols: bool = True) -> str:
    """The text that `fstcompile` reads. With `acceptor`, only input labels are written."""
    labels = label_names(fst.ilabel, fst.isymbols if symbols else None)
    if not acceptor:
        outputs = label_names(fst.olabel, fst.osymbols if symbols else None)
        labels = [f"{first}\t{second}" for first, second in zip(labels, outputs, strict=True)]
    arcs = [f"{d}\t{label}{_cost_field(c)}" for d, label, c in zip(fst.dst.tolist(), labels, fst.cost, strict=True)]
    offsets, lines = fst.offsets.tolist(), []
    for state, final in enumerate(fst.final):
        lines += [f"{state}\t{arc}\n" for arc in arcs[offsets[state] : offsets[state + 1]]]
        if final < np.inf or offsets[state] == offsets[state + 1]:
            lines.append(f"{state}{_cost_field(final)}\n")
    return "".join(lines)
