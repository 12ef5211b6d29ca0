"""asr-fst open-work-dir"""

import click

from asr_fst.jobs.atomic import lock, remove_scratch
from asr_fst.recipe.checks import check_packages
from asr_fst.recipe.layout import Place
from asr_fst.recipe.run import current_run


@click.command(hidden=True)
@click.argument("descriptor", type=int)
def command(descriptor: int) -> None:
    """Ready the work dir of run.sh, and lock it through the open file DESCRIPTOR until all its jobs have ended."""
    work, settings = current_run()
    check_packages(settings)
    lock(descriptor, work)
    jobs = Place.JOBS.at(work)
    for folder in (Place.DOWNLOADS.at(work), Place.EXPORT.at(work), jobs, *jobs.glob("[!.]*")):
        remove_scratch(folder)
    for name in settings.hub_models if settings.cmd == "slurm" else ():  # Nodes often have no internet.
        from asr_fst.hub.source import Source

        Source.find(name).fetch_weights()
