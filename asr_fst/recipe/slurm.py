"""Runs a job's tasks as a Slurm array, with sbatch, squeue and scancel. It needs no accounting."""

import logging
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from asr_fst.errors import InputError
from asr_fst.io.fingerprints import digest
from asr_fst.recipe.interrupts import STOP_SIGNALS
from asr_fst.recipe.task import Resources, Task, full_command, thread_limit

log = logging.getLogger(__name__)

_SCRIPT = "job.sbatch"
_PATIENCE = 600  # seconds for which squeue may fail, as it does when the controller restarts
_MEETING = 'export PET_RDZV_ENDPOINT="$(hostname):$((20000 + SLURM_JOB_ID % 20000))" PET_RDZV_ID="$SLURM_JOB_ID"'


def _slurm(*argv: str) -> subprocess.CompletedProcess[str]:
    if not shutil.which(argv[0]):
        raise InputError(f"--cmd slurm needs {argv[0]}, which is not on the PATH; use --cmd local on this machine")
    # In a session of its own, Ctrl-C cannot cut a submission off halfway.
    return subprocess.run(argv, capture_output=True, text=True, errors="replace", start_new_session=True)


def _name(folder: Path) -> str:
    """Slurm knows a job by a name that no other job or work dir has, so no job id can get lost in a crash."""
    return f"{folder.name}-{digest(str(folder.resolve()))[:10]}"


def _queue(folder: Path) -> list[str]:
    """The state of each of the job's tasks that is still queued or running."""
    deadline = time.monotonic() + _PATIENCE
    while (answer := _slurm("squeue", "--me", "-h", "-r", "-n", _name(folder), "-o", "%T %r")).returncode:
        if time.monotonic() > deadline:
            raise InputError(f"squeue keeps failing: {answer.stderr.strip()}")
        time.sleep(5)
    return answer.stdout.splitlines()


def cancel(folder: Path) -> None:
    """Ends what is left in the queue of the job whose state is in `folder`, and waits until it is gone."""
    if (folder / _SCRIPT).exists() and shutil.which("scancel"):
        _slurm("scancel", "--name", _name(folder))
        while _queue(folder):
            time.sleep(0.3)
        (folder / _SCRIPT).unlink()


def _script(tasks: list[Task], resources: Resources) -> str:
    lines = ["#!/bin/bash", "export PYTHONUNBUFFERED=1"]
    lines += [f"export {name}={value}" for name, value in thread_limit(resources).items()]
    launcher = []
    if resources.nodes > 1:
        lines.append(_MEETING)
        launcher = ["srun", f"--cpus-per-task={resources.cpus}", "--kill-on-bad-exit"]
    lines.append("case $SLURM_ARRAY_TASK_ID in")
    for task in tasks:
        argv = launcher + full_command(task.command, resources)
        task.start_log(argv)
        lines.append(f"{task.index}) {shlex.join(argv)} && touch {shlex.quote(str(task.done))} ;;")
    return "\n".join([*lines, "esac", "status=$?", 'echo "# ended with status $status"', "exit $status", ""])


def _options(tasks: list[Task], resources: Resources, is_array: bool) -> list[str]:
    first = tasks[0].log
    logs = (
        str(first.parent).replace("%", "%%")
        + "/"
        + (first.name.rsplit(".", 2)[0] + ".%a.log" if is_array else first.name)
    )
    values = {
        "array": ",".join(str(task.index) for task in tasks),
        "output": logs,
        "open-mode": "append",
        "nodes": resources.nodes,
        "ntasks-per-node": 1,
        "cpus-per-task": resources.cpus,
        "gres": resources.gpus and f"gpu:{resources.gpus}",
        "mem": resources.memory,
        "time": resources.time,
        "partition": resources.partition,
    }
    return [f"--{name}={value}" for name, value in values.items() if value] + shlex.split(resources.sbatch_options)


def _show_new_output(task: Task, shown: int) -> int:
    with task.log.open("rb") as file:
        file.seek(shown)
        lines = file.readlines()
        sys.stderr.buffer.write(b"".join(line for line in lines if not line.startswith(b"# ended")))
        sys.stderr.buffer.flush()
        return file.tell()


def _wait(tasks: list[Task], folder: Path, is_array: bool, shown: int) -> None:
    """Asks less and less often, to spare the controller, and says what changes."""
    started, said = time.monotonic(), ""
    while True:
        time.sleep(min(0.3 + (time.monotonic() - started) / 20, 30))
        states = _queue(folder)
        shown = shown if is_array else _show_new_output(tasks[0], shown)
        if not states:
            return
        reasons = sorted({state.partition(" ")[2] for state in states if state.startswith("PENDING")} - {"None"})
        news = f"{len(tasks) - len(states)} of {len(tasks)} ended"
        news += f"; pending because of {', '.join(reasons)}" if reasons else ""
        if news != said and (reasons or len(states) < len(tasks)):
            log.info("  %s", said := news)


def run_on_slurm(tasks: list[Task], resources: Resources, is_array: bool, folder: Path) -> None:
    """Submits the tasks and waits until all have ended. If the wait is interrupted, it cancels them."""
    script = folder / _SCRIPT
    script.write_text(_script(tasks, resources), encoding="utf-8", errors="surrogateescape")
    header = tasks[0].log.stat().st_size
    try:
        usual = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            options = _options(tasks, resources, is_array)
            answer = _slurm("sbatch", "--parsable", *options, f"--job-name={_name(folder)}", str(script))
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, usual)
        if answer.returncode:
            script.unlink()
            raise InputError(f"Slurm refused the job: {answer.stderr.strip()}")
        log.info("  Slurm job %s", answer.stdout.strip())
        _wait(tasks, folder, is_array, header)
        script.unlink()
    finally:
        cancel(folder)
