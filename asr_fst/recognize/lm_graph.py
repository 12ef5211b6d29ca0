"""Builds an open-vocabulary graph from a CTC model's tokens and an LM, with no lexicon."""

import logging
import math
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.symbols import SymbolTable
from asr_fst.graph.cache import cached_graph
from asr_fst.graph.graph import Graph
from asr_fst.graph.speller import UNKNOWN_COST, estimate_unknown_cost
from asr_fst.lang.lexicon import write_lexicon
from asr_fst.lang.normalize import cleaner_for_model, load_cleaner, normalize_texts
from asr_fst.lang.reserved import is_ordinary, some
from asr_fst.lang.rules import Rules
from asr_fst.lang.spelling import token_text
from asr_fst.lang.vocabulary import count_words
from asr_fst.lm.scorer import unigram_state
from asr_fst.recognize.doubt import lm_weight_for
from asr_fst.recognize.spellings import Spellings
from asr_fst.search.settings import SearchSettings

if TYPE_CHECKING:
    from asr_fst.graph.hotwords import Hotword
    from asr_fst.lm.ngrams import NgramModel

_PRUNED_FROM = 5_000_000  # bytes of text, or about a million words
# The less the LM weighs, the more spellings of a word fall within a beam.
_WITH_LM = SearchSettings(lm_weight=0.5, beam=12, max_active=3000, lattice_beam=5)
_WITHOUT_LM = SearchSettings(lm_weight=0, beam=10, lattice_beam=4)
_OWN_SOURCE = Path(__file__), Path(__file__).with_name("spellings.py")  # A change to these outdates cached graphs.


class LmGraph:
    """`lm` is an ARPA file, or a plain text of which a trigram is made. The graph is built once, and then cached.

    With no LM the graph only spells.
    """

    def __init__(self, tokens: SymbolTable, lm: Path | None) -> None:
        self._tokens, self._lm, self._spellings = tokens, lm, Spellings(tokens)
        self._graph = cached_graph((tokens.symbols, lm, *_OWN_SOURCE), self._build)

    @property
    def settings(self) -> SearchSettings:
        """Those that suit the LM. Unless the user names a weight, `weight` gives that for each utterance."""
        return _WITH_LM if self._lm else _WITHOUT_LM

    def weight(self, scores: np.ndarray) -> float:
        return lm_weight_for(scores, self._graph.unknown_cost or 0) if self._lm else 0.0

    def graph(self, hotwords: "Sequence[Hotword]" = ()) -> Graph:
        """The graph to search. It writes every word in the tokens' letters, whatever case the LM has."""
        graph = self._with_hotwords(hotwords) if hotwords else self._graph
        return replace(graph, words=SymbolTable(self._spellings.written(word) or word for word in graph.words))

    def _with_hotwords(self, hotwords: "Sequence[Hotword]") -> Graph:
        from asr_fst.graph.hotwords import with_hotwords

        assert self._graph.sources
        cleaner, clean = load_cleaner(self._graph.sources.lang_dir), []
        assert cleaner
        for hotword in hotwords:
            phrase, words = " ".join(hotword.words), cleaner.sentence(hotword.words)
            if not words or not all(map(self._spellings.entries, words)):
                raise InputError(f"the model's labels cannot write the hotword {phrase!r}", hotword.path, hotword.line)
            clean.append(hotword._replace(words=words))
        with tempfile.TemporaryDirectory(prefix="asr-fst-") as scratch:
            entries = (entry for hotword in clean for word in hotword.words for entry in self._spellings.entries(word))
            write_lexicon(entries, lexicon := Path(scratch, "lexicon.txt"))
            return with_hotwords(self._graph, clean, lexicon)

    def _build(self, scratch: Path) -> Graph:
        from asr_fst.graph.compile import compile_graph
        from asr_fst.lm.convert import ngram_fst
        from asr_fst.lm.g_file import write_g
        from asr_fst.lm.model import log_notes

        lang, g = scratch / "lang", scratch / "G.fst"
        if not self._lm:
            letters = [word for word in map(token_text, self._tokens) if self._spellings.entries(word)]
            self._write_lang(lang, letters, cleaner_for_model(self._tokens).rules)
            return compile_graph(lang, open_vocabulary=True)
        model, unknown_cost, rules = self._ngrams(self._lm, scratch)
        words = self._write_lang(lang, model.words, rules)
        fst, notes = ngram_fst(model, words, self._lm)
        log_notes(self._lm, notes)
        write_g(fst, words, g)
        unknown_cost = estimate_unknown_cost(fst, unigram_state(fst)) if unknown_cost is None else unknown_cost
        return compile_graph(lang, g, open_vocabulary=True, unknown_cost=unknown_cost)

    def _ngrams(self, lm: Path, scratch: Path) -> "tuple[NgramModel, float | None, Rules]":
        """The model, the cost of a word that it lacks if its text tells, and the rules that clean hotwords."""
        from asr_fst.lang.style import choose_rules
        from asr_fst.lm.arpa import read_arpa
        from asr_fst.lm.kneser_ney import train_lm
        from asr_fst.lm.model import lm_kind

        kind = lm_kind(lm)
        logging.getLogger(__name__).info("building a graph from %s; this happens once", lm)
        if kind == "arpa":
            model = read_arpa(lm)
            sample = dict.fromkeys(model.words[:: len(model.words) // 1000 + 1], 1)
            return (
                model,
                None,
                choose_rules([sample], tokens=self._tokens, pretrained=True),
            )
        rules = normalize_texts([lm], self._tokens, text := scratch / "text")
        try:
            counts = count_words([text])
        except InputError:
            raise InputError("this text has no word that the model's labels can write", lm) from None
        once = sum(count == 1 for count in counts.values())  # Good and Turing: new words are as common as these
        unknown_cost = min(math.log(counts.total() / once), UNKNOWN_COST) if once else UNKNOWN_COST
        return train_lm(text, 3, (0, 1, 1) if text.stat().st_size > _PRUNED_FROM else (0,)), unknown_cost, rules

    def _write_lang(self, folder: Path, words: Iterable[str], rules: Rules) -> SymbolTable:
        from asr_fst.lang.prepare import LangBuilder

        spelled = {word: self._spellings.entries(word) for word in sorted(filter(is_ordinary, words))}
        if 2 * len(lost := [word for word, entries in spelled.items() if not entries]) >= len(spelled):
            raise InputError(f"the model's labels cannot write most of its words: {some(lost)}", self._lm)
        folder.mkdir()
        rules.save(folder)
        entries = list(dict.fromkeys(entry for entries in spelled.values() for entry in entries))
        return LangBuilder(entries, self._tokens, fixed=True).write(folder, sil_prob=0).words
