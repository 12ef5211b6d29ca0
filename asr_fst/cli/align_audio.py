"""asr-fst align-audio"""

from pathlib import Path
from typing import Any

import click

from asr_fst.cli._data_options import run_commands_option, skip_bad_option
from asr_fst.cli._options import INPUT, text_aligner_options
from asr_fst.errors import InputError
from asr_fst.io.audio_files import AUDIO_SUFFIXES


@click.command()
@click.argument("model")
@click.argument("audio", type=INPUT)
@click.argument("text", type=INPUT, required=False)
@click.option(
    "--output", "-o", help="A file, or a folder (ending in /) for a file a recording.  [default: standard output]"
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["ctm", "json", "textgrid", "srt", "vtt"], case_sensitive=False),
    help="[default: by --output, or ctm]",
)
@click.option("--channel", type=click.IntRange(0), help="Hear only this channel, from 0.  [default: their mix]")
@text_aligner_options
@run_commands_option
@skip_bad_option
def command(
    model: str,
    audio: Path,
    text: Path | None,
    output: str | None,
    form: str | None,
    channel: int | None,
    run_commands: bool,
    skip_bad: bool,
    **options: Any,
) -> None:
    """Find when each word of a text is spoken, in a recording of any length.

    MODEL is a model dir, an export folder, or a Hugging Face CTC model by name or folder. TEXT is prose, or SRT or
    WebVTT subtitles, whose times are ignored. It may have wrong words, and lack or add passages. Without TEXT, AUDIO
    is a corpus in any form that prepare-corpus reads.

    \b
      asr-fst align-audio facebook/wav2vec2-base-960h talk.mp4 talk.txt -o talk.srt
      asr-fst align-audio exp/model my-corpus -o textgrids/ --format textgrid
    """
    from asr_fst.longform.outputs import Destination, corpus_alignments
    from asr_fst.longform.prose import read_prose
    from asr_fst.longform.text_aligner import TextAligner

    if text:
        prose, name = read_prose(text), "_".join(audio.stem.split())
        destination = Destination(output, form, [name], [audio, text])
        destination.write([(name, TextAligner(model, **options).align(audio, prose, channel=channel))])
        return
    if audio.suffix.lower() in AUDIO_SUFFIXES and audio.is_file():
        raise InputError("name this recording's text after it", audio)
    if channel is not None:
        raise InputError("a corpus says itself which channels to hear, so it takes no --channel")
    from asr_fst.data.builder import Leniency
    from asr_fst.data.corpus import read_corpus

    sets = read_corpus(audio, Leniency(run_commands, skip_bad)).values()
    destination = Destination(output, form, [s.id for data in sets for s in data.segments], [audio])
    destination.write(corpus_alignments(TextAligner(model, **options), sets))
