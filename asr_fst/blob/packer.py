"""Packs a graph, keeping the numbers of its states and the order of its arcs. packed.py reads the result."""

import numpy as np

from asr_fst.blob.bits import bit_lengths, pack, pack_bytes
from asr_fst.blob.codebook import encode_costs
from asr_fst.blob.container import Parts
from asr_fst.blob.packed import COUNT, FINAL, RELATIVE, SHARED, Field, lay_out
from asr_fst.fst.core import Fst, frozen
from asr_fst.jit import hot_kernel, inline

_WIDTH_STEP = 2  # widths are rounded up to steps, since fewer kinds make every header entry shorter


def _extremes(fst: Fst, values: np.ndarray) -> np.ndarray:
    """The least and the greatest value on each state's arcs; zeros where it has none."""
    found, has_arcs = np.zeros((2, fst.num_states), np.int64), np.diff(fst.offsets) > 0
    if fst.num_arcs:
        found[:, has_arcs] = [pick.reduceat(values, fst.offsets[:-1][has_arcs]) for pick in (np.minimum, np.maximum)]
    return found


def _rounded(widths: np.ndarray) -> np.ndarray:
    return np.where(widths > 0, widths + (widths.max() - widths) % _WIDTH_STEP, 0)


def _kinds(fst: Fst, codes: np.ndarray) -> np.ndarray:
    counts, states = np.diff(fst.offsets).astype(np.int64), np.arange(fst.num_states)
    kinds, varied = counts << COUNT | np.isfinite(fst.final).astype(np.int64) << FINAL, counts < 2
    for field, values in enumerate((codes, fst.ilabel, fst.olabel, fst.dst)):
        low, high = _extremes(fst, values)
        widths = bit_lengths(high)
        varied |= low != high
        if field == 3:
            distance = 1 + bit_lengths(np.maximum(high - states, states - low - 1))
            distance[(low == states) & (high == states)] = 0
            kinds |= (distance < widths).astype(np.int64) << RELATIVE
            # Arcs that are all alike still take a bit each, which bounds what a reader can be made to do.
            widths = np.maximum(np.minimum(distance, widths), ~varied)
        kinds |= _rounded(widths) << 5 * field
        kinds |= ((low == high) & (counts > 1) & (varied | (field < 3))).astype(np.int64) << SHARED + field
    return kinds


@inline
def _put(words: np.ndarray, field: Field, arc: int, value: int) -> None:
    bit = field.start + arc * field.step
    words[bit >> 6] |= np.int64(value) << (bit & 63)
    words[(bit >> 6) + 1] |= np.int64(value) >> 1 >> (63 - (bit & 63))


@hot_kernel
def _write_body(
    arcs: np.ndarray, codes: np.ndarray, kinds: np.ndarray, code_bits: int, starts: np.ndarray, words: np.ndarray
) -> int:
    """`codes` has the arcs' costs, then the final ones. Fills in `starts`, and returns the number of bits."""
    bit, index, final = 0, 0, len(arcs)
    for state in range(len(kinds)):
        starts[state], layout = bit, lay_out(kinds[state], bit, state, code_bits)
        if (kinds[state] >> FINAL) & 1:
            _put(words, Field(bit, code_bits, 0), 0, codes[final])
            final += 1
        for arc in range(layout.size):
            _put(words, layout.cost, arc, codes[index])
            _put(words, layout.ilabel, arc, arcs[index].ilabel)
            _put(words, layout.olabel, arc, arcs[index].olabel)
            _put(words, layout.dst, arc, arcs[index].dst - layout.origin)
            index += 1
        bit = layout.end
    return bit


def _within_blocks(starts: np.ndarray, block_bits: int) -> np.ndarray:
    return starts - starts[:: 1 << block_bits].repeat(1 << block_bits)[: len(starts)]


def _best_block_bits(starts: np.ndarray) -> int:
    def bits_a_state(block_bits: int) -> float:
        within = int(_within_blocks(starts, block_bits).max()).bit_length()
        return within + int(starts[-1]).bit_length() / (1 << block_bits) if within <= 26 else np.inf

    return min(range(7), key=bits_a_state)


def pack_graph(fst: Fst, cost_bits: int, name: str = "graph") -> Parts:
    """The sections of a validated graph that has a start state. With 32 `cost_bits`, nothing is lost."""
    codebook, codes = encode_costs(np.concatenate([fst.cost, fst.final[np.isfinite(fst.final)]]), cost_bits)
    kinds, starts = _kinds(fst, codes[: fst.num_arcs]), np.empty(fst.num_states, np.int64)
    words = np.zeros(2 * fst.num_arcs + fst.num_states + 2, np.int64)  # memory that is never touched costs nothing
    bits = _write_body(fst.arcs, frozen(codes), frozen(kinds), (len(codebook) - 1).bit_length(), starts, words)
    table, block_bits = np.unique(kinds), _best_block_bits(starts)
    entries = _within_blocks(starts, block_bits) << (len(table) - 1).bit_length() | np.searchsorted(table, kinds)
    parts: Parts = {
        "kinds": pack(table),
        "entries": pack(entries),
        "blocks": pack(starts[:: 1 << block_bits]),
        "body": pack_bytes(words.view(np.uint8)[: (bits + 7) // 8].tobytes()),
        "costs": pack(codebook),
        "block_bits": block_bits,
    }
    return {f"{name}.{part}": value for part, value in parts.items()}
