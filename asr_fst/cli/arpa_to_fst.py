"""asr-fst arpa-to-fst"""

from pathlib import Path

import click

from asr_fst.cli._options import INPUT, OUTPUT


@click.command()
@click.argument("lang", type=INPUT)
@click.argument("arpa", metavar="LM.arpa", type=INPUT)
@click.argument("out", metavar="G.fst", type=OUTPUT)
@click.option("--max-order", type=click.IntRange(1), help="Leave out longer n-grams.")
def command(lang: Path, arpa: Path, out: Path, max_order: int | None) -> None:
    """Convert an ARPA model to G, an OpenFst file with the labels of LANG/words.txt.

    Backoff arcs read #0 and write nothing, as in Kaldi.
    """
    from asr_fst.compat.lexicon import arpa_to_fst
    from asr_fst.jobs.outputs import check_file, refuse_overwriting
    from asr_fst.lm.g_file import G_FILE

    refuse_overwriting(out, arpa)
    check_file(out, G_FILE)
    fst = arpa_to_fst(lang, arpa, out, max_order)
    click.echo(f"{out}: {fst.num_states:,} states, {fst.num_arcs:,} arcs")
