"""asr-fst tune-weights"""

from pathlib import Path

import click

from asr_fst.cli._options import INPUT, OUTPUT, weight_grid_options


@click.command()
@click.argument("decoded", metavar="DECODE_DIR", type=INPUT)
@click.argument("reference", metavar="REF", type=INPUT)
@click.argument("out", metavar="weights.json", type=OUTPUT)
@weight_grid_options
def command(
    decoded: Path,
    reference: Path,
    out: Path,
    lm_weight: list[float],
    word_penalty: list[float],
    unit: str,
    lang: Path | None,
) -> None:
    """Choose the LM weight and word penalty for a graph, on its own lattices of a dev set.

    DECODE_DIR is what `decode --lattices` wrote, and REF has its transcripts. The file also gets that search's beam
    and other settings. `decode --weights-from` reads it, and so does `transcribe` in an export folder.
    """
    from asr_fst.lattice.tuning import describe_choice, weight_grid, write_tuned_weights
    from asr_fst.scoring.tuning import error_counter

    grid = weight_grid(decoded, lm_weight, word_penalty)
    chosen = write_tuned_weights(decoded, out, grid, lambda names: error_counter(reference, names, unit, lang))
    click.echo(describe_choice(chosen))
