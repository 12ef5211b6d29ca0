#!/usr/bin/env -S sh -c 'exec "$(dirname "$0")/../utils/python.sh" "$0" "$@"'
"""Kills each stage of a recipe at random moments, runs it again, and compares the end with an unbroken run's.

Example: scripts/kill_stages.py --kills 50 -- --recipe yesno --corpus DIR --nj 2
"""

import contextlib
import fcntl
import os
import random
import shutil
import signal
import subprocess
import tempfile
import time
import zipfile
from pathlib import Path

import click

RUN = Path(__file__).resolve().parents[1] / "run.sh"
STAGES = range(10)
# These hold times of day, or how long something took.
UNCOMPARED = {"log", "jobs", "tensorboard", "log.jsonl", "checkpoint.pt", "report.html", ".lock", ".asr-fst"}


def run_stage(work: Path, stage: int, options: tuple[str, ...], kill_after: float | None = None) -> bool:
    """Whether the stage was killed, with all its processes, before it could end."""
    command = [RUN, *options, "--work-dir", work, "--stage", str(stage), "--stop-stage", str(stage)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True) as run:
        try:
            output, _ = run.communicate(timeout=kill_after)
        except subprocess.TimeoutExpired:
            os.killpg(run.pid, signal.SIGKILL)
            with contextlib.suppress(FileNotFoundError), open(work / "exp/.lock") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)  # It is free once the last process has gone.
            return True
    if run.returncode:
        raise click.ClickException(f"stage {stage} failed:\n{output.decode()}")
    return False


def contents(work: Path) -> dict[Path, object]:
    found: dict[Path, object] = {}
    for path in work.rglob("*"):
        name = path.relative_to(work)
        if path.is_file() and not UNCOMPARED & set(name.parts):
            if zipfile.is_zipfile(path):
                with zipfile.ZipFile(path) as archive:
                    found[name] = [(member.filename, member.CRC) for member in archive.infolist()]
            else:
                found[name] = path.read_bytes()
    return found


def break_stage(
    work: Path, stage: int, options: tuple[str, ...], kills: int, seconds: float, rng: random.Random
) -> None:
    """Kills the stage `kills` times in a row. If it gets to its end too soon, it starts again from before."""
    before = work.with_name("before")
    shutil.copytree(work, before)
    while kills:
        moment = rng.uniform(0, seconds)
        if run_stage(work, stage, options, moment):
            click.echo(f"stage {stage}: killed after {moment:.2f} s")
            kills -= 1
        else:
            shutil.rmtree(work)
            shutil.copytree(before, work)
    shutil.rmtree(before)
    run_stage(work, stage, options)


@click.command(help=__doc__)
@click.option("--kills", default=50, help="How many in all, spread over the stages.")
@click.option("--seed", default=0)
@click.argument("options", metavar="-- OPTIONS_OF_RUN_SH...", nargs=-1)
def main(kills: int, seed: int, options: tuple[str, ...]) -> None:
    rng = random.Random(seed)
    order = rng.sample(STAGES, len(STAGES))
    with tempfile.TemporaryDirectory() as scratch:
        work, seconds = Path(scratch, "work"), []
        for stage in STAGES:
            started = time.monotonic()
            run_stage(work, stage, options)
            seconds.append(time.monotonic() - started)
        unbroken = contents(work)
        shutil.rmtree(work)
        work.mkdir()
        for stage in STAGES:
            break_stage(work, stage, options, len(range(order[stage], kills, len(STAGES))), seconds[stage], rng)
        broken = contents(work)
    if differing := sorted(name for name in unbroken | broken if unbroken.get(name) != broken.get(name)):
        raise click.ClickException("these differ from the unbroken run's:\n" + "\n".join(map(str, differing)))
    click.echo(f"After {kills} kills, all {len(broken)} files equal those of the unbroken run.")


if __name__ == "__main__":
    main()
