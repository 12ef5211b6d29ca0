"""asr-fst rescore"""

from pathlib import Path

import click

from asr_fst.cli._options import INPUT, OUTPUT, shard_option, weight_grid_options


@click.command()
@click.argument("decoded", metavar="OUT", type=INPUT)
@click.argument("lm", metavar="BIG_LM", type=INPUT)
@click.argument("out", metavar="OUT2", type=OUTPUT)
@weight_grid_options
@click.option("--reference", type=INPUT, help="Transcripts of a dev set: use the weights with the fewest errors.")
@click.option("--weights-from", type=INPUT, help="Use the weights chosen for this folder, such as the dev set's OUT2.")
@click.option("--lattices", is_flag=True, help="Keep the rescored lattices too.")
@click.option("--nj", type=click.IntRange(1, 1024), default=1, help="Threads.")
@shard_option
def command(
    decoded: Path,
    lm: Path,
    out: Path,
    lm_weight: list[float],
    word_penalty: list[float],
    reference: Path | None,
    unit: str,
    lang: Path | None,
    weights_from: Path | None,
    lattices: bool,
    nj: int,
    shard: str | None,
) -> None:
    """Replace the LM costs of the lattices in OUT with those of BIG_LM.

    OUT is what `decode --lattices` wrote. BIG_LM is an ARPA file, or a G.fst, grammar or phrase list over the
    graph's words. OUT2 gets `text`, `ctm` and `weights.json`. Given several weights and no --reference, those are
    for the first, and each pair's transcripts go to `text_LMWEIGHT_PENALTY`.
    """
    from asr_fst.jobs.shards import select_shard
    from asr_fst.lattice.rescore_dir import Rescoring, rescore_set
    from asr_fst.lattice.tuning import CHOICE, weight_grid

    if weights_from and (lm_weight or word_penalty or reference):
        raise click.UsageError("--weights-from takes the place of --lm-weight, --word-penalty and --reference")
    if reference and shard:
        raise click.UsageError("weights are chosen on a whole set, so --reference does not go with --shard")
    weights = weight_grid(weights_from or decoded, lm_weight, word_penalty)
    rescoring = Rescoring(decoded, lm, nj)
    names, count = select_shard(rescoring.archive, shard), None
    if reference:
        from asr_fst.scoring.tuning import error_counter

        count = error_counter(reference, names, unit, lang)
    chosen = rescore_set(rescoring, out, names, weights, count, lattices)
    if reference:
        click.echo(CHOICE.format(**chosen))
