"""asr-fst fit-transcripts"""

from pathlib import Path

import click

from asr_fst.cli._options import INPUT, OUTPUT


@click.command()
@click.argument("lang", type=INPUT)
@click.argument("model", type=INPUT)
@click.argument("feats", type=INPUT)
@click.argument("out", type=OUTPUT)
@click.option(
    "--hours", type=click.FloatRange(0, min_open=True), default=10.0, help="Of a larger set, check a sample this long."
)
def command(lang: Path, model: Path, feats: Path, out: Path, hours: float) -> None:
    """Find the utterances in FEATS whose transcripts fit their audio worst.

    The folder OUT gets suspects.txt, which names those that are probably wrong, the worst first; fit.json, with
    every score and the utterances that training leaves out; and emissions.npz, a small sample to decode.
    """
    from asr_fst.jobs.outputs import refuse_overwriting
    from asr_fst.train.fit import write_fit

    refuse_overwriting(out, lang, model, feats)
    fit = write_fit(lang, model, feats, out, hours)
    click.echo(f"{out}: checked {fit.checked:,} of {fit.utterances:,} transcripts; {len(fit.suspects):,} look wrong")
