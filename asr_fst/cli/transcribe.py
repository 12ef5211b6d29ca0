"""asr-fst transcribe"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from asr_fst.cli._options import INPUT
from asr_fst.cli._search_options import hotword_options, search_options
from asr_fst.search.settings import SearchSettings

if TYPE_CHECKING:
    from asr_fst.recognize.recognizer import Recognizer

AUDIO = click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)
LIVE_PAUSE = 0.6


@click.command()
@click.argument("model")
@click.argument("audio", type=AUDIO, nargs=-1, required=True)
@click.option("--graph", type=INPUT, help="A graph dir or blob.  [default: the one in MODEL, or beside it]")
@click.option("--lm-text", type=INPUT, help="For a Hugging Face model: build a graph from this plain text.")
@click.option(
    "--format", "form", type=click.Choice(["text", "ctm", "json", "srt"]), help="[default: by --output, or text]"
)
@click.option(
    "--output", "-o", help="A file, or a folder (ending in /) for a file a recording.  [default: standard output]"
)
@click.option("--rate", default=16000, help="Sample rate of raw PCM on standard input.")
@click.option("--channels", type=click.IntRange(1, 256), default=1, help="Channels of raw PCM on standard input.")
@click.option(
    "--pause",
    type=click.FloatRange(0, 60),
    help="End an utterance after this many quiet seconds.  [default: 0.6 if live, else never]",
)
@click.option(
    "--longest", type=click.FloatRange(1, 3600), default=30.0, help="Cut longer audio where it is quietest; seconds."
)
@search_options
@hotword_options
def command(
    model: str,
    audio: tuple[Path, ...],
    graph: Path | None,
    lm_text: Path | None,
    form: str | None,
    output: str | None,
    rate: int,
    channels: int,
    pause: float | None,
    longest: float,
    settings: SearchSettings,
    add_hotwords: Callable[[Any], Any],
) -> None:
    """Transcribe audio files of any length, rate and channel count.

    MODEL is a model dir, an export folder, or a Hugging Face CTC model by name or folder. AUDIO `-` is live
    16-bit PCM on standard input, raw or with a WAV header. --lm-weight is 0.5 by default for a Hugging Face model.

    \b
      asr-fst transcribe exp/model talk.flac -o talk.srt
      asr-fst transcribe facebook/wav2vec2-base-960h talk.mp3 --lm-text notes.txt
      arecord -f S16_LE -r 16000 | asr-fst transcribe exp/export -
    """
    from asr_fst.io.audio import read_audio_file, read_pcm
    from asr_fst.recognize.formats import FILE_FORMATS, LIVE_FORMATS
    from asr_fst.recognize.outputs import STDIN, output_path, recording_names, write_transcripts

    names, out = recording_names(audio), output_path(output, audio) if output else None
    suffix = out.suffix[1:].lower() if out else ""
    kind = form or (suffix if suffix in FILE_FORMATS else "text")
    if kind == "srt" and len(names) > 1 and not (out and out.is_dir()):
        raise click.UsageError("an SRT file holds one recording; give a folder as --output")
    recognizer = _recognizer(model, graph, lm_text, replace(settings, lattices=kind in ("ctm", "json")), add_hotwords)
    wanted = recognizer.model.sample_rate

    def transcript(name: str, path: Path) -> Iterator[str]:
        if path != STDIN:
            return FILE_FORMATS[kind](name, recognizer.transcribe(read_audio_file(path, wanted), longest, pause or 0))
        blocks = read_pcm(sys.stdin.buffer, rate, channels, wanted)
        return LIVE_FORMATS[kind](name, recognizer.transcribe(blocks, longest, LIVE_PAUSE if pause is None else pause))

    write_transcripts(
        ((name, transcript(name, path)) for name, path in names.items()), out, kind.replace("text", "txt")
    )


def _recognizer(
    name: str, graph: Path | None, lm_text: Path | None, settings: SearchSettings, add_hotwords: Callable[[Any], Any]
) -> "Recognizer":
    from asr_fst.recognize.acoustic import load_acoustic_model
    from asr_fst.recognize.graphs import default_weights, find_graph, graph_from_text, open_graph
    from asr_fst.recognize.recognizer import Recognizer

    def given(option: str) -> bool:
        return click.get_current_context().get_parameter_source(option) != click.core.ParameterSource.DEFAULT

    if graph and lm_text:
        raise click.UsageError("give --graph or --lm-text, not both")
    model = load_acoustic_model(name)
    if model.folder and lm_text:
        raise click.UsageError("--lm-text is for Hugging Face models; here, run train-lm and compile-hlg, then --graph")
    graph = graph_from_text(lm_text, model.tokens) if lm_text else graph or find_graph(model)
    if not graph and (model.folder or given("hotwords")):
        advice = (
            "--graph, which compile-hlg (stage 4) makes" if model.folder else "--graph or --lm-text for the hotwords"
        )
        raise click.UsageError(f"no graph was found; give {advice}")
    weights: dict[str, Any] = {key: value for key, value in default_weights(model).items() if not given(key)}
    return Recognizer(model, add_hotwords(open_graph(graph, model)) if graph else None, replace(settings, **weights))
