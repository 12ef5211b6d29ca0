"""Stage 1: filterbanks."""

from pathlib import Path

import click

from asr_fst.cli._options import INPUT, OUTPUT, shard_option


def _speeds(text: str) -> list[float]:
    return [float(speed) for speed in text.replace(",", " ").split()]


@click.command()
@click.argument("data", type=INPUT)
@click.argument("out", type=OUTPUT)
@click.option("--speeds", type=_speeds, default="1", metavar="LIST", help="Speed perturbation, such as 0.9,1,1.1.")
@shard_option
def command(data: Path, out: Path, speeds: list[float], shard: str | None) -> None:
    """Compute 80 log mel energies every 10 ms for the data dir DATA, into the folder OUT.

    Audio of any rate is resampled to 16 kHz, and channels are averaged. Speed 1 is always written; only training
    uses the others. Commands that take features also take a folder of shards' outputs.
    """
    from asr_fst.features.extraction import compute_fbank

    compute_fbank(data, out, speeds, shard)
