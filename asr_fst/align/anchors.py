"""Finds places where a text surely meets the tokens that a model heard, as one finds them between two genomes.

A *seed* is a short run of tokens that both have. The longest chain of seeds that keeps the order of both is taken, and
then only its dense stretches, since any two texts share a few seeds by chance.
"""

from bisect import bisect_left

import numpy as np

_RARITY = 6.0  # bits that a seed carries beyond those that name a place in the text
_COMMONEST = 24  # A seed that the text has more often is not used.
_GAP, _DRIFT = 80, 8  # Within a stretch: the most tokens between seeds, and by which the two may differ there.
_SUPPORT = 3  # A stretch must match so many seeds' worth of tokens.
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def _seed_length(text: np.ndarray) -> int:
    shares = np.unique(text, return_counts=True)[1] / len(text)
    return max(round((np.log2(len(text)) + _RARITY) / max(-shares @ np.log2(shares), 0.5)), 2)


def _hashes(tokens: np.ndarray, length: int) -> np.ndarray:
    hashes = np.zeros(max(len(tokens) - length + 1, 0), np.uint64)
    for shift in range(length):
        hashes = (hashes + tokens[shift : shift + len(hashes)].astype(np.uint64)) * _MIXER
    return hashes


def _seeds(text: np.ndarray, heard: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each begins in the text, and in what was heard. Those of one place in the latter fall in the former."""
    written, spoken = _hashes(text, length), _hashes(heard, length)
    order = written.argsort(kind="stable")
    first, last = (written[order].searchsorted(spoken, side) for side in ("left", "right"))
    counts = np.where(last - first <= _COMMONEST, last - first, 0)
    in_heard = np.arange(len(spoken)).repeat(counts)
    rank = np.arange(len(in_heard)) - (counts.cumsum() - counts)[in_heard]
    return order[last[in_heard] - 1 - rank], in_heard


def _longest_rise(values: list[int]) -> list[int]:
    """The indices of a longest strictly increasing subsequence."""
    tails: list[int] = []  # the lowest last value of a subsequence of each length
    ends, previous = [-1], []
    for index, value in enumerate(values):
        length = bisect_left(tails, value)
        previous.append(ends[length])
        tails[length : length + 1], ends[length + 1 : length + 2] = [value], [index]
    chain, index = [], ends[-1]
    while index >= 0:
        chain.append(index)
        index = previous[index]
    return chain[::-1]


def find_anchors(text: np.ndarray, heard: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rising indices into both, at which they surely have the same token, and the same one before it."""
    if not len(text):
        return np.empty(0, int), np.empty(0, int)
    length = _seed_length(text)
    in_text, in_heard = _seeds(text, heard, length)
    chain = _longest_rise(in_text.tolist())
    in_text, in_heard = in_text[chain], in_heard[chain]
    steps, heard_steps = (np.diff(places, prepend=-2 * _GAP) for places in (in_text, in_heard))
    stretch = ((np.maximum(steps, heard_steps) > _GAP) | (abs(steps - heard_steps) > _DRIFT)).cumsum()
    matched = np.bincount(stretch, np.minimum(np.minimum(steps, heard_steps), length))
    # A seed beside another on the same diagonal makes a longer match, which chance rarely does.
    sure = (matched[stretch] >= _SUPPORT * length) & (steps == heard_steps) & (steps <= length)
    return in_text[sure] + length // 2, in_heard[sure] + length // 2
