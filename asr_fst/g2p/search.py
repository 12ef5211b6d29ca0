"""The beam search for a word's graphones."""

from typing import NamedTuple

import numpy as np

from asr_fst.fst.buffers import mix
from asr_fst.fst.core import Arrays
from asr_fst.g2p.align import Sequences
from asr_fst.jit import hot_kernel, i64, inline, u64
from asr_fst.lm.ngrams import MAX_ORDER
from asr_fst.lm.scorer import first_arc, score_end, score_word

_WIDTH = 24  # the most paths that are kept after a letter, for one guess
_BEAM = 9.0
_MARGIN = 6.0  # the paths that end within this of the best are rescored
_WHOLE = np.dtype([("cost", "f8"), ("key", "u8")])
_PATH = np.dtype([("cost", "f8"), ("state", "i4"), ("label", "i4"), ("parent", "i4"), ("phones", "i4")])


class Rescorer(NamedTuple):
    """An n-gram that reads words forward. `labels` has its own label for each of the model's, or 0 to skip that."""

    g: Arrays
    labels: np.ndarray
    weight: float


class Model(NamedTuple):
    """`g` is the n-gram that is searched, and it reads words backward.

    The labels of letter `l` are from `labels[l]` to below `labels[l + 1]`. `phones` has a sequence for each label.
    A pronunciation with `n` phones that are `stressed` costs `stress_cost[n]`, or the last of these.
    """

    g: Arrays
    labels: np.ndarray
    phones: Sequences
    rescorers: tuple[Rescorer, ...]
    stressed: np.ndarray
    stress_cost: np.ndarray


@inline
def _insert(paths: np.ndarray, size: int, cost: float) -> int:
    """Frees the place of a cost among `size` sorted paths, and returns it. A full list loses its last."""
    place = min(size, len(paths) - 1)
    while place and paths[place - 1].cost > cost:
        paths[place] = paths[place - 1]
        place -= 1
    return place


@hot_kernel
def _advance(
    model: Model, paths: np.ndarray, letter: int, last: bool, beam: float, seen: np.ndarray, out: np.ndarray
) -> int:
    """Extends sorted paths by a letter's graphones, and returns the number of the best that it wrote to `out`.

    A backoff arc serves only the labels that were not `seen` before it. After the `last` letter no path is silent.
    """
    offsets, arcs = model.g.offsets, model.g.arcs
    low_label, high_label = model.labels[letter], model.labels[letter + 1]
    size, bound = 0, np.inf
    for parent in range(len(paths)):
        so_far, state = paths[parent].cost, i64(paths[parent].state)
        seen[low_label:high_label] = False
        for _ in range(MAX_ORDER):
            if so_far >= bound:
                break
            first, end = i64(offsets[state]), i64(offsets[state + 1])
            for index in range(first_arc(arcs, first, end, low_label), end):
                arc = arcs[u64(index)]
                label = u64(arc.ilabel)
                if arc.ilabel >= high_label:
                    break
                cost, is_new, seen[label] = so_far + arc.cost, not seen[label], True
                if cost < bound and is_new:
                    phones = paths[parent].phones + model.phones.offsets[arc.ilabel + 1] - model.phones.offsets[label]
                    if phones or not last:
                        path = out[_insert(out, size, cost)]
                        path.cost, path.state, path.label = cost, arc.dst, arc.ilabel
                        path.parent, path.phones = parent, phones
                        size = min(size + 1, len(out))
                        bound = min(out[0].cost + beam, out[size - 1].cost if size == len(out) else np.inf)
            if first == end or arcs[first].ilabel:
                break
            so_far, state = so_far + arcs[first].cost, i64(arcs[first].dst)
    while size and out[size - 1].cost > out[0].cost + beam:
        size -= 1
    return size


@hot_kernel
def _trace(paths: np.ndarray, index: int, out: np.ndarray) -> None:
    """The labels of a path in the last row, in the order of the word."""
    for i in range(len(out)):
        path = paths[len(out) - i, index]
        out[i], index = path.label, i64(path.parent)


@hot_kernel
def _rescore(model: Model, labels: np.ndarray) -> tuple[float, np.uint64]:
    """What the rescorers and the stress add to a path's cost, and a hash of its phones."""
    cost, key, stresses = 0.0, u64(0), 0
    for rescorer in model.rescorers:
        g, state = rescorer.g, 0
        for label in labels:
            if rescorer.labels[label]:
                step, state, _ = score_word(g.offsets, g.arcs, state, i64(rescorer.labels[label]))
                cost += rescorer.weight * step
        cost += rescorer.weight * score_end(g.offsets, g.arcs, g.final, state)
    for label in labels:
        for phone in model.phones.ids[model.phones.offsets[label] : model.phones.offsets[label + 1]]:
            key, stresses = mix(key, phone + 1), stresses + model.stressed[phone]
    return cost + model.stress_cost[min(stresses, len(model.stress_cost) - 1)], key


@hot_kernel
def _finish(model: Model, paths: np.ndarray, margin: float, labels: np.ndarray, out: np.ndarray) -> None:
    """The final cost of each path in the last row. The first of those with equal phones gets their sum."""
    g, least = model.g, np.inf
    for index in range(len(out)):
        path = paths[len(labels), index]
        out[index].cost = path.cost + score_end(g.offsets, g.arcs, g.final, path.state)
        least = min(least, out[index].cost)
    for index in range(len(out)):
        cost, out[index].cost = out[index].cost, np.inf
        if cost <= least + margin:
            _trace(paths, index, labels)
            added, key = _rescore(model, labels)
            out[index].key, same = key, 0
            while same < index and not (out[same].key == key and out[same].cost < np.inf):
                same += 1
            out[same].cost = -np.logaddexp(-out[same].cost, -cost - added)


@hot_kernel
def _search(
    model: Model,
    words: Sequences,
    beam: float,
    margin: float,
    paths: np.ndarray,
    sizes: np.ndarray,
    seen: np.ndarray,
    wholes: np.ndarray,
    labels: np.ndarray,
    costs: np.ndarray,
) -> None:
    """Row `i` of `paths` has the `sizes[i]` paths after `i` letters. Rows that two words share are kept."""
    before = 0
    for word in range(len(costs)):
        start, length = words.offsets[word], words.offsets[word + 1] - words.offsets[word]
        shared = 0
        while shared < min(length, start - before) - 1 and words.ids[start + shared] == words.ids[before + shared]:
            shared += 1
        for i in range(shared, length):
            letter, last = words.ids[start + i], i == length - 1
            sizes[i + 1] = _advance(model, paths[i, : sizes[i]], letter, last, beam, seen, paths[i + 1])
        _finish(model, paths, margin, labels[0, start : start + length], wholes[: sizes[length]])
        for rank in range(costs.shape[1]):
            at = -1
            for index in range(sizes[length]):
                if wholes[index].cost < costs[word, rank]:
                    at, costs[word, rank] = index, wholes[index].cost
            if at < 0:
                break
            wholes[at].cost = np.inf
            _trace(paths, at, labels[rank, start : start + length])
        before = start


def best_graphones(model: Model, words: Sequences, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` paths of different phones for each word, whose letters are given from last to first.

    Returns `labels[rank]`, laid out as the letters are but from first to last, and `costs[word, rank]`, which is
    infinite where there is no more. Sorted words are quickest.
    """
    wider = 3 * np.log(count)
    paths = np.zeros((np.diff(words.offsets).max(initial=0) + 1, _WIDTH + 4 * (count - 1)), _PATH)
    sizes, seen = np.ones(len(paths), np.int64), np.empty(model.labels[-1], bool)
    labels, costs = np.zeros((count, len(words.ids)), np.int32), np.full((len(words.offsets) - 1, count), np.inf)
    wholes = np.empty(paths.shape[1], _WHOLE)
    _search(model, words, _BEAM + wider, _MARGIN + wider, paths, sizes, seen, wholes, labels, costs)
    return labels, costs
