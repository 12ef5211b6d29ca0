"""Finds out what a file or folder is, and says what it holds. None of it needs torch."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from asr_fst.blob.container import is_blob
from asr_fst.blob.sources import is_k2_file, is_lang_dir, read_graph_file
from asr_fst.errors import InputError
from asr_fst.graph.graph import GRAPH_FILE, SOURCES_FILE, Graph
from asr_fst.hmm.units import HMMS_FILE, MODEL_FILE
from asr_fst.lang.lang import Lang
from asr_fst.lattice.decode_dir import INFO, read_info
from asr_fst.lm.model import lm_kind
from asr_fst.recognize.device import CODE_BYTES, NETWORK_FILE, NetworkFile
from asr_fst.report.facts import Facts, fst_facts, graph_facts, hmm_facts, size_text
from asr_fst.search.emissions import Emissions
from asr_fst.search.load import WEIGHTS_JSON, load_settings
from asr_fst.search.settings import SearchSettings
from asr_fst.textio import read_bytes, read_lines, read_transcripts

_FEW_STATES = 200  # enough for a small vocabulary
_KINDS = "a blob, a graph, a lang dir, a model, an LM, emissions, a data dir or a decode dir"


def describe(path: Path, emissions: Path | None = None, settings: SearchSettings | None = None) -> Facts:
    """For a blob, the bytes that a search fetches are measured on `emissions`, with these settings."""
    if is_blob(path):
        from asr_fst.report.blob_info import blob_facts

        return blob_facts(path, emissions, settings or SearchSettings())
    if emissions:
        raise InputError("only a blob is measured on emissions", path)
    return _folder(path) if path.is_dir() else _file(path)


def _folder(path: Path) -> Facts:
    readers = {GRAPH_FILE: _graph_dir, MODEL_FILE: _model, INFO: _decode_dir, "supervisions.jsonl.gz": _data_dir}
    for marker, reader in readers.items():
        if (path / marker).is_file():
            return reader(path)
    graphs = {file.name: describe(file) for file in sorted([*path.glob("HLG.*"), *path.glob("*.wfst")])}
    if is_lang_dir(path) or (graphs and (path / "lexicon.txt").is_file()):
        return _lang(path) | graphs
    if not graphs:
        raise InputError(f"this is not {_KINDS}", path)
    return {"kind": "folder of graphs"} | graphs


def _file(path: Path) -> Facts:
    if path.suffix in (".npz", ".npy", ".ark", ".scp"):
        return _emissions(path)
    if path.name in (GRAPH_FILE, SOURCES_FILE, MODEL_FILE, HMMS_FILE, INFO, "weights.pt", "model.onnx", NETWORK_FILE):
        return _folder(path.parent)
    kind = "k2" if is_k2_file(path) else lm_kind(path)
    if kind == "jsgf":
        return {"kind": "JSGF grammar"}
    if kind == "phrases":
        if b"\0" in read_bytes(path):
            raise InputError(f"this is not {_KINDS}", path)
        return {"kind": "text, which as an LM is a list of phrases", "lines": sum(1 for _ in read_lines(path))}
    return _arpa(path) if kind == "arpa" else _graph_file(path, "k2" if kind == "k2" else "OpenFst")


def _graph_file(path: Path, tool: str) -> Facts:
    fst = read_graph_file(path)
    facts = {
        "kind": f"{tool} {'acceptor' if fst.is_acceptor else 'transducer'}",
        "size": size_text(path.stat().st_size),
    }
    highest = {"highest input label": fst.ilabel, "highest output label": fst.olabel}
    tables = {"input symbols": fst.isymbols, "output symbols": fst.osymbols}
    return (
        facts
        | fst_facts(fst)
        | {name: int(labels.max(initial=0)) for name, labels in highest.items()}
        | {name: len(table) for name, table in tables.items() if table}
    )


def _graph_dir(path: Path) -> Facts:
    graph = Graph.load(path)
    assert graph.hlg is not None
    facts = {"kind": "graph dir", "size of HLG": size_text((path / GRAPH_FILE).stat().st_size)} | graph_facts(graph)
    facts["HLG"] = fst_facts(graph.hlg)
    if sources := graph.sources:
        facts |= {"LG" if len(sources.lg.root) else "CLG": fst_facts(sources.lg.fst), "G": fst_facts(sources.g)}
    return facts


def _lang(path: Path) -> Facts:
    lang = Lang.load(path)
    return {
        "kind": "lang dir",
        "unit": lang.unit,
        "tokens": lang.num_tokens,
        "disambiguation symbols": len(lang.tokens) - lang.num_tokens,
        "words": len(np.unique(lang.prons.word)),
        "pronunciations": len(lang.prons.word),
        "optional silence": f"{lang.tokens[lang.silence]}, at probability {lang.sil_prob:g}" if lang.silence else False,
        "unknown word": lang.words[lang.unknown] if lang.unknown else False,
    }


def _model(path: Path) -> Facts:
    from asr_fst.nn.model_dir import ModelInfo

    info, files = ModelInfo.load(path), [path / "weights.pt", path / "model.onnx"]
    facts: Facts = {"kind": "model dir" if files[0].exists() else "exported model", "tokens": len(info.tokens)}
    facts |= hmm_facts(info.hmms) | {"context tree": info.tree is not None, "frame shift": info.frame_shift}
    facts |= {file.name: size_text(file.stat().st_size) for file in files if file.exists()}
    facts |= {"features": asdict(info.frontend) | {"normalise": info.normalise}, "network": asdict(info.network)}
    facts |= {"on a device": _device(path)} if (path / NETWORK_FILE).exists() else {}
    return facts | {file.name: describe(file) for file in sorted(path.glob("*.wfst"))}


def _device(path: Path) -> Facts:
    network, graph = NetworkFile.read(path / NETWORK_FILE), sum(f.stat().st_size for f in path.glob("graph.wfst"))
    states = (load_settings(path, {}) if (path / WEIGHTS_JSON).exists() else SearchSettings()).max_active
    flash = {"network": network.size, "graph": graph, "code, about": CODE_BYTES}
    ram = {"features and network": network.memory}
    ram |= {f"with a search of {count:,} active states": network.arena(count) for count in (_FEW_STATES, states)}
    return {
        "flash": {name: size_text(size) for name, size in (flash | {"in all": sum(flash.values())}).items()},
        "RAM": {name: size_text(size) for name, size in ram.items()},
        "operations": f"{network.products / 1e6:.3g} million multiply-adds for each second of audio",
    }


def _arpa(path: Path) -> Facts:
    from asr_fst.lm.arpa import read_arpa

    model = read_arpa(path)
    facts = {"kind": "ARPA language model", "size": size_text(path.stat().st_size), "order": len(model.levels)}
    counts = {f"{order}-grams": count for order, count in enumerate(model.counts, 1)}
    return facts | counts | {"mended on reading": "; ".join(model.notes) or None}


def _emissions(path: Path) -> Facts:
    shapes = [array.shape for array in Emissions(path).values()]
    if any(len(shape) != 2 for shape in shapes):
        raise InputError("not all of its arrays are frames x columns", path)
    columns = ", ".join(map(str, sorted({columns for _, columns in shapes})))
    return {
        "kind": "emissions",
        "utterances": len(shapes),
        "frames": sum(shape[0] for shape in shapes),
        "columns": columns,
    }


def _transcripts(path: Path) -> Facts:
    texts = read_transcripts(path / "text").values()
    words = [word for text in texts for word in text]
    return {"utterances": len(texts), "words": len(words), "distinct words": len(set(words))}


def _data_dir(path: Path) -> Facts:
    from asr_fst.data.datadir import DataDir

    return {"kind": "data dir", "holds": DataDir.load(path).describe()} | _transcripts(path)


def _decode_dir(path: Path) -> Facts:
    settings = read_info(path)
    incomplete = len(settings.pop("incomplete", []))
    del settings["version"]
    return {"kind": "decode dir"} | _transcripts(path) | {"reached no final state": incomplete, "settings": settings}
