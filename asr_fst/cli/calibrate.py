"""asr-fst calibrate"""

from pathlib import Path

import click

from asr_fst.cli._options import INPUT, OUTPUT


@click.command()
@click.argument("graph", type=INPUT)
@click.argument("emissions", type=INPUT)
@click.argument("reference", metavar="REF", type=INPUT)
@click.argument("out", metavar="confidence.json", type=OUTPUT)
@click.option("--model", type=INPUT, help="The model dir or export folder, unless the model is another tool's.")
@click.option("--weights-from", type=INPUT, help="A weights.json with the search's settings.")
@click.option("--lang", type=INPUT, help="A lang dir, whose rules clean REF.  [default: that of REF's recipe]")
def command(
    graph: Path,
    emissions: Path,
    reference: Path,
    out: Path,
    model: Path | None,
    weights_from: Path | None,
    lang: Path | None,
) -> None:
    """Fit word confidences to a dev set, so that nine in ten of the words with 0.9 are right.

    EMISSIONS are the dev set's, and REF has its transcripts. `transcribe` reads the file in an export folder.
    """
    from asr_fst.scoring.calibration import calibrate

    click.echo(calibrate(graph, emissions, reference, out, model, weights_from, lang))
