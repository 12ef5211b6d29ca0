"""Opens any kind of decoding graph, and the settings that were tuned for one."""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from asr_fst.blob.container import is_blob
from asr_fst.errors import InputError
from asr_fst.graph.graph import GRAPH_FILE, Graph, tree_id
from asr_fst.io.store import check_version
from asr_fst.search.settings import SearchSettings
from asr_fst.textio import read_text

WEIGHTS_JSON = "weights.json"


def load_graph(path: str | Path) -> Graph:
    """A graph dir, a blob, or another tool's HLG.fst or HLG.pt (or the folder that holds one)."""
    path = Path(path)
    if path.is_dir() and ((path / GRAPH_FILE).exists() or not any(path.glob("HLG.*"))):
        return Graph.load(path)
    if is_blob(path):
        from asr_fst.blob.read import load_blob

        return load_blob(path)
    from asr_fst.graph.foreign import load_foreign

    return load_foreign(path)


def with_model(graph: Graph, model: str | Path, path: str | Path | None = None) -> Graph:
    """The graph from `path` with a model dir's transitions and frame shift, if the two belong together."""
    from asr_fst.hmm.units import Units, read_model_json

    units = Units.load(model)
    if graph.tokens and graph.hmms:
        units.check_tokens(graph.tokens, path or model)
    try:
        graph = graph.with_hmms(units.hmms)
    except InputError as error:
        raise InputError(str(error), path) from None
    if graph.tree not in (None, tree_id(units.tree)):
        raise InputError("the graph and the model have different context trees; run compile-hlg with --model", path)
    return replace(graph, frame_shift=read_model_json(model)["frame_shift"])


def load_settings(path: str | Path, given: Mapping[str, Any]) -> SearchSettings:
    """The settings in a weights.json, or in a folder's, with those `given` in their place. It may hold other keys."""
    file = Path(path, WEIGHTS_JSON) if Path(path).is_dir() else Path(path)
    if not file.exists():
        raise InputError(f"there is no {WEIGHTS_JSON} here; rescore (stage 7) writes one", path)
    try:
        values = json.loads(read_text(file))
    except json.JSONDecodeError as error:
        raise InputError(f"this is not JSON ({error.msg})", file, error.lineno) from None
    kinds = {name: type(value) for name, value in asdict(SearchSettings()).items() if name != "lattices"}
    if not isinstance(values, dict) or not (stored := {name: values[name] for name in kinds if name in values}):
        raise InputError("expected search settings, such as lm_weight and word_penalty", file)
    check_version(values.get("version", 1), "weights", 1, file)
    for name, value in stored.items():
        if type(value) not in (int, float) or (kinds[name] is int and value % 1):
            raise InputError(f"{name} must be a {'whole ' * (kinds[name] is int)}number, not {value!r:.40}", file)
    try:
        settings = SearchSettings(**{name: kinds[name](value) for name, value in stored.items()})
    except InputError as error:
        raise InputError(str(error), file) from None
    bounds = {  # A bound that is given wins over a stored one that contradicts it.
        "min_active": min(settings.min_active, given.get("max_active", settings.min_active)),
        "max_active": max(settings.max_active, given.get("min_active", 0)),
    }
    return replace(settings, **{**bounds, **given})
