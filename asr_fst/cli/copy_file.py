import shutil
from pathlib import Path

import click

from asr_fst.cli._options import OUTPUT
from asr_fst.jobs.outputs import Kind, whole_file


@click.command()
@click.argument("source")
@click.argument("out", type=OUTPUT)
def command(source: str, out: Path) -> None:
    """Copy a file, or download an http or https URL, to OUT. The copy appears whole or not at all."""
    if source.startswith(("http://", "https://")):
        from asr_fst.data.download import download_file

        download_file(source, out)
    else:
        with whole_file(out, Kind("a copy")) as partial:
            shutil.copyfile(source, partial)
