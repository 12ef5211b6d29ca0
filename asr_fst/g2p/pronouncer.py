"""Pronounces any word, given a lexicon."""

import logging
import math
import zlib
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, pairwise
from pathlib import Path

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.symbols import SymbolTable
from asr_fst.g2p.align import MAX_LENGTH, Sequences
from asr_fst.g2p.learn import as_model, learn
from asr_fst.g2p.letters import Script, is_noise, is_tag
from asr_fst.g2p.search import best_graphones
from asr_fst.io.cache import cache_key, cached
from asr_fst.io.store import load_arrays, save_arrays
from asr_fst.jit import cache_dir
from asr_fst.lang.lexicon import Entry, read_lexicon
from asr_fst.lang.reserved import some

VERSION = 1
SMALL_LEXICON = 1000  # words; guesses from fewer are poor
_BATCH = 20_000  # words that are searched at a time
_UNSEEN = "written with a character that the lexicon's words lack"


class Pronouncer:
    """A lexicon, and the model that was learned from it. `size` is the number of words that it learned from."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.arrays, self.size = arrays, int(arrays["size"][0])
        self.script = Script(*arrays["script"].tolist())
        self.letters, self.phones, self.words, self.forms = (
            SymbolTable.from_array(arrays[f"{name}.names"]) for name in ("letters", "phones", "words", "forms")
        )
        self.alphabet = set(self.letters)

    @classmethod
    def of(cls, lexicon: Path | Sequence[Entry], tokens: SymbolTable | None = None) -> "Pronouncer":
        """Learns from a lexicon once; later the model is memory-mapped from the cache. `tokens` help to read it."""

        def entries() -> Sequence[Entry]:
            return read_lexicon(lexicon, tokens.ids if tokens else None) if isinstance(lexicon, Path) else lexicon

        if isinstance(lexicon, Path) and not lexicon.is_file():  # A pipe can be read only once.
            lexicon = entries()
        path = cache_dir() / "g2p" / cache_key([VERSION, lexicon, tokens and tokens.symbols])
        return cached(path, cls._load, lambda: _save(_arrays_of(entries()), path))

    @classmethod
    def _load(cls, path: Path) -> "Pronouncer":
        meta, arrays = load_arrays(path, "g2p", VERSION)
        if meta.get("checksum") != _checksum(arrays):
            raise InputError("the file is damaged", path)
        return cls(arrays)

    def listed(self, word: str) -> list[Entry]:
        """The lexicon's own pronunciations, the likeliest first: of the word, or else of it in another case."""
        form, offsets, ids = self.script.letters(word), self.arrays["prons.offsets"], self.arrays["prons.ids"]
        first = bisect_left(self.forms.symbols, form)
        if self.forms.symbols[first : first + 1] != (form,):
            return []
        rows = range(first, bisect_right(self.forms.symbols, form, first))
        found: dict[tuple[str, ...], float] = {}
        for row in [row for row in rows if self.words[row] == word] or rows:
            tokens = tuple(self.phones[phone] for phone in ids[offsets[row] : offsets[row + 1]].tolist())
            found.setdefault(tokens, float(self.arrays["probabilities"][row]))
        return [Entry(word, *pron) for pron in found.items()]

    def obstacle(self, word: str) -> str | None:
        """Why a word cannot be guessed, as the end of "it is ..."; None if it can."""
        letters = self.script.letters(word)
        if is_tag(word):
            return "a tag"
        if not self.script.can_sound_out(letters):
            return "written with digits or without letters"
        if len(letters) > MAX_LENGTH:
            return f"longer than {MAX_LENGTH} letters"
        return None if self.alphabet.issuperset(letters) else _UNSEEN

    def pronounce(self, words: Iterable[str], count: int = 1) -> dict[str, list[Entry]]:
        """For each word, the lexicon's pronunciations, or else up to `count` guesses; the best is first.

        A guess's probability is relative to the best one's. A word that has neither gets an empty list.
        """
        found = {word: self.listed(word) for word in words}
        new = sorted((self.script.letters(w)[::-1], w) for w in found if not found[w] and not self.obstacle(w))
        for start in range(0, len(new), step := _BATCH // count + 1):
            spellings, batch = zip(*new[start : start + step], strict=True)
            found.update(zip(batch, self._guess(batch, Sequences.of(spellings, self.letters), count), strict=True))
        return found

    def _guess(self, words: Sequence[str], backward: Sequences, count: int) -> Iterable[list[Entry]]:
        model = as_model(self.arrays)
        names = [self.phones[phone] for phone in model.phones.ids.tolist()]
        sounds = [names[start:end] for start, end in pairwise(model.phones.offsets.tolist())]
        labels, costs = (array.tolist() for array in best_graphones(model, backward, count))
        for word, (start, end), own in zip(words, pairwise(backward.offsets.tolist()), costs, strict=True):
            yield [
                Entry(word, tuple([phone for label in row[start:end] for phone in sounds[label]]), _ratio(own[0], cost))
                for row, cost in zip(labels, own, strict=True)
                if cost < math.inf
            ]

    def fault(self, word: str) -> str:
        """Why `pronounce` gave a word nothing, as the end of "it is ..."."""
        return self.obstacle(word) or "written with letters that are always silent"

    def warn(self, found: Mapping[str, list[Entry]]) -> None:
        """Says which words of a result of `pronounce` were left out, and whether the guesses are doubtful."""
        log, faults = logging.getLogger(__name__), defaultdict(list)
        for word in (word for word, entries in found.items() if not entries):
            faults[self.fault(word)].append(word)
        for fault, words in faults.items():
            if fault == _UNSEEN:
                unseen = sorted(set("".join(map(self.script.letters, words))) - self.alphabet)
                fault += f" ({some(list(map(repr, unseen)))})"
            log.warning("no pronunciation for %s word(s), each %s: %s", f"{len(words):,}", fault, some(words))
        if self.size < SMALL_LEXICON and any(entries and not self.listed(word) for word, entries in found.items()):
            log.warning("the lexicon has only %d word(s) to learn from, so check the guesses", self.size)


def _ratio(best: float, cost: float) -> float:
    """The ratio of two costs' probabilities, to three figures."""
    return 1.0 if cost == best else float(f"{math.exp(max(best - cost, -50)):.3g}")


def _arrays_of(entries: Sequence[Entry]) -> dict[str, np.ndarray]:
    """The lexicon, sorted by its words' letters, and the model of those entries that spell their sounds."""
    script = Script.of([entry.word for entry in entries])
    rows = sorted(((script.letters(e.word), e) for e in entries), key=lambda row: (row[0], -row[1].probability))
    taught = {
        (form, entry.tokens): None
        for form, entry in rows
        if script.can_sound_out(form) and not is_noise(entry) and max(len(form), len(entry.tokens)) <= MAX_LENGTH
    }
    forms, prons = [form for form, _ in taught], [tokens for _, tokens in taught]
    letters, phones = sorted(set("".join(forms))), sorted(set(chain.from_iterable(e.tokens for e in entries)))
    arrays = learn(Sequences.of(forms, letters), Sequences.of(prons, phones), len(letters), phones) if taught else {}
    tables = {"letters": letters, "phones": phones, "words": (e.word for _, e in rows), "forms": (f for f, _ in rows)}
    arrays |= {f"{name}.names": SymbolTable(symbols).to_array() for name, symbols in tables.items()}
    arrays["prons.offsets"], arrays["prons.ids"] = Sequences.of([entry.tokens for _, entry in rows], phones)
    arrays["probabilities"] = np.array([entry.probability for _, entry in rows])
    return arrays | {"script": np.array(script), "size": np.array([len(set(forms))])}


def _save(arrays: Mapping[str, np.ndarray], path: Path) -> None:
    save_arrays(path, "g2p", VERSION, {"checksum": _checksum(arrays)}, arrays)


def _checksum(arrays: Mapping[str, np.ndarray]) -> int:
    """Kernels check no bounds, so a damaged model must not reach them."""
    sums = [(name, array.dtype.str, zlib.crc32(array.view(np.uint8).data)) for name, array in arrays.items()]
    return zlib.crc32(repr(sums).encode())
