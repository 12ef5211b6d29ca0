"""One process of a job, and what it may use."""

import shlex
import sys
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Resources:
    """Where a job runs. Memory, time and partition are for Slurm; empty values leave its defaults."""

    cmd: str = "local"
    cpus: int = 1
    gpus: int = 0
    memory: str = ""
    time: str = ""
    partition: str = ""
    sbatch_options: str = ""
    processes: int = 0  # on each node, through torchrun; 0 for a plain program
    nodes: int = 1


@dataclass(frozen=True)
class Task:
    """`index` counts from 1. The file `done` appears once the command has succeeded."""

    index: int
    command: list[str]
    log: Path
    done: Path

    def start_log(self, argv: list[str]) -> None:
        self.log.parent.mkdir(parents=True, exist_ok=True)
        header = f"# {shlex.join(argv)}\n# started {time.strftime('%F %T')}\n"
        self.log.write_text(header, encoding="utf-8", errors="surrogateescape")


def full_command(command: list[str], resources: Resources) -> list[str]:
    """The command under this Python, and under torchrun if it has several processes or runs on Slurm."""
    if resources.processes > 1 or (resources.processes and resources.cmd == "slurm"):
        torchrun = [sys.executable, "-m", "torch.distributed.run", "--rdzv-backend=c10d"]
        if resources.nodes == 1:  # The processes meet in a file, so that no port is open to the network.
            torchrun = ["env", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1", *torchrun, "--rdzv-conf=store_type=file"]
        # With several nodes, the batch script says where they meet.
        return [*torchrun, f"--nnodes={resources.nodes}", f"--nproc-per-node={resources.processes}", *command]
    return [sys.executable, *command] if command[0].endswith(".py") else command


def task_environment(resources: Resources) -> dict[str, str]:
    """The same number of threads wherever a task runs, since sums depend on it in their last bits."""
    threads = {"OMP_NUM_THREADS": str(max(1, resources.cpus // max(1, resources.processes)))}
    return threads | ({"ASR_FST_NEEDS_GPU": "1"} if resources.gpus else {})
