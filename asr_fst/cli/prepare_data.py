from pathlib import Path

import click

from asr_fst.cli._data_options import echo_skipped, run_commands_option, skip_bad_option
from asr_fst.cli._options import INPUT, OUTPUT


@click.command()
@click.argument("source", type=INPUT)
@click.argument("out", type=OUTPUT)
@run_commands_option
@skip_bad_option
def command(source: Path, out: Path, run_commands: bool, skip_bad: bool) -> None:
    """Make the data dir OUT from one set of utterances.

    \b
    SOURCE is any of:
      a Kaldi data dir    wav.scp, text, and optionally segments, utt2spk and reco2file_and_channel
      lhotse manifests    cuts, or supervisions with their recordings beside them
      a CSV or TSV file   columns audio and text, and optionally speaker, id, start, end, duration and channel
      JSON lines          the same as keys, or NeMo's audio_filepath, text, offset and duration
      LJSpeech's table    lines of name|text, with the audio in wavs/
      STM files           one, or a folder of them, with the audio nearby
      a folder of audio   a .txt or .lab file beside each file; a subfolder is a speaker
    """
    from asr_fst.data.builder import Leniency
    from asr_fst.data.sources import read_source

    data = read_source(source, Leniency(run_commands, skip_bad))
    data.save(out)
    click.echo(f"{out}: {data.describe()}")
    echo_skipped(len(data.skipped), out)
