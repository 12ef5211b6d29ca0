"""asr-fst rescore"""

from collections.abc import Sequence
from pathlib import Path

import click

from asr_fst.cli._options import INPUT, OUTPUT, parse_numbers, shard_option, weight_grid_options

_SHARE, _SHARES = 0.85, (0.0, 0.4, 0.7, 0.85, 1.0)


@click.command()
@click.argument("decoded", metavar="OUT", type=INPUT)
@click.argument("lm", metavar="BIG_LM", type=INPUT)
@click.argument("out", metavar="OUT2", type=OUTPUT)
@weight_grid_options
@click.option("--neural-lm", metavar="NAME|DIR", help="A Hugging Face causal LM to mix with BIG_LM.")
@click.option(
    "--neural-weight",
    metavar="W,...",
    multiple=True,
    callback=parse_numbers,
    help=f"Its share of the LM cost, from 0 to 1.  [default: {_SHARE}, or the best with --reference]",
)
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
    neural_lm: str | None,
    neural_weight: list[float],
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
    for the first, and each pair's transcripts go to `text_LMWEIGHT_PENALTY`. If no weights clearly lower the errors
    against --reference, the first pass is kept, and so it is wherever --weights-from names that OUT2.
    """
    from asr_fst.jobs.shards import select_shard
    from asr_fst.lattice.rescore_dir import Rescoring, chosen_for, rescore_set
    from asr_fst.lattice.tuning import describe_choice, weight_grid

    if weights_from and (lm_weight or word_penalty or neural_weight or reference):
        raise click.UsageError("--weights-from takes the place of --reference and of the other weights")
    if reference and shard:
        raise click.UsageError("weights are chosen on a whole set, so --reference does not go with --shard")
    if neural_weight and not (neural_lm and all(0 <= share <= 1 for share in neural_weight)):
        raise click.UsageError("--neural-weight is from 0 to 1, and needs --neural-lm")
    if len(neural_weight) > 1 and not reference:
        raise click.UsageError("several neural weights need --reference, to choose among them")
    weights, first_pass = weight_grid(weights_from or decoded, lm_weight, word_penalty), False
    shares: Sequence[float | None] = neural_weight or ([None] if not neural_lm else _SHARES if reference else [_SHARE])
    if weights_from:
        _, share, first_pass = chosen_for(weights_from, neural_lm)
        shares = [share]
    rescoring = Rescoring(decoded, lm, nj, neural_lm)
    names, count = select_shard(rescoring.archive, shard), None
    if reference:
        from asr_fst.scoring.tuning import error_counter

        count = error_counter(reference, names, unit, lang)
    chosen = rescore_set(rescoring, out, names, weights, shares, count, lattices, first_pass)
    if reference:
        click.echo(describe_choice(chosen))
