"""asr-fst nbest"""

from pathlib import Path

import click

from asr_fst.cli._options import INPUT


@click.command()
@click.argument("decoded", metavar="OUT", type=INPUT)
@click.option("-n", "count", type=click.IntRange(1, 1_000_000), default=10, help="The most for each utterance.")
@click.option("--costs", is_flag=True, help="Put each one's cost after its id.")
def command(decoded: Path, count: int, costs: bool) -> None:
    """Print the best word sequences of each lattice in OUT, as lines of `UTTERANCE-RANK word ...`."""
    from asr_fst.lattice.archive import Archive

    for name, lattice in Archive(decoded).items():
        for rank, hypothesis in enumerate(lattice.nbest(count), 1):
            click.echo(" ".join([f"{name}-{rank}", *[f"{hypothesis.cost:.3f}"] * costs, *hypothesis.words]))
