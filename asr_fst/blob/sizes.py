"""Where a packed graph's bits are, and what each rule of the packing saved."""

from typing import NamedTuple

import numpy as np

from asr_fst.blob.container import GRAPH_PARTS, Container
from asr_fst.blob.packed import COUNT, FIELDS, FINAL, RELATIVE, SHARED, state_kinds

STATE_BYTES, ARC_BYTES = 12, 16  # in an OpenFst vector file


class Sizes(NamedTuple):
    """The savings add up to the unpacked size less the packed one."""

    states: int
    arcs: int
    bits: dict[str, int]
    saved_bits: dict[str, int]


def unpacked_bytes(states: int, arcs: int) -> int:
    return STATE_BYTES * states + ARC_BYTES * arcs


def section_bits(blob: Container, *prefixes: str) -> int:
    return sum(column.size * column.width for name, column in blob.sections.items() if name.startswith(prefixes))


def graph_sizes(blob: Container, name: str = "graph") -> Sizes:
    """Of one of a checked blob's graphs."""
    kinds, index = state_kinds(blob, name)
    states, counts = np.bincount(index, minlength=len(kinds)), kinds >> COUNT
    arcs, code_bits = states * counts, (blob.sections[f"{name}.costs"].size - 1).bit_length()
    widths = np.array([kinds >> 5 * field & 31 for field in range(len(FIELDS))])
    shared = np.array([kinds >> SHARED + field & 1 for field in range(len(FIELDS))])
    full = np.array([code_bits, *widths[1:3].max(1), max((len(index) - 1).bit_length(), widths[3].max())])

    bits = dict(zip(FIELDS, (widths * np.where(shared, states, arcs)).sum(1).tolist(), strict=True))
    bits["final costs"] = code_bits * int(states @ (kinds >> FINAL & 1))
    bits["codebook"] = section_bits(blob, f"{name}.costs")
    bits["header"] = section_bits(blob, *(f"{name}.{part}" for part in GRAPH_PARTS[:3]))

    narrowed, absent, relative = (full[:, None] - widths) * arcs, widths == 0, np.zeros(widths.shape, bool)
    relative[3] = kinds >> RELATIVE & 1
    saved = {
        "a codebook of costs": (32 - code_bits) * arcs.sum() - bits["codebook"],
        "labels and states in the bits they need": (32 - full[1:]).sum() * arcs.sum(),
        "each state's own widths": narrowed[~absent & ~relative].sum(),
        "shared fields left out": narrowed[absent & ~relative].sum() + (widths * shared * (arcs - states)).sum(),
        "self-loops left out": narrowed[absent & relative].sum(),
        "next states as short distances": narrowed[~absent & relative].sum(),
        "a table of header entries": 8 * STATE_BYTES * len(index) - bits["header"] - bits["final costs"],
    }
    return Sizes(len(index), int(arcs.sum()), bits, {rule: int(value) for rule, value in saved.items()})
