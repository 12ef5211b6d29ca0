"""asr-fst rescore"""

from pathlib import Path
from typing import Any

import click

from asr_fst.cli._options import INPUT, OUTPUT, shard_option


def _numbers(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> list[float]:
    try:
        return [float(number) for text in texts for number in text.replace(",", " ").split()]
    except ValueError:
        raise click.BadParameter("expected numbers with commas between them, such as 0.5,1,1.5") from None


_LIST: dict[str, Any] = {"metavar": "W,...", "multiple": True, "callback": _numbers}


@click.command()
@click.argument("decoded", metavar="OUT", type=INPUT)
@click.argument("lm", metavar="BIG_LM", type=INPUT)
@click.argument("out", metavar="OUT2", type=OUTPUT)
@click.option("--lm-weight", **_LIST, help="One or more LM weights.  [default: the first pass's]")
@click.option("--word-penalty", **_LIST, help="One or more costs of a word.  [default: the first pass's]")
@click.option("--reference", type=INPUT, help="Transcripts of a dev set: use the weights with the fewest errors.")
@click.option("--unit", type=click.Choice(["word", "char"]), default="word", help="What errors are counted in.")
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
    from asr_fst.lattice.decode_dir import read_info
    from asr_fst.lattice.rescore_dir import Rescoring, rescore_set

    if weights_from and (lm_weight or word_penalty or reference):
        raise click.UsageError("--weights-from takes the place of --lm-weight, --word-penalty and --reference")
    if reference and shard:
        raise click.UsageError("weights are chosen on a whole set, so --reference does not go with --shard")
    usual = read_info(weights_from or decoded)
    weights = [(w, p) for p in word_penalty or [usual["word_penalty"]] for w in lm_weight or [usual["lm_weight"]]]
    rescoring = Rescoring(decoded, lm, nj)
    names, count = select_shard(rescoring.archive, shard), None
    if reference:
        from asr_fst.scoring.tuning import error_counter

        count = error_counter(reference, names, unit)
    chosen = rescore_set(rescoring, out, names, weights, count, lattices)
    if reference:
        click.echo("LM weight {lm_weight:g} and word penalty {word_penalty:g}: {rate:.2f}% errors".format(**chosen))
