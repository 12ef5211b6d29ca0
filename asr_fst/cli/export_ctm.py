"""asr-fst export-ctm"""

from pathlib import Path

import click

from asr_fst.cli._options import INPUT, OUTPUT
from asr_fst.errors import InputError


@click.command()
@click.argument("words", type=INPUT)
@click.argument("data", type=INPUT)
@click.argument("out", type=OUTPUT)
@click.option("--stm", type=INPUT, help="Name and order recordings and channels as this STM file does.")
def command(words: Path, data: Path, out: Path, stm: Path | None) -> None:
    """Write a CTM by recording, which sclite scores against an STM file.

    WORDS is a folder that decode, rescore or align wrote, or one of its CTM files, whose times count from the start
    of each utterance. DATA is the data dir of those utterances. In OUT, times count from the start of the recording.
    """
    from asr_fst.data.by_recording import ctm_by_recording
    from asr_fst.data.datadir import DataDir
    from asr_fst.jobs.outputs import Kind, refuse_overwriting, whole_file

    if not (ctm := next(filter(Path.is_file, (words, words / "ctm", words / "words.ctm")), None)):
        raise InputError("this has no ctm or words.ctm; decode, rescore and align write one", words)
    refuse_overwriting(out, ctm)
    with whole_file(out, Kind("a CTM by recording")) as path:
        lines = ctm_by_recording(ctm, DataDir.load(data), stm)
        path.write_text("".join(lines), encoding="utf-8")
    click.echo(f"{out}: {len(lines):,} words")
