"""Runs a job's tasks on this machine."""

import contextlib
import errno
import fcntl
import logging
import os
import pty
import re
import subprocess
import sys
import termios
import time
from collections.abc import Iterator
from typing import BinaryIO

from asr_fst.recipe.task import Resources, Task, full_command, task_environment

log = logging.getLogger(__name__)

_CONTROL = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")


@contextlib.contextmanager
def _running(task: Task, resources: Resources, output: int | BinaryIO) -> Iterator[subprocess.Popen]:
    """The task's process, which does not outlive the block. It inherits the lock on the work dir."""
    environment = os.environ | task_environment(resources) | {"PYTHONUNBUFFERED": "1"}
    argv = full_command(task.command, resources)
    process = subprocess.Popen(
        argv, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment, close_fds=False
    )
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


def _finish(task: Task, status: int) -> None:
    if status == 0:
        task.done.touch()
    with task.log.open("a") as file:
        file.write(f"# killed by signal {-status}\n" if status < 0 else f"# ended with status {status}\n")


def _chunks(descriptor: int) -> Iterator[bytes]:
    try:
        while chunk := os.read(descriptor, 1 << 16):
            yield chunk
    except OSError as error:
        if error.errno != errno.EIO:  # This is how a terminal ends.
            raise


def _relay(descriptor: int, file: BinaryIO) -> None:
    """Shows all output, and logs each line as it last stood on the screen, so without progress bars."""
    pending = b""
    for chunk in _chunks(descriptor):
        sys.stderr.buffer.write(chunk)
        sys.stderr.buffer.flush()
        *lines, pending = (pending + chunk).split(b"\n")
        file.write(b"".join(_CONTROL.sub(b"", line).rstrip(b"\r").rpartition(b"\r")[2] + b"\n" for line in lines))


def _run_watched(task: Task, resources: Resources) -> None:
    """Runs the only task of a job in view of the user, on a terminal if there is one."""
    reader, writer = pty.openpty() if sys.stderr.isatty() else os.pipe()
    if sys.stderr.isatty():
        fcntl.ioctl(writer, termios.TIOCSWINSZ, fcntl.ioctl(sys.stderr, termios.TIOCGWINSZ, bytes(8)))
    with task.log.open("ab", buffering=0) as file, _running(task, resources, writer) as process:
        os.close(writer)
        _relay(reader, file)
        status = process.wait()
    os.close(reader)
    _finish(task, status)


def count_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _run_array(tasks: list[Task], resources: Resources) -> None:
    waiting, running = tasks[::-1], list[tuple[Task, subprocess.Popen]]()
    with contextlib.ExitStack() as stack:
        while waiting or running:
            while waiting and len(running) < max(1, count_cores() // resources.cpus):
                task = waiting.pop()
                with task.log.open("ab") as file:
                    running.append((task, stack.enter_context(_running(task, resources, file))))
            time.sleep(0.02)
            for task, process in [pair for pair in running if pair[1].poll() is not None]:
                running.remove((task, process))
                _finish(task, process.returncode)
                log.info("  shard %d %s", task.index, "failed" if process.returncode else "done")


def run_locally(tasks: list[Task], resources: Resources, is_array: bool) -> None:
    """Runs all tasks, as many at a time as there are cores for."""
    for task in tasks:
        task.start_log(full_command(task.command, resources))
    if is_array:
        _run_array(tasks, resources)
    else:
        _run_watched(tasks[0], resources)
