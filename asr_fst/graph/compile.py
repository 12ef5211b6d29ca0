"""Compiles a lang dir and an LM into a decoding graph."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import Fst
from asr_fst.graph.context import apply_context
from asr_fst.graph.expand import expand_topology
from asr_fst.graph.graph import Graph, Lg, Sources, tree_id
from asr_fst.graph.lg import build_lg, sort_lexicon
from asr_fst.graph.speller import UNKNOWN_COST, attach_speller, build_speller, estimate_unknown_cost, with_unknown_cost
from asr_fst.hmm.context_tree import ContextTree
from asr_fst.hmm.hmms import Hmms
from asr_fst.hmm.labels import output_rows
from asr_fst.hmm.topology import Topology, get_topology
from asr_fst.hmm.units import Units, read_model_json
from asr_fst.lang.lang import Lang
from asr_fst.lang.normalize import ALPHABET_FILE
from asr_fst.lm.model import is_grammar, load_lm
from asr_fst.lm.scorer import unigram_state

logger = logging.getLogger(__name__)


def word_loop(lang: Lang) -> Fst:
    """The G of no LM: any words, at no cost."""
    words = np.unique(lang.prons.word)
    zeros = np.zeros(len(words), np.int32)
    return Fst.from_arcs(zeros, zeros, words, words, zeros, [0.0])


def load_g(lang: Lang, lm: str | Path | None) -> Fst:
    """The LM over the lang dir's words. Says which of its words the lexicon cannot pronounce."""
    if lm is None:
        return word_loop(lang)
    g = load_lm(lm, lang.words, lang.clean).fst
    used, pronounced = np.zeros((2, len(lang.words)), bool)
    used[g.ilabel], pronounced[lang.prons.word] = True, True
    used[[0, lang.unknown]] = False
    for words, fault in (
        (used & ~pronounced, "have no pronunciation"),
        (pronounced & ~used & (np.arange(len(used)) != lang.unknown), f"of the lexicon are not in {lm}"),
    ):
        if words.any():
            examples = ", ".join(lang.words[word] for word in np.flatnonzero(words)[:5])
            logger.warning("%d words %s, and cannot be recognised: %s", words.sum(), fault, examples)
    if not (used & pronounced).any():
        raise InputError("none of its words has a pronunciation in the lexicon", lm)
    return g


def choose_units(
    lang: Lang, lang_dir: str | Path, topology: str | Path | Topology, model: str | Path | None
) -> tuple[Hmms, ContextTree | None]:
    """The HMMs and the context tree of a model dir, or else plain HMMs of the topology."""
    if units := Units.load(model) if model else None:
        units.check_tokens(lang.tokens, lang_dir)
    hmms = units.hmms if units else Hmms.for_tokens(get_topology(topology), lang.num_tokens)
    if not hmms.topology.blank and not lang.silence:
        raise InputError(f"topology {hmms.topology.name} has no blank, so the lang dir needs a silence token", lang_dir)
    return hmms, units.tree if units else None


def model_facts(model: str | Path | None, tree: ContextTree | None) -> dict[str, Any]:
    """The fields in which a graph records the model that it was built for."""
    return {"frame_shift": read_model_json(model)["frame_shift"] if model else None, "tree": tree_id(tree)}


def open_g(lang: Lang, g: Fst, unknown_cost: float) -> tuple[Fst, int]:
    """G for an open vocabulary, and the state that a spelled word leads to."""
    if lang.unit == "phone":
        raise InputError("an open vocabulary needs letter or BPE units, since phones do not spell a word")
    if not lang.unknown:
        raise InputError("an open vocabulary needs an unknown word, such as <unk>, in words.txt")
    return with_unknown_cost(g, unigram_state(g), lang.unknown, unknown_cost)


def compile_lg(lang: Lang, g: Fst, unknown_cost: float | None = None) -> tuple[Lg, np.ndarray, Fst]:
    """LG, its table of output labels, and G as it went in. With `unknown_cost`, the vocabulary is open."""
    lexicon, outputs = sort_lexicon(lang)
    if unknown_cost is None:
        return build_lg(lexicon, g), outputs, g
    g, after = open_g(lang, g, unknown_cost)
    lg = build_lg(lexicon, g, lang.unknown)
    fst = attach_speller(lg.fst, build_speller(lang, lexicon, len(outputs)), lg.after_word[after])
    return Lg(fst, lg.after_word, lg.root), np.concatenate([outputs, output_rows(-np.arange(lang.num_tokens))]), g


def compile_graph(
    lang_dir: str | Path,
    lm: str | Path | None = None,
    topology: str | Path | Topology = "ctc",
    *,
    model: str | Path | None = None,
    open_vocabulary: bool = False,
    unknown_cost: float | None = None,
) -> Graph:
    """HLG, or HL if there is no LM. `lm` is anything that `load_lm` reads.

    A model dir takes the place of `topology`, and adds its transitions, its context tree and its frame shift.
    """
    lang = Lang.load(lang_dir)
    hmms, tree = choose_units(lang, lang_dir, topology, model)
    g = load_g(lang, lm)
    if unknown_cost is None and lm and open_vocabulary and Path(lang_dir, ALPHABET_FILE).exists():
        unknown_cost = estimate_unknown_cost(g, unigram_state(g))  # A pretrained model knows more words than its LM.
    cost = (UNKNOWN_COST if unknown_cost is None else unknown_cost) if open_vocabulary else None
    lg, outputs, g = compile_lg(lang, g, cost)
    if not np.isfinite(lg.fst.final).any():
        raise InputError("no sentence of it can be pronounced with this lexicon", lm)
    if tree:
        lg = Lg.unmapped(apply_context(lg.fst, tree))
    others = {"tokens": lang.tokens, "unknown_cost": cost, "sources": Sources(lg, g, Path(lang_dir))}
    others |= model_facts(model, tree) | {"grammar": not open_vocabulary and is_grammar(lm, g)}
    return Graph.from_hlg(expand_topology(lg.fst, hmms), hmms, outputs, lang.words, **others)
