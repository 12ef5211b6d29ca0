"""Writes ARPA files."""

import gzip
from pathlib import Path

import numpy as np

from asr_fst.fst.core import frozen, offsets_of
from asr_fst.jit import hot_kernel, inline
from asr_fst.jobs.atomic import atomic_file
from asr_fst.lm.ngrams import Listing

_NUMBER_BYTES = 16  # with its separator


@inline
def _put_number(out: np.ndarray, at: int, value: float) -> int:
    """Writes a value with 6 decimals at most, and returns where it ends."""
    digits, decimals = np.int64(min(abs(np.float64(value)), 1e6) * 1e6 + 0.5), 6
    if value < 0 and digits:
        out[at] = 45
        at += 1
    while decimals and digits % 10 == 0:
        digits, decimals = digits // 10, decimals - 1
    size, rest = 1, digits // 10
    while rest:
        size, rest = size + 1, rest // 10
    end = at + max(size, decimals + 1) + (decimals > 0)
    for place in range(end - 1, at - 1, -1):
        if decimals and place == end - 1 - decimals:
            out[place] = 46
        else:
            out[place], digits = 48 + digits % 10, digits // 10
    return end


@hot_kernel
def _format(
    rows: np.ndarray, prob: np.ndarray, backoff: np.ndarray, text: np.ndarray, starts: np.ndarray, out: np.ndarray
) -> int:
    at = 0
    for row in range(len(rows)):
        at = _put_number(out, at, prob[row])
        for column in range(rows.shape[1]):
            out[at] = 32 if column else 9
            at += 1
            for index in range(starts[rows[row, column]], starts[rows[row, column] + 1]):
                out[at] = text[index]
                at += 1
        if backoff[row] != 0:
            out[at] = 9
            at = _put_number(out, at + 1, backoff[row])
        out[at] = 10
        at += 1
    return at


def write_arpa(model: Listing, path: str | Path) -> None:
    """Writes the model, whole or not at all; gzipped if the name ends in .gz."""
    names = [word.encode() for word in model.words]
    sizes = np.array([len(name) for name in names])
    text, starts = frozen(np.frombuffer(b"".join(names), np.uint8)), offsets_of(sizes)
    with (
        atomic_file(path) as partial,
        gzip.GzipFile(partial, "wb", 3, mtime=0) if partial.suffix == ".gz" else partial.open("wb") as file,
    ):
        file.write(b"\\data\\\n" + b"".join(b"ngram %d=%d\n" % count for count in enumerate(model.counts, 1)))
        for order in range(1, len(model.counts) + 1):
            file.write(b"\n\\%d-grams:\n" % order)
            for rows, *values in model.blocks(order):
                out = np.empty(sizes[rows].sum() + len(rows) * (order + 2 * _NUMBER_BYTES), np.uint8)
                prob, backoff = (frozen(column, np.float32) for column in values)
                file.write(out[: _format(rows, prob, backoff, text, starts, out)].data)
        file.write(b"\n\\end\\\n")
