"""Finds the phones that each letter of a lexicon stands for, by expectation-maximisation.

A graphone is one letter with its phones: none for a silent letter, and several for one such as x.
"""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from asr_fst.fst.buffers import find_slot, growing, mix
from asr_fst.fst.core import frozen, offsets_of
from asr_fst.jit import hot_kernel, i64, inline, u64

MAX_LENGTH = 100  # letters or phones in an entry; the probability of a longer one may underflow
_ITERATIONS = 4
_UNEVEN = 0.2  # a factor of a graphone's weight for each phone that it has more or fewer than one
_NEGLIGIBLE = 1e-7  # a graphone that is less likely than this, given its letter, is given up


class Sequences(NamedTuple):
    """Sequence `s` is `ids[offsets[s]:offsets[s + 1]]`."""

    offsets: np.ndarray
    ids: np.ndarray

    @classmethod
    def of(cls, sequences: Sequence[Sequence[object]], symbols: Iterable[object]) -> "Sequences":
        numbers = {symbol: index for index, symbol in enumerate(symbols)}
        ids = np.fromiter(map(numbers.__getitem__, chain.from_iterable(sequences)), np.int32)
        return cls(frozen(offsets_of(list(map(len, sequences)))), frozen(ids))


_GRAPHONE = np.dtype([("weight", "f8"), ("count", "f8"), ("letter", "i8"), ("start", "i8"), ("end", "i8")])
_NODE = np.dtype([("forward", "f8"), ("backward", "f8"), ("best", "f8"), ("best_arc", "i8")])
_ARC = np.dtype([("src", "u4"), ("dst", "u4"), ("graphone", "u4")])


class _Graphones(NamedTuple):
    """A hash table of the `size[0]` graphones met so far. A row's phones are `prons.ids[start:end]`."""

    table: np.ndarray
    keys: np.ndarray
    rows: np.ndarray
    size: np.ndarray


@inline
def _number(graphones: _Graphones, key: int, letter: int, start: int, end: int) -> int:
    """The row of a graphone, which is added if it is new; -1 if there is no room for it."""
    slot = find_slot(key, graphones.table, graphones.keys)
    if graphones.table[slot] < 0 and graphones.size[0] < len(graphones.rows):
        row = graphones.rows[graphones.size[0]]
        row.letter, row.start, row.end, row.weight = letter, start, end, _UNEVEN ** abs(end - start - 1)
        graphones.table[slot], graphones.keys[graphones.size[0]] = graphones.size[0], key
        graphones.size[0] += 1
    return graphones.table[slot]


@hot_kernel
def _expect(
    words: Sequences,
    prons: Sequences,
    reach: np.ndarray,
    graphones: _Graphones,
    nodes: np.ndarray,
    arcs: np.ndarray,
    out: np.ndarray,
) -> bool:
    """Adds up the expected count of each graphone, and writes each letter's graphone on the best path to `out`.

    A letter of an entry has at most `reach` phones. Node `i * width + j` has read `i` letters and `j` phones.
    Returns false if the graphones need more room.
    """
    for entry in range(len(reach)):
        word, pron, most = words.offsets[entry], prons.offsets[entry], reach[entry]
        letters, phones = words.offsets[entry + 1] - word, prons.offsets[entry + 1] - pron
        width, size = phones + 1, 0
        last = letters * width + phones
        for node in range(last + 1):
            nodes[node].forward = nodes[node].best = node == 0
            nodes[node].backward = node == last
        for i in range(letters):
            letter, fewest = words.ids[word + i], phones - (letters - i - 1) * most
            for j in range(width):
                src, key = nodes[u64(i * width + j)], mix(u64(0), letter + 1)
                for end in range(j, min(j + most, phones) + 1 if src.forward else 0):
                    if end > j:
                        key = mix(key, prons.ids[u64(pron + end - 1)])
                    if end < fewest:
                        continue
                    graphone = _number(graphones, i64(key), letter, pron + j, pron + end)
                    if graphone < 0:
                        return False
                    weight = graphones.rows[u64(graphone)].weight
                    if weight:
                        arc, dst = arcs[u64(size)], nodes[u64((i + 1) * width + end)]
                        arc.src, arc.dst, arc.graphone = i * width + j, (i + 1) * width + end, graphone
                        dst.forward += src.forward * weight
                        if src.best * weight > dst.best * (1 + 1e-9):  # ties, as in ll, always go the same way
                            dst.best, dst.best_arc = src.best * weight, size
                        size += 1
        total, aligned = nodes[last].forward, nodes[last].best > 0
        for index in range(size - 1 if aligned else -1, -1, -1):
            arc = arcs[u64(index)]
            onward = graphones.rows[arc.graphone].weight * nodes[arc.dst].backward
            nodes[arc.src].backward += onward
            graphones.rows[arc.graphone].count += nodes[arc.src].forward * onward / total
        for i in range(letters - 1, -1, -1):
            out[word + i] = -1
            if aligned:
                arc = arcs[nodes[last].best_arc]
                out[word + i], last = arc.graphone, i64(arc.src)
    return True


def align(words: Sequences, prons: Sequences) -> tuple[list[tuple[int, tuple[int, ...]]], Sequences]:
    """The graphones, sorted, each as a letter and its phones; and the entries that could be aligned, in graphones."""
    letters, phones = np.diff(words.offsets), np.diff(prons.offsets)
    # Two phones a letter serve an alphabet, but a Chinese character or an abbreviation needs more.
    reach = np.maximum(max(2, round(2 * phones.sum() / letters.sum())), -(-phones // letters))
    sizes = (letters + 1) * (phones + 1)
    nodes, arcs = np.empty(sizes.max(), _NODE), np.empty((sizes * (reach + 1)).max(), _ARC)
    best = np.empty(len(words.ids), np.int32)
    for room in growing(1 << 16):
        table, keys = np.full(2 * room, -1, np.int32), np.empty(room, np.int64)
        graphones = _Graphones(table, keys, np.zeros(room, _GRAPHONE), np.zeros(1, np.int64))
        if _expect(words, prons, reach, graphones, nodes, arcs, best):
            break
    rows = graphones.rows[: graphones.size[0]]
    prior = rows["weight"].copy()
    for _ in range(_ITERATIONS):
        share = rows["count"] / np.bincount(rows["letter"], rows["count"])[rows["letter"]].clip(_NEGLIGIBLE)
        rows["weight"], rows["count"] = np.where(share > _NEGLIGIBLE, share * prior, 0), 0
        _expect(words, prons, reach, graphones, nodes, arcs, best)

    aligned, best = best[words.offsets[:-1]] >= 0, best[best >= 0]
    used = np.flatnonzero(np.bincount(best))
    found = [(letter, tuple(prons.ids[start:end].tolist())) for *_, letter, start, end in rows[used].tolist()]
    order = sorted(range(len(found)), key=found.__getitem__)
    numbers = np.zeros(len(rows), np.int32)
    numbers[used[order]] = np.arange(len(order))
    return sorted(found), Sequences(offsets_of(letters[aligned]), numbers[best])
