"""asr-fst decode"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from asr_fst.cli._options import INPUT, OUTPUT, engine_option, shard_option
from asr_fst.cli._search_options import hotword_options, search_options
from asr_fst.search.settings import SearchSettings


@click.command()
@click.argument("graph", type=INPUT)
@click.argument("emissions", type=INPUT)
@click.argument("out", type=OUTPUT)
@click.option("--model", type=INPUT, help="The model dir that made the emissions: gives transitions and frame shift.")
@click.option(
    "--frame-shift", type=click.FloatRange(1e-6, 1e6), help="Seconds a frame.  [default: the model's, or 0.02]"
)
@click.option("--nj", type=click.IntRange(1, 1024), default=1, help="Threads, which share one copy of the graph.")
@shard_option
@engine_option
@search_options
@hotword_options
def command(
    graph: Path,
    emissions: Path,
    out: Path,
    model: Path | None,
    frame_shift: float | None,
    nj: int,
    shard: str | None,
    engine: str,
    settings: SearchSettings,
    add_hotwords: Callable[[Any], Any],
) -> None:
    """Find the best words for each utterance.

    GRAPH is a graph dir, a .wfst blob, or icefall's HLG.pt or HLG.fst. EMISSIONS is an .npz file with a
    frames x columns array of log-probabilities for each utterance, a folder of such files, or a Kaldi ark or
    scp file. OUT gets `text`, `ctm` and, with --lattices, `lattices.zip` and confidences in the CTM.
    """
    from asr_fst.jobs.outputs import refuse_overwriting
    from asr_fst.jobs.shards import select_shard
    from asr_fst.search.decode import decode_set
    from asr_fst.search.emissions import Emissions
    from asr_fst.search.load import load_graph, with_model
    from asr_fst.search.search import Search

    refuse_overwriting(out, graph, emissions)
    searched, utterances = load_graph(graph), Emissions(emissions)
    model_shift = searched.frame_shift or 0.02
    if model:
        searched, model_shift = with_model(searched, model, graph)
    names = select_shard(utterances, shard)
    searcher: Any = Search
    if engine == "k2":
        from asr_fst.compat.k2_search import K2Search

        searcher = K2Search
    decode_set(add_hotwords(searched), utterances, out, settings, frame_shift or model_shift, names, nj, searcher)
