"""asr-fst compile-hlg"""

from pathlib import Path

import click

from asr_fst.cli._options import INPUT, OUTPUT, engine_option


@click.command()
@click.argument("lang", type=INPUT)
@click.argument("paths", metavar="[LM] GRAPH", nargs=-1, required=True, type=OUTPUT)
@click.option("--topology", help="A name (ctc, hmm2, chain, lr2, lr3, lr3-skip-sil, ...) or a file.  [default: ctc]")
@click.option(
    "--model", type=INPUT, help="A model dir, whose topology, transitions, context tree and frame shift are used."
)
@click.option("--open-vocabulary", is_flag=True, help="Spell out unknown words. Needs letter or BPE units.")
@click.option(
    "--unknown-cost",
    type=click.FloatRange(0, 1000),
    help="LM cost of such a word, in nats.  [default: 4.5, or estimated for a pretrained model]",
)
@engine_option
def command(
    lang: Path,
    paths: tuple[Path, ...],
    topology: str | None,
    model: Path | None,
    open_vocabulary: bool,
    unknown_cost: float | None,
    engine: str,
) -> None:
    """Compile a lang dir and an LM into the graph dir GRAPH.

    LM is an ARPA file, a G.fst, an OpenFst text grammar or a list of phrases. Without one, any word may
    follow any other (HL).
    """
    from asr_fst.graph.compile import compile_graph
    from asr_fst.jobs.outputs import refuse_overwriting

    *lms, out = paths
    if len(lms) > 1:
        raise click.UsageError("give at most one LM")
    if model and topology:
        raise click.UsageError("a model has its own topology; give --model or --topology, not both")
    if unknown_cost is not None and not open_vocabulary:
        raise click.UsageError("--unknown-cost needs --open-vocabulary")
    if engine == "k2" and open_vocabulary:
        raise click.UsageError("--open-vocabulary needs the native engine")
    refuse_overwriting(out, *lms, *filter(None, [model]))
    lm = lms[0] if lms else None
    if engine == "k2":
        from asr_fst.compat.k2_compile import compile_with_k2

        graph = compile_with_k2(lang, lm, topology or "ctc", model)
    else:
        graph = compile_graph(
            lang, lm, topology or "ctc", model=model, open_vocabulary=open_vocabulary, unknown_cost=unknown_cost
        )
    graph.save(out)
    assert graph.hlg is not None
    click.echo(f"{out}: {graph.hlg.num_states:,} states, {graph.hlg.num_arcs:,} arcs")
