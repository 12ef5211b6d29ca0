"""asr-fst compute-emissions"""

from pathlib import Path

import click

from asr_fst.cli._options import OUTPUT, precision_option, shard_option


@click.command()
@click.argument("model")
@click.argument("feats", type=OUTPUT)
@click.argument("out", metavar="OUT.npz", type=OUTPUT)
@precision_option
@shard_option
def command(model: str, feats: Path, out: Path, precision: str, shard: str | None) -> None:
    """Write the log-probabilities of MODEL for each utterance of FEATS, as `decode` reads them.

    FEATS is an output of compute-fbank, or a data dir. With a data dir, MODEL may also be an export folder, or a
    Hugging Face CTC model by name or folder. The network hears an utterance of over 30 seconds in pieces.
    """
    from asr_fst.recognize.emissions import compute_emissions

    compute_emissions(model, feats, out, shard, precision)
