"""The lang dir: tokens, words and pronunciations."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import frozen, group_by, offsets_of
from asr_fst.fst.symbols import SymbolTable
from asr_fst.io.store import load_arrays, save_arrays, stored_json
from asr_fst.jobs.outputs import whole_dir
from asr_fst.lang.lexicon import Entry, read_lexicon
from asr_fst.lang.reserved import BLANK, DISAMBIGUATION, EPS, find_unknown, is_ordinary
from asr_fst.lang.rules import RULES_FILE, Rules
from asr_fst.lang.spelling import SENTENCEPIECE_FILE, TOKENIZER_FILE, Speller

if TYPE_CHECKING:
    from asr_fst.lang.cleaning import Cleaner

VERSION = 1
SETTINGS = "lang.json"
DEFAULT_SIL_PROB = 0.5
LEXICON_DIR = "lexicon"  # in an export folder
_PARSED = "lang.bin"
_TEXT_FILES = ("tokens.txt", "words.txt", "lexicon.txt")


class Pronunciations(NamedTuple):
    """Pronunciation `p` is `tokens[offsets[p]:offsets[p + 1]]`; it says `word[p]` and costs `cost[p]`."""

    word: np.ndarray
    offsets: np.ndarray
    tokens: np.ndarray
    cost: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Lang:
    """Token ids below `num_tokens` are real, and 0 is the blank; disambiguation symbols follow.

    `silence` is the token of optional silence, or 0. `speller` is None where the units are phones, and `rules` where
    text is taken as it is written.
    """

    tokens: SymbolTable
    words: SymbolTable
    prons: Pronunciations
    silence: int = 0
    sil_prob: float = 0.0
    speller: Speller | None = None
    rules: Rules | None = None

    @classmethod
    def load(cls, folder: str | Path) -> "Lang":
        """Reads a lang dir of ours or of icefall's. Its text files count, so they may be edited."""
        folder = Path(folder)
        for name in _TEXT_FILES:
            if not (folder / name).is_file():
                raise InputError(f"this is not a lang dir (it has no {name}); prepare-lang, stage 2, makes one", folder)
        settings = _read_settings(folder / SETTINGS)
        lang = replace(_load_parsed(folder) or _parse(folder), rules=Rules.load(folder))
        for path in (folder / SENTENCEPIECE_FILE, folder / TOKENIZER_FILE):
            if lang.speller and path.exists():
                lang = replace(lang, speller=replace(lang.speller, model=path.read_bytes()))
        if settings is None:
            silence = find_silence(lang.tokens) if lang.unit != "bpe" else None
            return lang.with_silence(silence, DEFAULT_SIL_PROB if silence else 0.0, folder)
        return lang.with_silence(settings["silence"], settings["sil_prob"], folder / SETTINGS)

    def with_silence(self, token: str | None, probability: float, path: Path | None = None) -> "Lang":
        """The same lang, with `token` allowed at the start and after each word."""
        if not 0 <= probability < 1:
            raise InputError(f"the probability of silence is {probability}; it must be from 0 to below 1", path)
        if probability == 0:
            return replace(self, silence=0, sil_prob=0.0)
        if not 0 < (silence := self.tokens.ids.get(token or "", 0)) < self.num_tokens:
            raise InputError(
                f"the silence token {token} is not among the tokens; name another, or use --sil-prob 0", path
            )
        return replace(self, silence=silence, sil_prob=probability)

    @cached_property
    def num_tokens(self) -> int:
        return count_real_tokens(self.tokens)

    @cached_property
    def unknown(self) -> int:
        """The id of the unknown word, or 0."""
        word = find_unknown(self.words.symbols)
        return self.words.symbols.index(word) if word else 0

    @cached_property
    def cleaner(self) -> "Cleaner | None":
        if not self.rules:
            return None
        from asr_fst.lang.cleaning import Cleaner

        return Cleaner(self.rules, self.words.ids)

    def clean(self, fields: Iterable[str]) -> tuple[str, ...]:
        """The words of a transcript or a phrase, as this lang dir writes them."""
        return tuple(self.cleaner.sentence(fields) if self.cleaner else fields)

    @property
    def unit(self) -> str:
        return self.speller.unit if self.speller else "phone"

    def pronunciations(self, word: int, labels: np.ndarray | None = None) -> list[tuple[list[int], float]]:
        """The tokens and cost of each pronunciation of a word's id. `labels` may stand in for `prons.tokens`."""
        (bounds, order), (_, offsets, tokens, costs) = self._by_word, self.prons
        own, tokens = order[bounds[word] : bounds[word + 1]].tolist(), tokens if labels is None else labels
        return [(tokens[offsets[pron] : offsets[pron + 1]].tolist(), float(costs[pron])) for pron in own]

    def spell(self, word: str) -> list[int] | None:
        """The tokens of a word: its likeliest pronunciation, or its spelling if it is new."""
        if listed := self.pronunciations(self.words.ids.get(word, 0)):
            return min(listed, key=lambda pron: pron[1])[0]
        pieces = self.speller.spell(word) if self.speller and is_ordinary(word) else None
        return [self.tokens.ids[piece] for piece in pieces] if pieces else None

    def summary(self) -> str:
        words, prons = len(np.unique(self.prons.word)), len(self.prons.word)
        silence = f"optional {self.tokens[self.silence]} ({self.sil_prob:g})" if self.silence else "no optional silence"
        return f"{words:,} words, {prons:,} pronunciations, {self.num_tokens:,} tokens ({self.unit}), {silence}"

    def unpronounced(self) -> list[str]:
        """The words of the table that the lexicon lacks."""
        counts = np.diff(self._by_word[0])
        return [word for word, count in zip(self.words, counts, strict=True) if not count and is_ordinary(word)]

    @cached_property
    def _by_word(self) -> tuple[np.ndarray, np.ndarray]:
        return group_by(self.prons.word, len(self.words))

    def save_settings(self, folder: Path) -> None:
        """Writes what the folder's text files do not say, and a parsed copy of them that loads quickly."""
        silence = self.tokens[self.silence] if self.silence else None
        settings = {"version": VERSION, "silence": silence, "sil_prob": self.sil_prob}
        (folder / SETTINGS).write_text(json.dumps(settings, indent=1) + "\n")
        meta = {"digest": _digest(folder), "marks": self.speller and [self.speller.start, self.speller.end]}
        tables = {"token_names": self.tokens.to_array(), "word_names": self.words.to_array()}
        save_arrays(folder / _PARSED, "lang", VERSION, meta, tables | self.prons._asdict())


def copy_lexicon(source: Path, target: Path) -> None:
    """A lang dir with only what `Lang.load` needs."""
    with whole_dir(target, "lexicon.txt") as folder:
        for name in (*_TEXT_FILES, SETTINGS, _PARSED, RULES_FILE, SENTENCEPIECE_FILE, TOKENIZER_FILE):
            if (source / name).exists():
                shutil.copyfile(source / name, folder / name)


def find_silence(tokens: SymbolTable) -> str | None:
    return next((token for token in ("SIL", "sil") if tokens.ids.get(token)), None)


def count_real_tokens(tokens: SymbolTable) -> int:
    return max((i for i, token in enumerate(tokens) if token and not DISAMBIGUATION.fullmatch(token)), default=0) + 1


def read_tokens(path: str | Path) -> SymbolTable:
    """A token table, whose id 0 is the blank and whose disambiguation symbols come last."""
    table = SymbolTable.read(path)
    last = count_real_tokens(table) - 1
    if early := [token for token in table.symbols[:last] if DISAMBIGUATION.fullmatch(token)]:
        raise InputError(f"the token {table[last]} has a higher id than {early[0]}; these symbols must come last", path)
    if table.ids.get(BLANK) or table.ids.get("<blank>"):
        raise InputError(f"the blank must have id 0, but that is {table[0] or 'unused'}", path)
    return SymbolTable((table[0] or BLANK, *table.symbols[1:]))


def index_entries(
    entries: Sequence[Entry], tokens: SymbolTable, words: SymbolTable, path: str | Path | None
) -> Pronunciations:
    """Turns the entries of the lexicon at `path` into ids."""
    ids = tokens.ids
    flat = np.array([ids.get(token, 0) for entry in entries for token in entry.tokens], np.int32)
    if not flat.all():
        entry, token = next((e, token) for e in entries for token in e.tokens if not ids.get(token))
        cause = "is the blank (id 0)" if token in ids else "the token table does not have"
        raise InputError(f"{entry.word} uses the token {token}, which {cause}", path, entry.line)
    return Pronunciations(
        frozen([words.ids[entry.word] for entry in entries], np.int32),
        frozen(offsets_of([len(entry.tokens) for entry in entries]), np.int32),
        frozen(flat),
        frozen(np.abs(np.log([entry.probability for entry in entries])), np.float32),
    )


def _read_settings(path: Path) -> dict[str, Any] | None:
    if not path.exists():
        return None
    with stored_json(path, "lang", VERSION, "prepare-lang") as found:
        return {"silence": found["silence"] and str(found["silence"]), "sil_prob": float(found["sil_prob"])}


def _digest(folder: Path) -> str:
    return hashlib.sha256(b"\0".join((folder / name).read_bytes() for name in _TEXT_FILES)).hexdigest()


def _load_parsed(folder: Path) -> Lang | None:
    """The parsed copy, if it is sound and the text files have not changed since."""
    try:
        meta, arrays = load_arrays(folder / _PARSED, "lang", VERSION)
        tokens, words = (SymbolTable.from_array(arrays[name]) for name in ("token_names", "word_names"))
        types = zip(Pronunciations._fields, (np.int32, np.int32, np.int32, np.float32), strict=True)
        prons = Pronunciations(*(frozen(arrays[name], dtype) for name, dtype in types))
        lang = Lang(tokens, words, prons, speller=Speller(tokens, *meta["marks"]) if meta["marks"] else None)
        return lang if meta["digest"] == _digest(folder) and _is_sound(lang) else None
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def _is_sound(lang: Lang) -> bool:
    word, offsets, tokens, cost = lang.prons
    return bool(
        offsets.shape == (len(word) + 1,)
        and cost.shape == word.shape
        and (offsets[0], offsets[-1]) == (0, len(tokens))
        and (offsets[1:] > offsets[:-1]).all()
        and 0 < word.min() <= word.max() < len(lang.words)
        and 0 < tokens.min() <= tokens.max() < lang.num_tokens
        and (cost >= 0).all()
    )


def _parse(folder: Path) -> Lang:
    tokens, words = read_tokens(folder / "tokens.txt"), SymbolTable.read(folder / "words.txt")
    if is_ordinary(words[0]) and words[0] != "<epsilon>":
        raise InputError(f"id 0 must be {EPS}, but it is {words[0]}", folder / "words.txt")
    entries = read_lexicon(folder / "lexicon.txt", tokens.ids)
    added = dict.fromkeys(entry.word for entry in entries if not words.ids.get(entry.word))
    words = SymbolTable((EPS, *words.symbols[1:], *added))
    prons = index_entries(entries, tokens, words, folder / "lexicon.txt")
    return Lang(tokens, words, prons, speller=Speller.infer(entries, tokens))
