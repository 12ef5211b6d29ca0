"""asr-fst transcribe"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from asr_fst.cli._options import INPUT, precision_option
from asr_fst.cli._search_options import hotword_options, search_options
from asr_fst.search.settings import MAX_MISFIT, PAUSE

if TYPE_CHECKING:
    from asr_fst.recognize.formats import Pieces


def _channel(ctx: click.Context, param: click.Parameter, text: str | None) -> int | str | None:
    if text is None or text == "each":
        return text
    if not text.isdecimal():
        raise click.BadParameter("expected a channel's number, from 0, or `each`")
    return int(text)


@click.command()
@click.argument("model")
@click.argument("audio", type=click.Path(readable=False, allow_dash=True, path_type=Path), nargs=-1, required=True)
@click.option("--graph", type=INPUT, help="A graph dir or blob.  [default: the one in MODEL, or beside it]")
@click.option(
    "--lm-text", type=INPUT, help="For a Hugging Face model: build a graph from this plain text or ARPA file."
)
@click.option(
    "--format", "form", type=click.Choice(["text", "ctm", "json", "srt", "vtt"]), help="[default: by --output, or text]"
)
@click.option(
    "--output", "-o", help="A file, or a folder (ending in /) for a file a recording.  [default: standard output]"
)
@click.option(
    "--channel",
    metavar="N|each",
    callback=_channel,
    help="Hear only this channel (from 0), or each by itself.  [default: their mix]",
)
@click.option("--rate", default=16000, help="Sample rate of raw PCM on standard input.")
@click.option("--channels", type=click.IntRange(1, 256), default=1, help="Channels of raw PCM on standard input.")
@click.option(
    "--pause",
    type=click.FloatRange(0, 60),
    help="End an utterance after this many quiet seconds.  [default: 0.6 if live or streaming, else never]",
)
@click.option(
    "--longest", type=click.FloatRange(1, 3600), default=30.0, help="Cut longer audio where it is quietest; seconds."
)
@click.option(
    "--partial/--no-partial",
    default=None,
    help="Show the words so far of live audio, on standard error.  [default: with a streaming model]",
)
@click.option(
    "--max-misfit",
    type=click.FloatRange(0),
    help=f"Speech that fits worse is no match; inf accepts all.  [default: {MAX_MISFIT:g} with a grammar, else inf]",
)
@precision_option
@search_options
@hotword_options
def command(
    model: str,
    audio: tuple[Path, ...],
    graph: Path | None,
    lm_text: Path | None,
    form: str | None,
    output: str | None,
    channel: int | str | None,
    rate: int,
    channels: int,
    pause: float | None,
    partial: bool | None,
    settings: dict[str, Any],
    **options: Any,
) -> None:
    """Transcribe audio files of any length, rate and channel count.

    MODEL is a model dir, an export folder, or a Hugging Face CTC model by name or folder. AUDIO `-` is live
    16-bit PCM on standard input, raw or with a WAV header. The search options default to those in
    an export folder's weights.json. With --lm-text, --lm-weight follows the model's doubt about each utterance.
    A file that cannot be read is named and left out, and the status is then 1.

    \b
      asr-fst transcribe exp/model talk.flac -o talk.srt
      asr-fst transcribe facebook/wav2vec2-base-960h talk.mp3 --lm-text notes.txt
      arecord -f S16_LE -r 16000 | asr-fst transcribe exp/export -
    """
    from asr_fst.io.audio import read_audio_file, read_pcm
    from asr_fst.recognize.live import streams
    from asr_fst.recognize.outputs import STDIN, Batch, PartialLine
    from asr_fst.recognize.recognizer import Recognizer

    batch = Batch(audio, output, form, channel, lambda fault: click.echo(f"Error: {fault}", err=True))
    if not batch.sources:
        sys.exit(1)
    recognizer = Recognizer(model, graph, lm=lm_text, confidences=batch.form in ("ctm", "json"), **settings, **options)
    wanted = recognizer.model.sample_rate

    def recognize(path: Path, channel: int | None) -> "Pieces":
        if path != STDIN:
            return recognizer.utterances(read_audio_file(path, wanted, channel), pause or 0)
        blocks = read_pcm(sys.stdin.buffer, rate, channels, wanted, channel)
        shows = streams(recognizer.model) if partial is None else partial
        return recognizer.utterances(blocks, PAUSE if pause is None else pause, PartialLine() if shows else None)

    batch.write(recognize)
    if batch.failed:
        sys.exit(1)
