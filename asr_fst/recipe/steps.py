"""Turns a command of run.sh into a job: what it reads and writes, whether it has shards, and where it runs."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from asr_fst.hub.names import split_name
from asr_fst.recipe.job import Job
from asr_fst.recipe.layout import Place
from asr_fst.recipe.local import count_cores
from asr_fst.recipe.recipes import root
from asr_fst.recipe.settings import RecipeSettings
from asr_fst.recipe.task import Resources


class _Step(NamedTuple):
    """A command reads every path among its arguments, but for the one that it writes."""

    writes: str = "out"  # the name of that argument
    heavy: bool = True  # whether it goes to the cluster
    merge: str = ""  # how shards are joined, if it has any
    checkpoints: str = ""  # the files from which it can go on


_MERGE_DECODES = str(root() / "steps/merge_decodes.py")
_STEPS = {
    "prepare-corpus": _Step("data", heavy=False),
    "segment": _Step("data_dir"),
    "compute-fbank": _Step(merge="folders"),
    "prepare-lang": _Step("folder", heavy=False),
    "copy-file": _Step(heavy=False),
    "compile-hlg": _Step("paths"),
    "check-data": _Step(heavy=False),
    "train": _Step("model", checkpoints="checkpoint*.pt"),
    "align": _Step(merge="texts"),
    "compute-emissions": _Step(merge="archives"),
    "decode": _Step(merge=_MERGE_DECODES),
    "rescore": _Step(merge=_MERGE_DECODES),
    "export-onnx": _Step(heavy=False),
    "export-c": _Step(heavy=False),
    "report": _Step("work", heavy=False),
}
_OF_NETWORKS = ("compute-emissions", "align", "fit-transcripts", "segment")
_NOT_READ = ("downloads", "title", "note")
_REPORTED = (
    Place.LANG,
    Place.GRAPH,
    Place.MODEL,
    Place.ALIGNED,
    Place.DECODED,
    Place.FIT,
    Place.FIT_DECODED,
    Place.LARGE_ARPA,
    Place.G_FST,
    Place.RESCORED,
    Place.EXPORT,
    Place.BLOB_DECODED,
)


def _paths(value: Any) -> Iterator[Path]:
    """An argument that may also be a name, such as a topology's, is a path if it is absolute."""
    for item in value if isinstance(value, tuple) else [value]:
        if isinstance(item, Path):
            yield item
        elif isinstance(item, str) and os.path.isabs(item):
            yield Path(item if os.path.exists(item) else split_name(item)[0])


def _gpus_here() -> int:
    import torch

    return torch.cuda.device_count()


def _resources(command: str, s: RecipeSettings) -> Resources:
    usual = Resources(s.cmd, memory=s.memory, time=s.time, partition=s.partition, sbatch_options=s.sbatch_options)
    runs_network = command in _OF_NETWORKS or (command == "compute-fbank" and s.on_encoder)
    if runs_network and s.inference_gpu:
        return replace(usual, gpus=1, partition=s.train_partition or s.partition)
    if command != "train":
        return usual
    gpus = min(s.train_gpus, _gpus_here()) if s.train_gpus > 1 and s.cmd == "local" else s.train_gpus
    return replace(
        usual,
        partition=s.train_partition or s.partition,
        memory=s.train_memory or s.memory,
        time=s.train_time,
        cpus=s.train_cpus or min(count_cores(), 8),
        gpus=s.train_gpus,
        nodes=s.train_nodes,
        processes=max(gpus, 1) if s.train_processes is None else s.train_processes,
    )


def _refined(job: Job, command: str, settings: RecipeSettings) -> Job:
    """Where a command reads or writes less than the folders that it is given, or more."""
    work, inputs = job.work, job.inputs
    if command == "prepare-corpus":
        out, names = job.outputs[0], ["train"] * (not settings.pretrained) + ["dev", "test"]
        return replace(job, outputs=[out / name for name in (*names, "local")], audio=[out / name for name in names])
    if command in ("compute-fbank", "compute-emissions"):  # They read no transcript, and no graph beside a network.
        audio = [path for path in inputs if (path / "recordings.jsonl.gz").exists()]
        exports = [path for path in inputs if (path / "model.onnx").exists()]
        parts = [path / "recordings.jsonl.gz" for path in audio] + [path / "model.onnx" for path in exports]
        return replace(job, inputs=[path for path in inputs if path not in audio + exports] + parts, audio=audio)
    if command in ("check-data", "train", "align", "fit-transcripts"):  # Features lead to their data dir's text.
        texts = (Place.DATA.at(work, path.name) / "text" for path in inputs if path == Place.FBANK.at(work, path.name))
        return replace(job, inputs=inputs + [text for text in texts if text.exists()])
    if network := {"export-onnx": "model.onnx", "export-c": "network.bin"}.get(command):
        return replace(job, outputs=[job.outputs[0] / network])
    if command == "report":
        inputs = [Place.DECODED.at(work, "dev"), *(path for place in _REPORTED for path in place.found(work))]
        inputs += [
            path for data in Place.DATA.found(work) for path in (data / "text", data / "utt2spk") if path.exists()
        ]
        inputs += work.glob("data/skipped.txt")
        return replace(
            job, inputs=inputs, outputs=[p.at(work) for p in (Place.RESULTS, Place.RESULTS_TABLE, Place.REPORT)]
        )
    return job


def plan_step(
    name: str, command: str, argv: list[str], arguments: Mapping[str, Any], work: Path, settings: RecipeSettings
) -> tuple[Job, Resources]:
    """`argv` runs the asr-fst command `command`, which parses it into `arguments`."""
    step = _STEPS.get(command, _Step())
    outputs = list(_paths(arguments.get(step.writes)))[-1:]
    read = (path for key, value in arguments.items() if key not in _NOT_READ for path in _paths(value))
    inputs = [path for path in dict.fromkeys(read) if path not in outputs]
    # Weights are chosen on a whole set.
    shards = settings.nj if step.merge and not arguments.get("reference") else 1
    job = Job(work, name, argv, inputs, outputs, shards=shards, merge=step.merge, checkpoints=step.checkpoints)
    return _refined(job, command, settings), _resources(command, settings) if step.heavy else Resources()
