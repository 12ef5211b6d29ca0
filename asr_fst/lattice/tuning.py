"""Chooses an LM weight and a word penalty on the lattices of a dev set."""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from asr_fst.jobs.outputs import Kind, whole_file
from asr_fst.jobs.progress import progress
from asr_fst.lattice.archive import Archive
from asr_fst.lattice.decode_dir import read_info
from asr_fst.lattice.lattice import Lattice
from asr_fst.lattice.weights import check_weights

Weights = tuple[float, float]  # the LM weight and the word penalty
Transcripts = Mapping[str, Sequence[str]]
ErrorCounter = Callable[[Transcripts], tuple[int, int]]  # gives the errors, and the length of the reference

_SEARCH_SETTINGS = ("transition_weight", "beam", "min_active", "max_active")


def weight_grid(decode_dir: Path, lm_weights: Sequence[float], penalties: Sequence[float]) -> list[Weights]:
    """Every pair. For a list that is empty, the decode dir's value stands."""
    usual = read_info(decode_dir)
    grid = [(w, p) for p in penalties or [usual["word_penalty"]] for w in lm_weights or [usual["lm_weight"]]]
    for pair in grid:
        check_weights(*pair)
    return grid


def sweep(lattices: Iterable[tuple[str, Lattice]], grid: Sequence[Weights]) -> list[Transcripts]:
    """The transcripts under each pair of weights."""
    results: list[dict[str, Sequence[str]]] = [{} for _ in grid]
    for name, lattice in lattices:
        for result, words in zip(results, lattice.best_words(grid), strict=True):
            result[name] = words
    return list(results)


def rated(errors: int, words: int) -> dict[str, float]:
    return {"errors": errors, "words": words, "rate": 100 * errors / max(words, 1)}


def shows_gain(before: Transcripts, after: Transcripts, count: ErrorCounter) -> bool:
    """Whether errors fall by a standard error or more. The best of many weights gains a little by luck."""
    gains = [count({name: before[name]})[0] - count({name: words})[0] for name, words in after.items()]
    return sum(gains) >= max(math.hypot(*gains), 1)


def describe_choice(chosen: Mapping[str, Any]) -> str:
    weights = "LM weight {lm_weight:g} and word penalty {word_penalty:g}".format(**chosen)
    if chosen.get("first_pass"):
        weights = f"rescoring shows no clear gain, so the first pass is kept, with {weights}"
    elif "neural_weight" in chosen:
        weights += f", with neural weight {chosen['neural_weight']:g}"
    return f"{weights}: {chosen['rate']:.2f}% errors"


def choose(grid: Sequence[Weights], counts: Iterable[tuple[int, int]] = ()) -> dict[str, Any]:
    """The content of weights.json: the pair with the fewest errors or, if none were counted, the first."""
    rows = [{"lm_weight": lm_weight, "word_penalty": penalty} for lm_weight, penalty in grid]
    for row, (errors, words) in zip(rows, counts, strict=False):
        row |= rated(errors, words)
    fewest = min(row.get("errors", 0) for row in rows)
    tied = [row for row in rows if row.get("errors") == fewest] or rows[:1]
    # The middle of a plateau is the safest bet for other data.
    return {"version": 1, **tied[len(tied) // 2], "sweep": rows}


def write_tuned_weights(
    decode_dir: Path, out: Path, grid: Sequence[Weights], counter_for: Callable[[list[str]], ErrorCounter]
) -> dict[str, Any]:
    """Writes the best weights under the lattices' own LM, with the other settings of the search that made them."""
    info, archive = read_info(decode_dir), Archive(decode_dir)
    with whole_file(out, Kind("a file of weights", rb'\{\s*"version": 1,\s*"lm_weight"')) as partial:
        count = counter_for(list(archive))
        lattices = ((name, archive[name]) for name in progress(archive, "tuning"))
        chosen = choose(grid, map(count, sweep(lattices, grid))) | {name: info[name] for name in _SEARCH_SETTINGS}
        partial.write_text(json.dumps(chosen, indent=1) + "\n")
    return chosen


def grid_edges(chosen: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The weights in a weights.json that are the first or last of their grid, and beat its other values.

    Each has its `name` and `value`, its `gain` in points over the best other value, and a grid to try `next`.
    """
    edges = []
    for name in () if chosen.get("first_pass") else ("lm_weight", "word_penalty"):
        value, others = chosen[name], [row for row in chosen["sweep"] if "rate" in row and row[name] != chosen[name]]
        if not others or min(row[name] for row in others) < value < max(row[name] for row in others):
            continue
        gain = min(row["rate"] for row in others) - chosen["rate"]
        step = value - (nearest := min((row[name] for row in others), key=lambda other: abs(other - value)))
        beyond = [value + step * times for times in (1, 2, 4)]
        if name == "lm_weight" and step < 0:
            beyond = [value * share for share in (0.7, 0.4, 0.2)]
        if gain > 0 and value not in beyond:  # No LM weight is below 0.
            grid = sorted(round(each, 4) for each in (nearest, value, *beyond))
            edges.append({"name": name, "value": value, "gain": round(gain, 2), "next": grid})
    return edges
