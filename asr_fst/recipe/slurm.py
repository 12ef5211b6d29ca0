"""Runs a job's tasks as a Slurm array, with sbatch, squeue and scancel. It needs no accounting."""

import logging
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from asr_fst.errors import InputError
from asr_fst.io.fingerprints import digest
from asr_fst.io.records import read_record, write_record
from asr_fst.recipe.interrupts import STOP_SIGNALS
from asr_fst.recipe.task import Resources, Task, full_command, task_environment

log = logging.getLogger(__name__)

_SCRIPT, _SUBMITTED = "job.sbatch", "submitted.json"
_CUT_SHORT = ("TIMEOUT", "PREEMPTED", "NODE_FAIL")
_ENDED = (*_CUT_SHORT, "COMPLETED", "FAILED", "CANCELLED", "OUT_OF_MEMORY", "BOOT_FAIL", "DEADLINE", "REVOKED")
_PATIENCE = 600  # seconds for which squeue may fail, as it does when the controller restarts
_MEETING = 'export PET_RDZV_ENDPOINT="$(hostname):$((20000 + SLURM_JOB_ID % 20000))" PET_RDZV_ID="$SLURM_JOB_ID"'


def _slurm(*argv: str) -> subprocess.CompletedProcess[str]:
    if not shutil.which(argv[0]):
        raise InputError(f"--cmd slurm needs {argv[0]}, which is not on the PATH; use --cmd local on this machine")
    # In a session of its own, Ctrl-C cannot cut a submission off halfway.
    return subprocess.run(argv, capture_output=True, text=True, errors="replace", start_new_session=True)


def _name(folder: Path) -> str:
    """No other job or work dir has this name. So a job can be found even if a crash came before its id was stored."""
    return f"{folder.name}-{digest(str(folder.resolve()))[:10]}"


def _selection(folder: Path) -> tuple[list[str], str]:
    """The options that pick the job whose state is in `folder`, and its id if that is known. Ids are used again."""
    number, _, cluster = read_record(folder / _SUBMITTED).get("id", "").partition(";")
    return [f"--name={_name(folder)}", *[f"--clusters={cluster}"] * bool(cluster)], number


def _states(folder: Path) -> list[str]:
    """The state of each of the job's tasks, and its reason. Slurm forgets a task some minutes after its end."""
    (options, number), deadline = _selection(folder), time.monotonic() + _PATIENCE
    options += [
        "--all",
        "--noheader",
        "--array",
        "--states=all",
        "--format=%T %r",
        f"--jobs={number}" if number else "--me",
    ]
    while (answer := _slurm("squeue", *options)).returncode and "Invalid job id" not in answer.stderr:
        if time.monotonic() > deadline:
            raise InputError(f"squeue keeps failing: {answer.stderr.strip()}")
        time.sleep(5)
    return [line for line in answer.stdout.splitlines() if line and not line.startswith("CLUSTER:")]


def _unended(states: list[str]) -> list[str]:
    return [state for state in states if not state.startswith(_ENDED)]


def cancel(folder: Path) -> None:
    """Ends what is left in the queue of the job whose state is in `folder`, and waits until it is gone."""
    if (folder / _SCRIPT).exists() and shutil.which("scancel"):
        options, number = _selection(folder)
        _slurm("scancel", *options, *filter(None, [number]))
        while _unended(_states(folder)):
            time.sleep(0.3)
        (folder / _SCRIPT).unlink()


def _script(tasks: list[Task], resources: Resources) -> str:
    lines = ["#!/bin/bash", "export PYTHONUNBUFFERED=1"]
    lines += [f"export {name}={value}" for name, value in task_environment(resources).items()]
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


def _wait(tasks: list[Task], folder: Path, is_array: bool, shown: int) -> list[str]:
    """Asks less and less often, to spare the controller, and says what changes. Returns how the tasks ended."""
    started, said = time.monotonic(), ""
    while True:
        time.sleep(min(0.3 + (time.monotonic() - started) / 20, 30))
        states = _unended(everything := _states(folder))
        shown = shown if is_array else _show_new_output(tasks[0], shown)
        if not states:
            return [state.partition(" ")[0] for state in everything]
        reasons = sorted({state.partition(" ")[2] for state in states if state.startswith("PENDING")} - {"None"})
        news = f"{len(tasks) - len(states)} of {len(tasks)} ended"
        news += f"; pending because of {', '.join(reasons)}" if reasons else ""
        if news != said and (reasons or len(states) < len(tasks)):
            log.info("  %s", said := news)


def _submit(options: list[str], folder: Path) -> None:
    usual = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        (folder / _SUBMITTED).unlink(missing_ok=True)
        answer = _slurm("sbatch", "--parsable", *options, f"--job-name={_name(folder)}", str(folder / _SCRIPT))
        if answer.returncode:
            (folder / _SCRIPT).unlink()
            raise InputError(f"Slurm refused the job: {answer.stderr.strip()}")
        write_record(folder / _SUBMITTED, id=(number := answer.stdout.split()[-1]))  # A site may print notices first.
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, usual)
    log.info("  Slurm job %s", number)


def run_on_slurm(
    tasks: list[Task], resources: Resources, is_array: bool, folder: Path, progress: Callable[[], object]
) -> None:
    """Submits the tasks and waits until all have ended. If the wait is interrupted, it cancels them.

    A single task that Slurm cuts short is submitted again, as long as its `progress` changes.
    """
    script = folder / _SCRIPT
    script.write_text(_script(tasks, resources), encoding="utf-8", errors="surrogateescape")
    try:
        while True:
            before, shown = progress(), tasks[0].log.stat().st_size
            _submit(_options(tasks, resources, is_array), folder)
            cut_short = [end for end in _wait(tasks, folder, is_array, shown) if end in _CUT_SHORT]
            if is_array or not cut_short or progress() == before:
                break
            log.info("  it ended with %s, and goes on from its checkpoint", cut_short[0])
        script.unlink()
    finally:
        cancel(folder)
