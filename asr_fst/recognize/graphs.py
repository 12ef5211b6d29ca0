"""Finds or builds the graph that goes with a model, and the weights to search it with."""

import hashlib
import json
import logging
import tempfile
from importlib.metadata import version
from pathlib import Path

from asr_fst.errors import InputError
from asr_fst.fst.symbols import SymbolTable
from asr_fst.graph.graph import GRAPH_FILE, Graph
from asr_fst.hmm.units import Units
from asr_fst.jit import cache_dir
from asr_fst.recognize.acoustic import AcousticModel
from asr_fst.search.load import load_graph, with_model
from asr_fst.textio import read_text

PRETRAINED_LM_WEIGHT = 0.5
_PRUNED_FROM = 5_000_000  # bytes of text, or about a million words


def find_graph(model: AcousticModel) -> Path | None:
    """The graph in an export folder or a model dir, or the one beside a recipe's model dir."""
    if not model.folder:
        return None
    places = (model.folder / "graph.wfst", model.folder / "graph", model.folder.resolve().parent / "graph")
    return next((path for path in places if path.is_file() or (path / GRAPH_FILE).exists()), None)


def open_graph(path: Path, model: AcousticModel) -> Graph:
    """The graph, if it belongs with the model."""
    graph = load_graph(path)
    if model.folder:
        return with_model(graph, model.folder, path)[0]
    if graph.hmms and graph.hmms.topology.name != "ctc":
        raise InputError(f"the graph has topology {graph.hmms.topology.name}, and this model needs ctc", path)
    if graph.hmms and graph.tokens:
        Units(model.tokens, graph.hmms, None).check_tokens(graph.tokens, path)
    return graph


def default_weights(model: AcousticModel) -> dict[str, float]:
    """The LM weight and word penalty that came with an export folder, or those that suit a pretrained model."""
    if not model.folder:
        return {"lm_weight": PRETRAINED_LM_WEIGHT}
    if not (path := model.folder / "weights.json").exists():
        return {}
    text = read_text(path)
    try:
        return {name: float(json.loads(text)[name]) for name in ("lm_weight", "word_penalty")}
    except (ValueError, KeyError, TypeError):
        raise InputError("expected numbers for lm_weight and word_penalty", path) from None


def graph_from_text(text: Path, tokens: SymbolTable) -> Path:
    """An open-vocabulary graph dir with a trigram of the text; built once, and then found in the cache."""
    from asr_fst.jobs.receipts import file_digest

    key = hashlib.sha256("\n".join((version("asr-fst"), file_digest(text), *tokens)).encode()).hexdigest()[:32]
    folder = cache_dir() / "graphs" / key
    if not (folder / GRAPH_FILE).exists():
        logging.getLogger(__name__).info("building a graph from %s; it is kept in %s", text, folder)
        _build(text, tokens, folder)
    return folder


def _build(text: Path, tokens: SymbolTable, folder: Path) -> None:
    from asr_fst.graph.compile import compile_graph
    from asr_fst.lang.normalize import normalize_texts
    from asr_fst.lang.prepare import LangBuilder
    from asr_fst.lang.units import count_words
    from asr_fst.lm.convert import ngram_fst
    from asr_fst.lm.g_file import write_g
    from asr_fst.lm.kneser_ney import train_lm

    with tempfile.TemporaryDirectory(prefix="asr-fst-") as name:
        scratch = Path(name)
        (lang := scratch / "lang").mkdir()
        normalize_texts([text], tokens, clean := scratch / "text")
        words = LangBuilder.from_words(count_words([clean]), tokens=tokens).write(lang, sil_prob=0).words
        model = train_lm(clean, 3, (0, 1, 1) if clean.stat().st_size > _PRUNED_FROM else (0,))
        write_g(ngram_fst(model, words, text)[0], words, scratch / "G.fst")
        compile_graph(lang, scratch / "G.fst", open_vocabulary=True).save(folder)
