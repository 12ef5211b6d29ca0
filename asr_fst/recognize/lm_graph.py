"""Builds an open-vocabulary graph from a CTC model's tokens and an LM, with no lexicon."""

import logging
from pathlib import Path

from asr_fst.fst.symbols import SymbolTable
from asr_fst.graph.cache import cached_graph
from asr_fst.graph.graph import Graph

_PRUNED_FROM = 5_000_000  # bytes of text, or about a million words


def graph_from_lm(text: Path, tokens: SymbolTable) -> Graph:
    return cached_graph((text, tokens.symbols), lambda scratch: _build(text, tokens, scratch))


def _build(text: Path, tokens: SymbolTable, scratch: Path) -> Graph:
    from asr_fst.graph.compile import compile_graph
    from asr_fst.lang.normalize import normalize_texts
    from asr_fst.lang.prepare import LangBuilder
    from asr_fst.lang.units import count_words
    from asr_fst.lm.convert import ngram_fst
    from asr_fst.lm.g_file import write_g
    from asr_fst.lm.kneser_ney import train_lm

    logging.getLogger(__name__).info("building a graph from %s; this happens once", text)
    (lang := scratch / "lang").mkdir()
    normalize_texts([text], tokens, clean := scratch / "text")
    words = LangBuilder.from_words(count_words([clean]), tokens=tokens).write(lang, sil_prob=0).words
    model = train_lm(clean, 3, (0, 1, 1) if clean.stat().st_size > _PRUNED_FROM else (0,))
    write_g(ngram_fst(model, words, text)[0], words, scratch / "G.fst")
    return compile_graph(lang, scratch / "G.fst", open_vocabulary=True)
