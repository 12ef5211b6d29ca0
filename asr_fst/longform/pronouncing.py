"""How a model says any written word: by its lang dir's lexicon and guesses from that, or by spelling."""

import functools
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from asr_fst.errors import InputError
from asr_fst.fst.symbols import SymbolTable
from asr_fst.graph.training import TranscriptGraphs, Ways, word_labels
from asr_fst.hmm.units import Units
from asr_fst.lang.cleaning import TAG, Cleaner
from asr_fst.lang.lang import LEXICON_DIR, Lang
from asr_fst.lang.language import language_tag
from asr_fst.lang.lexicon import Entry
from asr_fst.lang.spelling import WORD_END
from asr_fst.lang.style import choose_rules
from asr_fst.recognize.spellings import Spellings

_LANG_PLACES = (LEXICON_DIR, "graph/lang", "../graph/lang", "../../data/lang")


@dataclass(frozen=True)
class Pronouncing:
    """`ways` gives those of each clean word, which may be none. `silence` is a token that may stand between words."""

    cleaner: Cleaner
    ways: Callable[[Collection[str]], dict[str, Ways]]
    silence: int
    sil_prob: float
    has_phones: bool = False

    def clean(self, written: str) -> Sequence[str]:
        """The words that are said for it. A tag, such as [music], has none."""
        return [word for word in self.cleaner.words(written) if word.isalpha() or not TAG.fullmatch(word)]


def _labels(tokens: SymbolTable, said: Sequence[str]) -> tuple[list[int], float]:
    return word_labels([tokens.ids[token] for token in said]), 0.0


def by_spelling(tokens: SymbolTable, language: str) -> Pronouncing:
    """For another tool's CTC model. It may or may not write a mark between words, as if that were silence."""
    spellings = Spellings(tokens)

    @functools.cache
    def ways(word: str) -> Ways:
        return [_labels(tokens, [t for t in entry.tokens if t != WORD_END]) for entry in spellings.entries(word)]

    rules = choose_rules([Counter()], language_tag(language), tokens=tokens, pretrained=True)
    return Pronouncing(Cleaner(rules), lambda words: {w: ways(w) for w in words}, tokens.ids.get(WORD_END, 0), 0.5)


def by_lexicon(lang: Lang, folder: Path, language: str) -> Pronouncing:
    known = TranscriptGraphs(lang).known

    @functools.cache
    def guesser() -> Callable[[Collection[str]], dict[str, list[Entry]]]:
        from asr_fst.g2p.pronouncer import Pronouncer

        return Pronouncer.of(folder / "lexicon.txt", lang.tokens).pronounce

    def ways(words: Collection[str]) -> dict[str, Ways]:
        found: dict[str, Ways] = {word: known(word) for word in words}
        if not lang.speller and (new := [word for word in words if not found[word] and not word.isdigit()]):
            found |= {word: [_labels(lang.tokens, e.tokens) for e in own] for word, own in guesser()(new).items()}
        return found

    rules = lang.rules or choose_rules([], given=lang.words.symbols)
    cleaner = Cleaner(replace(rules, language=language_tag(language) or rules.language), lang.words.ids)
    return Pronouncing(cleaner, ways, lang.silence, lang.sil_prob, not lang.speller)


def find_lang(model: Path, units: Units, given: Path | None) -> tuple[Lang, Path]:
    """The given lang dir, or else the first in or beside a model's folder that has the model's tokens."""
    refusals = []
    for folder in [given] if given else filter(Path.exists, (model / place for place in _LANG_PLACES)):
        try:
            units.check_tokens((lang := Lang.load(folder)).tokens, folder)
            return lang, folder
        except InputError as refusal:
            refusals.append(refusal)
    raise refusals[0] if refusals else InputError("no lang dir was found for this model; give --lang", model)
