from pathlib import Path

import click

from asr_fst.jobs.atomic import lock


@click.command(hidden=True)
@click.argument("descriptor", type=int)
@click.argument("work_dir")
def command(descriptor: int, work_dir: str) -> None:
    """Lock WORK_DIR through the caller's open file DESCRIPTOR, until the caller and all its children have ended."""
    lock(descriptor, Path(work_dir))
