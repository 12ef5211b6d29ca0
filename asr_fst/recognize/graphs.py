"""Finds the graph that goes with a model, and the settings to search it with."""

from pathlib import Path

from asr_fst.errors import InputError
from asr_fst.graph.graph import GRAPH_FILE, Graph
from asr_fst.hmm.units import Units
from asr_fst.recognize.acoustic import AcousticModel
from asr_fst.recognize.options import StrPath
from asr_fst.search.load import WEIGHTS_JSON, load_graph, with_model
from asr_fst.search.settings import SearchSettings

PRETRAINED = SearchSettings(lm_weight=0.5)


def find_graph(folder: Path) -> Graph:
    """The first graph in an export folder or model dir, or beside it, that belongs to its model."""
    refusals = []
    for path in (folder / "graph.wfst", folder / "graph", folder.resolve().parent / "graph"):
        if path.is_file() or (path / GRAPH_FILE).exists():
            graph = load_graph(path)
            try:
                return with_model(graph, folder, path)
            except InputError as refusal:
                refusals.append(refusal)
    missing = InputError("no graph was found for this model; give --graph, which compile-hlg (stage 4) makes", folder)
    raise refusals[0] if refusals else missing


def open_graph(given: Graph | StrPath, model: AcousticModel) -> Graph:
    """The graph, if it belongs with the model."""
    graph, path = (given, None) if isinstance(given, Graph) else (load_graph(Path(given)), Path(given))
    if model.folder:
        return with_model(graph, model.folder, path)
    if graph.hmms and graph.hmms.topology.name != "ctc":
        raise InputError(f"the graph has topology {graph.hmms.topology.name}, and this model needs ctc", path)
    if graph.hmms and graph.tokens:
        Units(model.tokens, graph.hmms, None).check_tokens(graph.tokens, path or "the graph")
    return graph


def tuned_folder(graph: Graph | StrPath | None, model: Path | None) -> Path | None:
    """The export folder whose settings were tuned for this graph or model, if there is one."""
    export = Path(graph).parent if graph and not isinstance(graph, Graph) and Path(graph).name == "graph.wfst" else None
    return next((folder for folder in (export, model) if folder and (folder / WEIGHTS_JSON).exists()), None)
