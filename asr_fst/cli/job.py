import os
from pathlib import Path
from typing import Any

import click

from asr_fst.recipe.interrupts import stop_with_parent
from asr_fst.recipe.job import Job, run_job
from asr_fst.recipe.task import Resources

_PATH = click.Path(path_type=Path, readable=False)
_COUNT = click.IntRange(1)


@click.command()
@click.argument("name")
@click.argument("argv", metavar="-- COMMAND...", nargs=-1, required=True)
@click.option("--work-dir", type=_PATH, default=".", help="Logs go to its exp/log, and the job's state to exp/jobs.")
@click.option("--in", "inputs", type=_PATH, multiple=True, help="A file or folder that the command reads.")
@click.option("--out", "outputs", type=_PATH, multiple=True, help="A file or folder that it makes.")
@click.option("--audio", type=_PATH, multiple=True, help="A data dir whose audio files it reads.")
@click.option(
    "--nj", type=_COUNT, default=1, help="Shards; each gets --shard I/N, and its own path for the first --out."
)
@click.option(
    "--merge",
    default="folders",
    help="How shards are joined: folders (side by side), archives (.npz), texts (end to end), or a program that "
    "takes the output and the parts.",
)
@click.option(
    "--checkpoints",
    default="",
    help="A pattern for files in the first --out. A job that Slurm cuts short is submitted again if they have changed.",
)
@click.option("--cmd", type=click.Choice(["local", "slurm"]), default="local", help="Where the command runs.")
@click.option("--cpus", type=_COUNT, default=1, help="Cores for each shard or node.")
@click.option("--gpus", type=click.IntRange(0), default=0, help="GPUs to ask Slurm for, for each shard or node.")
@click.option("--memory", default="", help="Memory to ask Slurm for, such as 8G.")
@click.option("--time", default="", help="Slurm's time limit, such as 4:00:00.")
@click.option("--partition", default="", help="Slurm's partition.")
@click.option("--sbatch-options", default="", help="More options of sbatch.")
@click.option("--processes", type=click.IntRange(0), default=0, help="Processes a node, through torchrun.")
@click.option("--nodes", type=_COUNT, default=1, help="Nodes for torchrun, on Slurm.")
def command(
    name: str,
    argv: tuple[str, ...],
    work_dir: Path,
    inputs: tuple[Path, ...],
    outputs: tuple[Path, ...],
    audio: tuple[Path, ...],
    nj: int,
    merge: str,
    checkpoints: str,
    **resources: Any,
) -> None:
    """Run COMMAND, here or on Slurm, unless its outputs are up to date. Every step of run.sh is such a job.

    Outputs are up to date when the job NAME last succeeded with the same arguments and the same content in its
    inputs. After a failure, only the missing shards run again. Ctrl-C cancels the job.
    """
    if os.sep in name or not name.strip("."):
        raise click.BadParameter("it must be a plain file name", param_hint="NAME")
    if resources["nodes"] > 1 and resources["cmd"] != "slurm":
        raise click.UsageError("several nodes need --cmd slurm")
    if checkpoints and not outputs:
        raise click.UsageError("--checkpoints needs --out")
    stop_with_parent()
    run_job(
        Job(work_dir, name, list(argv), list(inputs), list(outputs), list(audio), nj, merge, checkpoints),
        Resources(**resources),
    )
