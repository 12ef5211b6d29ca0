from pathlib import Path

import click

from asr_fst.cli._data_options import run_commands_option, skip_bad_option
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
      lhotse manifests    a supervisions file with its recordings beside it, or their folder
      a CSV or TSV file   columns audio and text, and optionally speaker, id, start, end and channel
      a folder of audio   a .txt or .lab file beside each file; a subfolder is a speaker
    """
    from asr_fst.data.builder import Leniency
    from asr_fst.data.sources import read_source

    data = read_source(source, Leniency(run_commands, skip_bad))
    data.save(out)
    click.echo(f"{out}: {data.describe()}")
