"""asr-fst compute-emissions"""

from pathlib import Path

import click

from asr_fst.cli._options import OUTPUT, precision_option, shard_option


@click.command()
@click.argument("model")
@click.argument("feats", type=OUTPUT)
@click.argument("out", metavar="OUT.npz", type=OUTPUT)
@click.option(
    "--batch-seconds",
    type=click.FloatRange(0, 100_000),
    help="Features that run at once.  [default: 600 on a GPU; else 0]",
)
@precision_option
@shard_option
def command(model: str, feats: Path, out: Path, batch_seconds: float | None, precision: str, shard: str | None) -> None:
    """Write the log-probabilities of MODEL for each utterance of FEATS, as `decode` reads them.

    FEATS is an output of compute-fbank, or a data dir. With a data dir, MODEL may also be an export folder, or a
    Hugging Face CTC model by name or folder. The network hears an utterance of over 30 seconds in pieces.
    """
    from asr_fst.recognize.emissions import compute_emissions

    compute_emissions(model, feats, out, shard, precision, batch_seconds)
