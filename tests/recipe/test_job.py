"""Jobs, on this machine and on a real one-node Slurm."""

import os
import pty
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from asr_fst.errors import InputError
from asr_fst.jobs.shards import select_shard
from asr_fst.recipe.job import Job, run_job
from asr_fst.recipe.recipes import root
from asr_fst.recipe.task import Resources

# Copies `in` into its output folder and notes the call. Files named after a shard make it fail, die or hang.
PROGRAM = """#!/bin/sh
cd "$(dirname "$0")"
shard=${4%/*}
echo "${shard:-all}" >>calls
[ ! -e "fail$shard" ] || { echo "the cause"; exit 3; }
[ ! -e "die$shard" ] || kill -9 $$
[ ! -e hang ] || { echo $$ >>pids; exec sleep 60; }
mkdir -p "$2" && echo "$(cat "$1") $shard" >"$2/text"
"""


@pytest.fixture(scope="module")
def slurm(need):
    need(shutil.which("sbatch") and os.geteuid() == 0, "Slurm, and root")
    command = [root() / ".ci/with-slurm", "sh", "-c", "echo $SLURM_CONF; cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as cluster:
        configuration = cluster.stdout.readline().strip()
        assert configuration, "Slurm did not start"
        yield configuration


@pytest.fixture(params=["local", "slurm"])
def cmd(request, monkeypatch):
    if request.param == "slurm":
        monkeypatch.setenv("SLURM_CONF", request.getfixturevalue("slurm"))
    return request.param


@pytest.fixture
def work(tmp_path):
    folder = tmp_path / "wörk 100% $(dir)'s"
    folder.mkdir()
    (folder / "program").write_text(PROGRAM)
    (folder / "program").chmod(0o755)
    (folder / "in").write_text("one")
    return folder


def run(work, *more, shards=1, **resources):
    """Runs the job, and returns the calls that were made since the last time."""
    command = [str(work / name) for name in ("program", "in", "out")] + list(more)
    job = Job(work, "copy", command, [work / "in"], [work / "out"], shards=shards, merge="texts")
    run_job(job, Resources(**resources))
    return take_calls(work)


def take_calls(work):
    calls = sorted((work / "calls").read_text().split()) if (work / "calls").exists() else []
    (work / "calls").unlink(missing_ok=True)
    return calls


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def job_command(work, *options):
    paths = [work / name for name in ("program", "in", "out")]
    return [
        sys.executable,
        "-m",
        "asr_fst",
        "job",
        "copy",
        "--work-dir",
        work,
        "--out",
        paths[2],
        *options,
        "--",
        *paths,
    ]


def test_shards_make_up_the_whole():
    assert [select_shard(range(5), f"{i}/3") for i in (1, 2, 3)] == [[0], [1, 2], [3, 4]]
    with pytest.raises(InputError, match="I from 1"):
        select_shard([], "0/2")


def test_only_a_change_of_content_or_command_reruns(work):
    assert run(work) == ["all"]
    (work / "in").write_text("one")
    assert run(work) == run(work, shards=2) == []
    (work / "in").write_text("two")
    assert run(work, shards=2) == ["1", "2"]
    assert run(work, "--setting") == ["all"]
    shutil.rmtree(work / "out")
    assert run(work, "--setting") == ["all"]
    assert run(work.rename(work.with_name("moved")), "--setting") == []


def test_a_failed_or_killed_shard_is_named_and_redone_alone(work, cmd):
    (work / "fail1").touch()
    (work / "die3").touch()
    with pytest.raises(InputError, match=r"(?s)2 of 3 shards of copy failed.*exp/log/copy.1.log.*the cause"):
        run(work, shards=3, cmd=cmd, memory="100M", time="5", partition="debug")
    assert take_calls(work) == ["1", "2", "3"] and not (work / "out").exists()
    assert (work / "exp/log/copy.2.log").read_text().split("\n")[0].endswith("--shard 2/3")
    (work / "fail1").unlink()
    (work / "die3").unlink()
    assert run(work, shards=3, cmd=cmd) == ["1", "3"]
    assert (work / "out/text").read_text() == "one 1\none 2\none 3\n"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_cancels_the_jobs(work, cmd, stop):
    (work / "hang").touch()
    command = job_command(work, "--nj", "3", "--cmd", cmd)
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        wait_for((work / "pids").exists)
        process.send_signal(stop)
        assert process.wait(30) != 0
    wait_for(lambda: not any(Path("/proc", pid, "cwd").exists() for pid in (work / "pids").read_text().split()))
    assert cmd == "local" or not subprocess.check_output(["squeue", "-h"])


def test_slurm_jobs_of_a_killed_run_are_cancelled_by_the_next(work, slurm, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", slurm)
    (work / "hang").touch()
    with subprocess.Popen(job_command(work, "--cmd", "slurm")) as process:
        wait_for((work / "pids").exists)
        process.kill()
    (work / "hang").unlink()
    assert run(work, cmd="slurm") == ["all", "all"]
    assert not subprocess.check_output(["squeue", "-h"])
    with pytest.raises(InputError, match=r"Slurm refused the job: .*partition"):
        run(work, "--other", cmd="slurm", partition="absent")


def test_a_job_that_slurm_ends_stops_the_stage(work, slurm, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", slurm)
    (work / "hang").touch()
    with subprocess.Popen(job_command(work, "--cmd", "slurm"), stderr=subprocess.PIPE, text=True) as process:
        wait_for((work / "pids").exists)
        subprocess.run(["scancel", *subprocess.check_output(["squeue", "-h", "-o", "%i"]).split()], check=True)
        assert "copy failed; its log is" in process.stderr.read()
    assert "CANCELLED" in (work / "exp/log/copy.log").read_text()


def test_a_job_in_a_hidden_partition_is_followed_by_its_id(work, slurm, monkeypatch):
    """Root sees every partition, so a wrapper hides from `squeue` what another user's would miss."""
    wrapper = f'case "$*" in *--jobs=*|*--all*) exec {shutil.which("squeue")} "$@" ;; esac'
    (work / "squeue").write_text(f"#!/bin/sh\n{wrapper}\n")
    (work / "squeue").chmod(0o755)
    monkeypatch.setenv("PATH", f"{work}:{os.environ['PATH']}")
    monkeypatch.setenv("SLURM_CONF", slurm)
    (work / "program").write_text('#!/bin/sh\nsleep 2; mkdir "$2"\n')
    run(work, cmd="slurm", partition="hidden")
    assert (work / "out").exists()


def time_out():
    (job,) = subprocess.check_output(["squeue", "-h", "-o", "%A"], text=True).split()
    subprocess.run(["scontrol", "update", f"JobId={job}", "EndTime=now+2"], check=True)


def preempt():
    subprocess.run(["sbatch", "--partition=urgent", "--exclusive", "--output=/dev/null", "--wrap=true"], check=True)


@pytest.mark.parametrize(("stop", "state"), [(time_out, "TIMEOUT"), (preempt, "PREEMPTED")])
def test_a_job_that_is_cut_short_goes_on_while_its_checkpoint_changes(work, slurm, monkeypatch, stop, state):
    monkeypatch.setenv("SLURM_CONF", slurm)
    program = (
        'cd "$(dirname "$0")"; mkdir -p out; echo 1 >out/checkpoint; echo >>calls; [ ! -e hang ] || exec sleep 300'
    )
    (work / "program").write_text(f"#!/bin/sh\n{program}\n")
    (work / "hang").touch()
    command = job_command(work, "--cmd", "slurm", "--checkpoints", "check*")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        wait_for((work / "calls").exists)
        stop()
        if state == "TIMEOUT":
            (work / "hang").unlink()
        else:  # The second time, the checkpoint stays as it was.
            wait_for(lambda: len((work / "calls").read_text()) == 2)
            stop()
        assert process.stderr.read().count(f"it ended with {state}, and goes on") == 1
    assert (process.returncode == 0) == (state == "TIMEOUT") and len((work / "calls").read_text()) == 2


def test_a_job_that_asked_for_a_gpu_stops_without_one(work, cmd):
    program = "from asr_fst.devices import best_device; best_device()"
    (work / "program").write_text(f'#!/bin/sh\nCUDA_VISIBLE_DEVICES= {sys.executable} -c "{program}" && mkdir "$2"\n')
    with pytest.raises(InputError, match="copy failed"):
        run(work, cmd=cmd, gpus=1)
    assert "asked for a GPU, but torch finds none" in (work / "exp/log/copy.log").read_text()


def test_an_output_that_nfs_remembers_as_missing_is_found(work, monkeypatch):
    listed, exists, listdir = set(), Path.exists, os.listdir
    monkeypatch.setattr(os, "listdir", lambda folder: listed.add(folder) or listdir(folder))
    monkeypatch.setattr(Path, "exists", lambda p: exists(p) and (p.name not in ("out", "1.done") or p.parent in listed))
    assert run(work) == ["all"]


def test_an_unfinished_output_is_no_input(work):
    run(work)
    (work / "fail").touch()
    with pytest.raises(InputError, match="copy failed"):
        run(work, "--setting")
    with pytest.raises(InputError, match="the job that writes this did not finish"):
        run_job(Job(work, "next", ["true"], [work / "out/text"], []), Resources())


def test_a_progress_bar_reaches_the_terminal_and_not_the_log(work):
    (work / "program").write_text('#!/bin/sh\n[ -t 2 ] && printf "10%%\\r50%%\\r\\033[Kdone\\n" && mkdir "$2"\n')
    screen, terminal = pty.openpty()
    subprocess.run(job_command(work), stderr=terminal, check=True)
    assert b"10%\r50%" in os.read(screen, 1000)
    assert (work / "exp/log/copy.log").read_text().split("\n")[2] == "done"


def test_a_full_disk_is_named_and_keeps_the_old_output(tmp_path, cli):
    (tmp_path / "big").write_bytes(bytes(1 << 16))
    (tmp_path / "small").write_text("old")
    cli("copy-file", tmp_path / "small", tmp_path / "out")
    before = sorted(os.listdir(tmp_path))
    command = ["sh", "-c", 'ulimit -f 8; exec "$@"', "sh", sys.executable, "-Bm", "asr_fst", "copy-file", "big", "out"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode and done.stderr.endswith(": File too large\n") and f"{tmp_path}/out" in done.stderr
    assert (tmp_path / "out").read_text() == "old" and sorted(os.listdir(tmp_path)) == before
