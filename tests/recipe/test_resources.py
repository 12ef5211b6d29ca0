"""What a step asks of the machine or of Slurm."""

import subprocess
import sys
from pathlib import Path

import pytest

from asr_fst.hub.source import Source
from asr_fst.recipe import slurm
from asr_fst.recipe.settings import RecipeSettings
from asr_fst.recipe.steps import plan_step
from asr_fst.recipe.task import Resources, Task


def resources(command, **settings):
    return plan_step("step", command, ["program"], {"out": Path("out")}, Path("work"), RecipeSettings(**settings))[1]


def test_only_steps_that_run_a_network_get_the_inference_gpu():
    settings = {"cmd": "slurm", "inference_gpu": True, "partition": "cpu", "train_partition": "gpu"}
    asked = {name: resources(name, **settings) for name in ("compute-emissions", "align", "decode", "compute-fbank")}
    assert [(each.gpus, each.partition) for each in asked.values()] == [(1, "gpu"), (1, "gpu"), (0, "cpu"), (0, "cpu")]
    assert resources("compute-fbank", encoder="some/encoder", **settings).gpus == 1


@pytest.mark.parametrize(("cmd", "present", "processes"), [("local", 2, 2), ("local", 8, 4), ("slurm", 0, 4)])
def test_processes_follow_the_gpus(monkeypatch, cmd, present, processes):
    monkeypatch.setattr("torch.cuda.device_count", lambda: present)
    assert resources("train", cmd=cmd, train_gpus=4).processes == processes


@pytest.mark.parametrize(("cmd", "expected"), [("slurm", ["some/encoder", "some/lm"]), ("local", [])])
def test_weights_are_fetched_before_any_job_goes_to_a_node(cli, tmp_path, monkeypatch, cmd, expected):
    fetched, settings = [], RecipeSettings(cmd=cmd, encoder="some/encoder", neural_lm="some/lm")
    monkeypatch.setattr("asr_fst.cli.open_work_dir.current_run", lambda: (tmp_path, settings))
    monkeypatch.setattr("asr_fst.cli.open_work_dir.lock", lambda *_: None)
    monkeypatch.setattr(Source, "find", lambda name: Source(name, tmp_path))
    monkeypatch.setattr(Source, "fetch_weights", lambda source: fetched.append(source.name))
    cli("open-work-dir", 9)
    assert sorted(fetched) == expected


def test_a_job_is_followed_on_the_cluster_that_took_it(tmp_path, monkeypatch):
    states, calls = ["RUNNING None", "COMPLETED None"], []

    def answer(*argv):
        calls.append(argv)
        there = {"--clusters=far", "--jobs=7"} <= set(argv)
        output = "7;far" if argv[0] == "sbatch" else "CLUSTER: far\n" + states.pop(0) if there else ""
        return subprocess.CompletedProcess(argv, 0, output, "")

    monkeypatch.setattr(slurm, "_slurm", answer)
    slurm.run_on_slurm(
        [Task(1, ["true"], tmp_path / "log", tmp_path / "done")], Resources("slurm"), False, tmp_path, str
    )
    assert [argv[0] for argv in calls] == ["sbatch", "squeue", "squeue"] and not states


def test_data_dir_commands_import_no_torch():
    modules = "asr_fst.data.sources, asr_fst.data.operations, asr_fst.report.coverage, asr_fst.train.inputs"
    assert not subprocess.run(
        [sys.executable, "-c", f"import sys, {modules}; sys.exit('torch' in sys.modules)"]
    ).returncode
