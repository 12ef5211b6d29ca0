"""asr-fst export-blob"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from asr_fst.cli._options import INPUT, OUTPUT

if TYPE_CHECKING:
    from asr_fst.graph.graph import Graph


@click.command()
@click.argument("graph", type=INPUT)
@click.argument("out", metavar="FILE.wfst", type=OUTPUT)
@click.option(
    "--layout",
    type=click.Choice(["plain", "static", "factored"]),
    help="What is stored: HLG; LG and the topology; or L, G and the topology.  "
    "[default: static, but plain for another tool's graph and factored for a lang dir]",
)
@click.option("--model", type=INPUT, help="A model dir, whose learned transitions and frame shift go in.")
@click.option(
    "--frame-shift", type=click.FloatRange(1e-6, 1000), help="Seconds a frame.  [default: the model's, or the graph's]"
)
@click.option("--emissions", type=INPUT, help="Emissions of another tool's model, whose frame shift goes in.")
@click.option(
    "--cost-bits",
    type=click.IntRange(3, 32),
    help="Bits of a cost; 32 loses nothing.  [default: 12, but 10 in a large static and 7 in a large factored blob]",
)
@click.option("--lexicon", is_flag=True, help="Also copy the lexicon beside OUT, for align-audio.")
@click.option("--runtime", is_flag=True, help="Write the C runtime, asr_fst.c and asr_fst.h, beside the blob.")
@click.option("--lm", type=INPUT, help="With a lang dir: the LM, in any form that compile-hlg reads.")
@click.option("--topology", help="With a lang dir and no model: a name or a file.  [default: ctc]")
@click.option("--open-vocabulary", is_flag=True, help="With a lang dir: spell out unknown words.")
@click.option("--unknown-cost", type=click.FloatRange(0, 1000), help="LM cost of such a word, as in compile-hlg.")
def command(
    graph: Path,
    out: Path,
    layout: str | None,
    model: Path | None,
    frame_shift: float | None,
    emissions: Path | None,
    cost_bits: int | None,
    runtime: bool,
    lexicon: bool,
    lm: Path | None,
    topology: str | None,
    open_vocabulary: bool,
    unknown_cost: float | None,
) -> None:
    """Pack a graph into one small file, which `decode` and the C runtime search in place.

    GRAPH is a graph dir, or an OpenFst or k2 graph. It may also be a lang dir, with --lm: the factored blob is
    then made without LG or HLG, so the LM may be too large for those.
    """
    from asr_fst.blob.container import BLOB
    from asr_fst.blob.sources import is_lang_dir
    from asr_fst.blob.write import write_blob, write_factored, write_runtime
    from asr_fst.graph.speller import UNKNOWN_COST
    from asr_fst.jobs.outputs import check_file, refuse_overwriting
    from asr_fst.lang.lang import LEXICON_DIR, copy_lexicon
    from asr_fst.search.emissions import Emissions

    refuse_overwriting(out, graph, *filter(None, [lm]))
    check_file(out, BLOB)
    if lexicon and not ((lang := graph if is_lang_dir(graph) else graph / "lang") / "lexicon.txt").exists():
        raise click.UsageError("--lexicon needs a graph dir or a lang dir")
    frame_shift = frame_shift or (Emissions(emissions).frame_shift if emissions else None)
    if unknown_cost is not None and not open_vocabulary:
        raise click.UsageError("--unknown-cost needs --open-vocabulary")
    if is_lang_dir(graph) or (lm and (graph / "lexicon.txt").exists()):
        if layout not in (None, "factored"):
            raise click.UsageError(f"a lang dir gives only the factored layout; for {layout}, run compile-hlg first")
        if model and topology:
            raise click.UsageError("a model has its own topology; give --model or --topology, not both")
        cost = UNKNOWN_COST if open_vocabulary and unknown_cost is None else unknown_cost
        topology = topology or "ctc"
        write_factored(
            graph, lm, out, topology, model=model, unknown_cost=cost, cost_bits=cost_bits, frame_shift=frame_shift
        )
    elif lm or topology or open_vocabulary:
        raise click.UsageError(f"--lm, --topology and --open-vocabulary go with a lang dir, and {graph} is not one")
    else:
        loaded = _load(graph, model)
        write_blob(replace(loaded, frame_shift=frame_shift or loaded.frame_shift), out, layout, cost_bits)
    if lexicon:
        copy_lexicon(lang, out.parent / LEXICON_DIR)
    if runtime:
        write_runtime(out.parent)
    click.echo(f"{out}: {out.stat().st_size:,} bytes")


def _load(path: Path, model: Path | None) -> "Graph":
    from asr_fst.blob.container import is_blob
    from asr_fst.blob.sources import numbered_graph
    from asr_fst.search.load import load_graph, with_model

    alone = path.is_file() and not is_blob(path) and not path.with_name("words.txt").exists()
    graph = numbered_graph(path) if alone else load_graph(path)
    return with_model(graph, model, path) if model else graph
