"""Learns a joint-sequence model (Bisani and Ney, 2008): an n-gram of graphones."""

from collections.abc import Mapping, Sequence

import numpy as np

from asr_fst.fst.core import Fst, offsets_of
from asr_fst.g2p.align import Sequences, align
from asr_fst.g2p.ngram import FIRST_LABEL, acceptor, graphone_ngram
from asr_fst.g2p.search import Model, Rescorer

_ORDER = 7
# The order and weight of each rescorer. One sees every graphone; the other only those with a vowel, so that it
# follows stress and vowel harmony through a whole word.
_RESCORERS = {"all": (3, 0.3), "vowels": (4, 0.3)}
_COMMON_PHONES = 300  # vowels are sought among these


def learn(words: Sequences, prons: Sequences, num_letters: int, phones: Sequence[str]) -> dict[str, np.ndarray]:
    """The arrays of a model of these entries, for `as_model`."""
    graphones, entries = align(words, prons)
    sounds = [(), (), *(sound for _, sound in graphones)]
    arrays = acceptor(graphone_ngram(entries, _ORDER, backward=True)).to_arrays("g")
    arrays["labels"] = FIRST_LABEL + np.searchsorted([letter for letter, _ in graphones], np.arange(num_letters + 1))
    arrays["phones.offsets"], arrays["phones.ids"] = Sequences.of(sounds, range(len(phones)))
    vowels = find_vowels(prons)
    for name, (order, _) in _RESCORERS.items():
        wanted = np.array([name == "all" or not vowels.isdisjoint(sound) for _, sound in graphones])
        numbers, kept = wanted.cumsum() - 1, wanted[entries.ids]
        tier = Sequences(offsets_of(kept)[entries.offsets], numbers[entries.ids[kept]])
        arrays |= acceptor(graphone_ngram(tier, order)).to_arrays(name)
        arrays[f"{name}.labels"] = np.pad(np.where(wanted, numbers + FIRST_LABEL, 0), (FIRST_LABEL, 0))
    arrays["stressed"], arrays["stress_cost"] = _stress(prons, phones)
    return arrays


def as_model(arrays: Mapping[str, np.ndarray]) -> Model:
    rescorers = tuple(
        Rescorer(Fst.from_arrays(arrays, name).arrays, arrays[f"{name}.labels"], weight)
        for name, (_, weight) in _RESCORERS.items()
    )
    g, phones = Fst.from_arrays(arrays, "g").arrays, Sequences(arrays["phones.offsets"], arrays["phones.ids"])
    return Model(g, arrays["labels"], phones, rescorers, arrays["stressed"], arrays["stress_cost"])


def find_vowels(prons: Sequences) -> set[int]:
    """Vowels and consonants alternate, so the lowest eigenvector of the graph of neighbours parts them.

    The rarer side is taken for the vowels.
    """
    counts = np.bincount(prons.ids)
    common = np.argsort(-counts, kind="stable")[:_COMMON_PHONES]
    size, ranks = len(common) + 1, np.full(len(counts), len(common))
    ranks[common] = np.arange(len(common))
    text = np.insert(ranks[prons.ids], prons.offsets[1:], len(common))  # one more symbol for rare phones and ends
    pairs = np.bincount(text[:-1] * size + text[1:], minlength=size**2).reshape(size, size)[:-1, :-1]
    neighbours = (pairs + pairs.T) * (1 - np.eye(len(common)))
    scale = np.sqrt(neighbours.sum(1) + 1)
    side = np.linalg.eigh(neighbours / np.outer(scale, scale))[1][:, 0] > 0
    return set(min(common[side], common[~side], key=lambda group: counts[group].sum()).tolist())


def _stress(prons: Sequences, phones: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Which phones bear the main stress, and the cost of none, one and more, if most words have just one."""
    stressed = np.array([phone.partition("_")[0].endswith("1") or "ˈ" in phone or '"' in phone for phone in phones])
    counts = np.bincount(np.diff(offsets_of(stressed[prons.ids])[prons.offsets]).clip(max=2), minlength=3) + 1
    return stressed, np.log(counts[1] / counts) * (counts[1] > 0.75 * counts.sum())
