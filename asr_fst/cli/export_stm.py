"""asr-fst export-stm"""

from pathlib import Path

import click

from asr_fst.cli._options import INPUT, OUTPUT, lang_option


@click.command()
@click.argument("data", type=INPUT)
@click.argument("out", type=OUTPUT)
@lang_option
def command(data: Path, out: Path, lang: Path | None) -> None:
    """Write the transcripts of the data dir DATA as an STM file, the reference for export-ctm's words."""
    from asr_fst.data.by_recording import stm_of
    from asr_fst.data.datadir import DataDir
    from asr_fst.jobs.outputs import Kind, whole_file
    from asr_fst.lang.normalize import lang_beside, read_references

    with whole_file(out, Kind("an STM file")) as path:
        utterances, words = DataDir.load(data), read_references(data / "text", lang or lang_beside(data))
        path.write_text("".join(stm_of(utterances, words)), encoding="utf-8")
    click.echo(f"{out}: {utterances.describe()}")
