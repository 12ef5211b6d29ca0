"""Opens any kind of decoding graph."""

from pathlib import Path

from asr_fst.blob.container import is_blob
from asr_fst.graph.graph import GRAPH_FILE, Graph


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


def with_model(graph: Graph, model: str | Path, path: str | Path) -> tuple[Graph, float]:
    """The graph from `path` with a model dir's transitions, if the two belong together; and the frame shift."""
    from asr_fst.hmm.units import Units, read_model_json

    units = Units.load(model)
    if graph.tokens and graph.hmms:
        units.check_tokens(graph.tokens, path)
    return graph.with_hmms(units.hmms), read_model_json(model)["frame_shift"]
