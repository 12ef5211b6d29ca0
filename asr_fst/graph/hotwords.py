"""Hotwords: boosted words and phrases, laid over a compiled graph.

The phrases become a small LG of their own, which hangs from the state where the LM has backed off to unigrams.
Each leads back to the LM state that its words lead to, so the words after it keep their context.
"""

import logging
import math
import re
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import Fst
from asr_fst.fst.symbols import SymbolTable
from asr_fst.graph.expand import topology_view
from asr_fst.graph.graph import Graph, Sources
from asr_fst.graph.lg import build_lg, sort_lexicon
from asr_fst.graph.views import ArrayView, expand, final_cost, sorted_view
from asr_fst.jit import f32, implements
from asr_fst.lang.cleaning import Cleaner
from asr_fst.lang.lang import Lang, Pronunciations
from asr_fst.lang.lexicon import Entry, read_lexicon
from asr_fst.lang.reserved import NOT_WORDS, is_ordinary, some
from asr_fst.lm.scorer import score_word, unigram_state
from asr_fst.textio import read_lines, split_fields

if TYPE_CHECKING:
    from asr_fst.g2p.pronouncer import Pronouncer

MAX_BOOST = 1000.0
NEW_WORD_COST = 12.0  # the LM cost of a word that the LM lacks: that of a rare word
_GUESSES = 3  # pronunciations for a word that the lexicon lacks; names are often not said the likeliest way
_BOOSTED = re.compile(r"(.*(?:[ \t](?=:)|[^0-9](?=:[0-9.,]+$))):([^:]*)")


class Hotword(NamedTuple):
    words: Sequence[str]
    boost: float
    path: Path | None = None
    line: int | None = None


def read_hotwords(path: str | Path, boost: float) -> list[Hotword]:
    """A word or phrase on each line, then its own boost as `:NUMBER` if it has one."""
    hotwords = []
    for number, line in read_lines(path):
        phrase, own = match.groups() if (match := _BOOSTED.fullmatch(line)) else (line, boost)
        try:
            hotwords.append(Hotword(split_fields(phrase), float(own), Path(path), number))
        except ValueError:
            raise InputError(f"a boost is written like :2.5, found :{str(own)[:40]}", path, number) from None
    return hotwords


class PatchedView(NamedTuple):
    """A token graph with more states after its own, and with the arcs of one of those added to state `root`."""

    base: ArrayView
    patch: ArrayView
    root: int
    patch_root: int


@implements(expand, PatchedView)
def _expand_patched(view: PatchedView, state: int, bound: float, sink: Any, count: int) -> int:
    size = len(view.base.final)
    if state < size:
        count = expand(view.base, state, bound, sink, count)
    if state >= size or state == view.root:
        count = expand(view.patch, state - size if state >= size else view.patch_root, bound, sink, count)
    return count


@implements(final_cost, PatchedView)
def _final_patched(view: PatchedView, state: int) -> float:
    return view.base.final[state] if state < len(view.base.final) else f32(np.inf)


class _Vocabulary:
    """Finds the id and the pronunciations of a word, and gives new words ids."""

    def __init__(self, lang: Lang, lang_dir: Path, lexicon: str | Path | None) -> None:
        self.lang, self.lang_dir, self.new = lang, lang_dir, dict[str, int]()
        self.guessed: dict[str, list[Entry]] = {}
        self.given: dict[str, list[tuple[list[int], float]]] = {}
        for entry in read_lexicon(lexicon, lang.tokens) if lexicon else ():
            if bad := [token for token in entry.tokens if not 0 < lang.tokens.ids.get(token, 0) < lang.num_tokens]:
                raise InputError(f"{entry.word} uses the token {bad[0]}, which the graph lacks", lexicon, entry.line)
            tokens = [lang.tokens.ids[token] for token in entry.tokens]
            self.given.setdefault(entry.word, []).append((tokens, -math.log(entry.probability)))
        self._cleaner = lang.rules and Cleaner(lang.rules, ChainMap[str, Any](self.given, lang.words.ids))

    def clean(self, fields: Sequence[str]) -> Sequence[str]:
        return self._cleaner.sentence(fields) if self._cleaner else fields

    def find(self, text: str, hotword: Hotword) -> tuple[int, list[tuple[list[int], float]]]:
        lang = self.lang
        word = next((lang.words.ids[form] for form in (text, text.upper(), text.lower()) if form in lang.words), 0)
        found = lang.pronunciations(word) + self.given.get(text, [])
        if not found and (spelled := lang.spell(text)):
            found = [(spelled, 0.0)]
        cause = "cannot be spelled with the graph's tokens"
        if not found and lang.unit == "phone":
            entries = self.guessed[text] = self._pronouncer.pronounce([text], _GUESSES)[text]
            found = [([lang.tokens.ids[token] for token in e.tokens], -math.log(e.probability)) for e in entries]
            cause = f"is not in the lexicon, and cannot be guessed as it is {self._pronouncer.fault(text)}"
        if not found or text in NOT_WORDS:
            raise InputError(f"{text} {cause}; pronounce it in --hotword-lexicon", hotword.path, hotword.line)
        return word or self.new.setdefault(self._in_case(text), len(lang.words) + len(self.new)), found

    @cached_property
    def _in_case(self) -> Callable[[str], str]:
        """Writes a new word in the case that all the graph's words have, if they have one."""
        words = "".join(filter(is_ordinary, self.lang.words.symbols[:: len(self.lang.words) // 1000 + 1]))
        return str.upper if words.isupper() else str.lower if words.islower() else str

    @cached_property
    def _pronouncer(self) -> "Pronouncer":
        from asr_fst.g2p.pronouncer import Pronouncer

        return Pronouncer.of(self.lang_dir / "lexicon.txt", self.lang.tokens)

    def log_guesses(self) -> None:
        if self.guessed:
            guesses = [f"{word} as {' '.join(entries[0].tokens)}" for word, entries in self.guessed.items()]
            message = "guessed how to say %d hotword(s): %s; --hotword-lexicon overrules this"
            logging.getLogger(__name__).info(message, len(guesses), some(guesses))
            self._pronouncer.warn(self.guessed)


def _validated(graph: Graph) -> Sources:
    sources = graph.sources
    if sources is None or graph.hmms is None or not len(sources.lg.root):
        raise InputError("hotwords need a graph dir from compile-hlg, with no context tree")
    lg, g = sources.lg, sources.g.validated(sources.lang_dir.parent)
    lg.fst.validated(sources.lang_dir.parent, 4 * graph.hmms.num_units, len(graph.outputs))
    if any(len(states) != g.num_states or states.max() >= lg.fst.num_states for states in (lg.root, lg.after_word)):
        raise InputError("the graph is damaged; run compile-hlg again", sources.lang_dir.parent)
    return sources


def with_hotwords(
    graph: Graph, hotwords: Sequence[Hotword] | Mapping[str, float], lexicon: str | Path | None = None
) -> Graph:
    """The graph with these phrases boosted. `lexicon` pronounces new words, which are otherwise guessed or spelled."""
    if isinstance(hotwords, Mapping):
        hotwords = [Hotword(phrase.split(), boost) for phrase, boost in hotwords.items()]
    if not hotwords:
        return graph
    sources = _validated(graph)
    assert graph.hmms is not None
    lg, g, lang = sources.lg, sources.g, Lang.load(sources.lang_dir)
    if lang.words != graph.words or lang.tokens != graph.tokens:
        raise InputError("this has been edited since the graph was made; run compile-hlg again", sources.lang_dir)
    vocabulary, unigram = _Vocabulary(lang, sources.lang_dir, lexicon), unigram_state(g)

    # Each word of each phrase is a word of the patch, and the state that it leads to, under one number.
    arcs: list[tuple[int, float, int, float]] = []  # source, LM cost, the real word, boost
    prons: list[tuple[int, list[int], float]] = []
    returns: dict[int, int] = {}
    boosts = np.zeros(len(graph.words), np.float32)
    for hotword in hotwords:
        if not (phrase := vocabulary.clean(hotword.words)) or not 0 <= hotword.boost <= MAX_BOOST:
            raise InputError(f"expected words, and a boost from 0 to {MAX_BOOST:g}", hotword.path, hotword.line)
        src, state = 0, unigram
        for text in phrase:
            word, found = vocabulary.find(text, hotword)
            cost, after, _ = score_word(g.offsets, g.arcs, state, word)
            arcs.append((src, cost if after >= 0 else cost + NEW_WORD_COST, word, hotword.boost))
            src, state = len(arcs), after if after >= 0 else unigram
            prons += [(src, *pron) for pron in found]
        returns[src] = lg.after_word[state] if lg.after_word[state] >= 0 else lg.root[unigram]
        if len(phrase) == 1 and word < len(boosts):  # it is boosted in every context that the LM has for it
            boosts[word] = max(boosts[word], hotword.boost)
    vocabulary.log_guesses()

    sources_, costs, words, own_boosts = map(np.array, zip(*arcs, strict=True))
    numbers, tokens, pron_costs = zip(*prons, strict=True)
    table = Pronunciations(
        np.array(numbers), np.cumsum([0, *map(len, tokens)]), np.concatenate(tokens), np.array(pron_costs, np.float32)
    )
    patch_lexicon, rows = sort_lexicon(replace(lang, words=SymbolTable([""] * (len(arcs) + 1)), prons=table))
    labels, final = np.arange(1, len(arcs) + 1), np.full(len(arcs) + 1, np.inf)
    final[list(returns)] = 0
    patch = build_lg(patch_lexicon, Fst.from_arcs(sources_, labels, labels, labels, costs, final))

    rows["cost"] -= np.append(0, own_boosts)[rows["word"]]
    rows["word"] = np.append(0, words)[rows["word"]]
    outputs = graph.outputs.copy()
    outputs["cost"] -= boosts[np.maximum(outputs["word"], 0)]
    states = lg.fst.num_states + np.arange(patch.fst.num_states)
    states[patch.after_word[list(returns)]] = list(returns.values())
    moved = patch.fst.arcs.copy()
    moved["dst"], moved["olabel"] = states[moved["dst"]], np.where(moved["olabel"], moved["olabel"] + len(outputs), 0)
    views = sorted_view(lg.fst), sorted_view(replace(patch.fst, arcs=moved))
    view = topology_view(PatchedView(*views, int(lg.root[unigram]), int(patch.root[0])), graph.hmms)
    all_words = SymbolTable((*graph.words, *vocabulary.new))
    return replace(graph, view=view, outputs=np.concatenate([outputs, rows]), words=all_words, hlg=None, sources=None)
