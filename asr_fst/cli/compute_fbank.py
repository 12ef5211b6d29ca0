"""Stage 1: features."""

from pathlib import Path

import click

from asr_fst.cli._options import INPUT, OUTPUT, shard_option


def _speeds(text: str) -> list[float]:
    return [float(speed) for speed in text.replace(",", " ").split()]


@click.command()
@click.argument("data", type=INPUT)
@click.argument("out", type=OUTPUT)
@click.option("--speeds", type=_speeds, default="1", metavar="LIST", help="Speed perturbation, such as 0.9,1,1.1.")
@click.option("--encoder", metavar="NAME|DIR", help="Store the output of this Hugging Face encoder's frozen layers.")
@click.option("--init", metavar="MODEL", help="Store what `train --init MODEL` needs.")
@click.option(
    "--train-layers",
    type=click.IntRange(0),
    help="The encoder's top layers that are left to train.  [default: 0, or 4 with --init]",
)
@shard_option
def command(
    data: Path,
    out: Path,
    speeds: list[float],
    encoder: str | None,
    init: str | None,
    train_layers: int | None,
    shard: str | None,
) -> None:
    """Compute the features of the data dir DATA, into the folder OUT: by default, 80 log mel energies every 10 ms.

    Audio of any rate is resampled to 16 kHz, and channels are averaged. Speed 1 is always written; only training
    uses the others. Commands that take features also take a folder of shards' outputs.
    """
    from asr_fst.features.extraction import compute_fbank
    from asr_fst.train.start import choose_frontend

    compute_fbank(data, out, speeds, shard, choose_frontend(encoder, init, train_layers))
