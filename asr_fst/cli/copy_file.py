import shutil
from pathlib import Path

import click

from asr_fst.cli._options import OUTPUT
from asr_fst.jobs.outputs import Kind, whole_file


@click.command()
@click.argument("source")
@click.argument("out", type=OUTPUT)
def command(source: str, out: Path) -> None:
    """Copy a file, or download an http or https URL, to OUT. The copy appears whole or not at all.

    A download that was cut goes on when the command is run again. A URL may end in #sha256=SUM or #md5=SUM.
    """
    with whole_file(out, Kind("a copy")) as partial:
        if source.startswith(("http://", "https://")):
            from asr_fst.data.download import download

            download(source, out.resolve().parent).replace(partial)
        else:
            shutil.copyfile(source, partial)
