"""asr-fst segment"""

from pathlib import Path
from typing import Any

import click

from asr_fst.cli._data_options import skip_bad_option
from asr_fst.cli._options import INPUT, OUTPUT, text_aligner_options


@click.command()
@click.argument("model")
@click.argument("audio", type=INPUT)
@click.argument("data_dir", type=OUTPUT)
@click.option("--text", type=INPUT, help="The recording's text, as align-audio reads it.")
@click.option("--shortest", type=click.FloatRange(0), default=1.0, help="Seconds in an utterance, at least.")
@click.option("--longest", type=click.FloatRange(1), default=15.0, help="Seconds in an utterance, at most.")
@click.option("--min-score", type=click.FloatRange(0, 1), default=0.25, help="Of each word of a given text.")
@click.option("--min-confidence", type=click.FloatRange(0, 1), default=0.8, help="Of each word that the model hears.")
@click.option("--lm-text", type=INPUT, help="For a Hugging Face model with no text: an LM, as in transcribe.")
@text_aligner_options
@skip_bad_option
def command(
    model: str,
    audio: Path,
    data_dir: Path,
    text: Path | None,
    shortest: float,
    longest: float,
    min_score: float,
    min_confidence: float,
    skip_bad: bool,
    **options: Any,
) -> None:
    """Cut long recordings at pauses into a data dir of utterances whose text is sure.

    MODEL is as for align-audio. AUDIO is a recording, or a folder of them, where talk.wav has its text in talk.txt,
    talk.srt or talk.vtt. A recording without text gets the model's confident transcripts, marked as model-labelled.
    DATA_DIR/dropped.txt lists what was left out, and why.
    """
    from asr_fst.jobs.outputs import refuse_overwriting
    from asr_fst.longform.cutting import Cutter
    from asr_fst.longform.segmenting import Labeller, find_takes, write_segments

    refuse_overwriting(data_dir, audio, *filter(None, [text]))
    takes, cutter = find_takes(audio, text), Cutter(shortest, longest, min_score)
    summary = write_segments(takes, lambda: Labeller(model, **options), cutter, min_confidence, data_dir, skip_bad)
    click.echo(summary, nl=False)
