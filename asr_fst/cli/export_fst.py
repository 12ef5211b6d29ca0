"""asr-fst export-fst"""

from pathlib import Path

import click

from asr_fst.cli._options import INPUT, OUTPUT


@click.command()
@click.argument("graph", type=INPUT)
@click.argument("out", metavar="DIR", type=OUTPUT)
@click.option("--only", type=click.Choice(["fst", "pt"]), help="Write only HLG.fst, or only HLG.pt.")
@click.option("--model", type=INPUT, help="A model dir, whose learned transition costs go into the graph.")
@click.option("--lm-weight", default=1.0, help="Weight of the LM's costs; other decoders cannot change it later.")
@click.option("--word-penalty", default=0.0, help="Cost of each word.")
@click.option("--transition-weight", default=1.0, help="Weight of the HMM's transition costs.")
def command(graph: Path, out: Path, only: str | None, model: Path | None, **weights: float) -> None:
    """Write the graph dir GRAPH for other tools' decoders.

    DIR gets HLG.fst for Kaldi and sherpa-onnx (input label = column + 1), HLG.pt for k2 and icefall (label =
    column), words.txt and tokens.txt. At an acoustic scale of 1 they find the words that `decode` finds.
    """
    from asr_fst.graph.export import export_graph
    from asr_fst.jobs.outputs import refuse_overwriting
    from asr_fst.search.load import load_graph, with_model
    from asr_fst.search.settings import SearchSettings

    SearchSettings(**weights)  # type: ignore[arg-type]  # refuses weights that `decode` would
    refuse_overwriting(out, graph)
    loaded = load_graph(graph)
    formats = [only] if only else ["fst", "pt"]
    export_graph(with_model(loaded, model, graph) if model else loaded, out, formats, **weights)
    click.echo(f"{out}: {', '.join(f'HLG.{name}' for name in formats)}, over {loaded.num_columns:,} columns")
