"""asr-fst decode"""

from pathlib import Path
from typing import Any

import click

from asr_fst.cli._options import INPUT, OUTPUT, engine_option, shard_option
from asr_fst.cli._search_options import hotword_options, search_options
from asr_fst.search.settings import BOOST, SearchSettings


@click.command()
@click.argument("graph", type=INPUT)
@click.argument("emissions", type=INPUT)
@click.argument("out", type=OUTPUT)
@click.option("--model", type=INPUT, help="The model dir that made the emissions: gives transitions and frame shift.")
@click.option(
    "--frame-shift",
    type=click.FloatRange(1e-6, 1e6),
    help="Seconds a frame.  [default: that of the emissions, the model or the graph, or else 0.02]",
)
@click.option(
    "--weights-from", type=INPUT, help="A weights.json, or a folder with one: defaults for the search options."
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
    weights_from: Path | None,
    nj: int,
    shard: str | None,
    engine: str,
    settings: dict[str, Any],
    hotwords: Path | None,
    hotword_boost: float | None,
    hotword_lexicon: Path | None,
) -> None:
    """Find the best words for each utterance.

    GRAPH is a graph dir, a .wfst blob, or icefall's HLG.pt or HLG.fst. EMISSIONS is an .npz file with a
    frames x columns array of log-probabilities for each utterance, a folder of such files, or a Kaldi ark or
    scp file. OUT gets `text`, `ctm` and, with --lattices, `lattices.zip` and confidences in the CTM, whose
    times count from the start of each utterance; export-ctm gives them by recording.
    """
    from asr_fst.jobs.outputs import refuse_overwriting
    from asr_fst.jobs.shards import select_shard
    from asr_fst.search.decode import choose_frame_shift, decode_set
    from asr_fst.search.emissions import Emissions
    from asr_fst.search.load import load_graph, load_settings, with_model
    from asr_fst.search.search import Search

    refuse_overwriting(out, graph, emissions)
    chosen = load_settings(weights_from, settings) if weights_from else SearchSettings(**settings)
    searched, utterances = load_graph(graph), Emissions(emissions)
    if model:
        searched = with_model(searched, model, graph)
    if hotwords:
        from asr_fst.graph.hotwords import read_hotwords, with_hotwords

        boost = BOOST if hotword_boost is None else hotword_boost
        searched = with_hotwords(searched, read_hotwords(hotwords, boost), hotword_lexicon)
    searcher: Any = Search
    if engine == "k2":
        from asr_fst.compat.k2_search import K2Search

        searcher = K2Search
    shift = choose_frame_shift(frame_shift, utterances, searched, model)
    decode_set(searched, utterances, out, chosen, shift, select_shard(utterances, shard), nj, searcher)
