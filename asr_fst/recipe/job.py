"""A step of a recipe: it runs if its outputs are missing or stale, and then only the shards that are not done."""

import logging
import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from asr_fst.errors import InputError
from asr_fst.io.fingerprints import Fingerprints, digest
from asr_fst.io.records import read_record, write_record
from asr_fst.jobs.atomic import remove_scratch
from asr_fst.jobs.outputs import remove_file
from asr_fst.jobs.receipts import as_job, file_digest
from asr_fst.recipe.layout import Place, maker_hint
from asr_fst.recipe.local import run_locally
from asr_fst.recipe.merge import MERGERS
from asr_fst.recipe.slurm import cancel, run_on_slurm
from asr_fst.recipe.task import Resources, Task
from asr_fst.textio import split_fields

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """A command, with what it reads and writes.

    `audio` are data dirs whose audio is an input too. With several `shards`, each runs the command with
    `--shard I/N` and a path of its own in place of the first output; `merge` names one of MERGERS, or a program
    that takes the output and the parts. `checkpoints` is a pattern for the files, in the first output, from which the
    command can go on.
    """

    work: Path
    name: str
    command: list[str]
    inputs: list[Path]
    outputs: list[Path]
    audio: list[Path] = field(default_factory=list)
    shards: int = 1
    merge: str = "folders"
    checkpoints: str = ""

    @property
    def folder(self) -> Path:
        """Where the job keeps its state."""
        return Place.JOBS.at(self.work) / self.name

    def log_file(self, part: str = "") -> Path:
        return Place.LOGS.at(self.work) / f"{self.name}{part and '.'}{part}.log"

    def portable(self, argument: str | Path) -> str:
        """The same for every place of the work dir."""
        return str(argument).removeprefix(f"{self.work}/")


def _other_outputs(job: Job) -> dict[Path, bool]:
    """What the work dir's other jobs make, and whether each was finished."""
    states = [read_record(file) for file in job.folder.parent.glob("*/state.json") if file.parent != job.folder]
    return {job.work / name: bool(state["key"]) for state in states for name in state.get("outputs", [])}


def _check_inputs(job: Job, others: dict[Path, bool]) -> None:
    for path in job.inputs:
        hint = maker_hint(job.portable(path)) if path.is_relative_to(job.work) else ""
        if not path.exists():
            raise InputError(f"this does not exist{hint}", path)
        if not all(others.get(part, True) for part in (path, *path.parents)):
            raise InputError(f"the job that writes this did not finish{hint}", path)


def _input_key(job: Job, others: dict[Path, bool], prints: Fingerprints) -> str:
    """A hash of the command and the content of its inputs. Where and in how many shards it runs is no part of it.

    A folder that some job makes inside an input, such as a model's graph, is no part of that input.
    """
    nested = {*job.outputs, *filter(Path.is_dir, others), *(job.work / name for name in ("data", "exp", "download"))}
    contents = {str(path): prints.of(path, nested) for path in job.inputs}
    arguments = [contents.get(argument) or job.portable(argument) for argument in job.command[1:]]
    return digest([os.path.basename(job.command[0]), arguments, list(contents.values())])


def _with_audio(job: Job, key: str, prints: Fingerprints) -> str:
    return digest([key, list(map(prints.of_audio, job.audio))])


def _remove_leftovers(job: Job, keep: Path | None) -> None:
    """Deletes half-written outputs of killed runs, and shards that were made from other inputs."""
    for path in job.folder.iterdir():
        if path.is_dir() and path != keep:
            shutil.rmtree(path)
    for output in job.outputs:
        remove_scratch(output)


def _last_words(task: Task) -> str:
    lines = task.log.read_text(encoding="utf-8", errors="replace").split("\n")[2:]
    return "".join(f"\n  {line}" for line in [line for line in lines if split_fields(line)][-8:])


def _exists(path: Path) -> bool:
    """NFS remembers for up to a minute that a name was missing, unless its folder is listed."""
    if path.exists():
        return True
    return path != path.parent and _exists(path.parent) and path.name in os.listdir(path.parent) and path.exists()


def _progress(job: Job) -> dict[str, str]:
    if not job.checkpoints or not _exists(job.outputs[0]):
        return {}
    return {path.name: file_digest(path) for path in job.outputs[0].glob(job.checkpoints)}


def _run_tasks(job: Job, tasks: list[Task], resources: Resources) -> None:
    is_array = len(tasks) > 1
    missing = [task for task in tasks if not task.done.exists()]
    if is_array:
        log.info("  %d of %d shards to do", len(missing), len(tasks))
    if missing and resources.cmd == "slurm":
        run_on_slurm(missing, resources, is_array, job.folder, lambda: _progress(job))
    elif missing:
        run_locally(missing, resources, is_array)
    if failed := [task for task in missing if not _exists(task.done)]:
        if not is_array:
            raise InputError(f"{job.name} failed; its log is {failed[0].log}")
        cause = f"{len(failed)} of {len(tasks)} shards of {job.name} failed; running again does only those"
        raise InputError(f"{cause}. The first one's log is {failed[0].log}, and ends:{_last_words(failed[0])}")


def _run_shards(job: Job, attempt: Path, resources: Resources) -> None:
    out, tasks, parts = job.outputs[0], [], []
    if str(out) not in job.command:
        raise InputError(f"a job with shards needs its first output, {out}, as an argument of its command")
    for index in range(1, job.shards + 1):
        parts.append(attempt / f"{index}{out.suffix}")
        command = [str(parts[-1]) if argument == str(out) else argument for argument in job.command]
        command += ["--shard", f"{index}/{job.shards}"]
        tasks.append(Task(index, command, job.log_file(str(index)), attempt / f"{index}.done"))
    _run_tasks(job, tasks, resources)
    if job.merge in MERGERS:
        MERGERS[job.merge](parts, out)
    else:
        merge = Task(1, [job.merge, str(out), *map(str, parts)], job.log_file("merge"), attempt / "merge.done")
        _run_tasks(job, [merge], Resources())


@as_job()
def run_job(job: Job, resources: Resources) -> None:
    """Brings the job's outputs up to date."""
    others = _other_outputs(job)
    _check_inputs(job, others)
    prints, state = Fingerprints(job.folder.parent / "fingerprints.json"), job.folder / "state.json"
    key = _input_key(job, others, prints)
    full_key, outputs = _with_audio(job, key, prints), [job.portable(path) for path in job.outputs]
    prints.save()
    earlier = read_record(state)
    if earlier.get("key") == full_key and all(path.exists() for path in job.outputs):
        log.info("-- %s is up to date", job.name)
        return
    log.info("-- %s", job.name)
    cancel(job.folder)
    write_record(state, key=None, outputs=outputs, shards=job.shards)
    attempt = job.folder / f"{full_key}-{job.shards}"
    _remove_leftovers(job, keep=attempt if job.shards > 1 else None)
    attempt.mkdir(exist_ok=True)
    if job.shards > 1:
        (attempt / "merge.done").unlink(missing_ok=True)
        _run_shards(job, attempt, resources)
    else:
        _run_tasks(job, [Task(1, job.command, job.log_file(), attempt / "1.done")], resources)
    if missing := [path for path in job.outputs if not _exists(path)]:
        raise InputError(f"{job.name} ended without making this", missing[0])
    if set(job.audio) & set(job.outputs):  # A job that writes data dirs has only now said which audio it depends on.
        full_key = _with_audio(job, key, prints)
        prints.save()
    write_record(state, key=full_key, outputs=outputs, shards=job.shards)
    _remove_leftovers(job, keep=None)


@as_job()
def discard_outputs(work: Path, name: str) -> None:
    """Removes the files that a job made in an earlier run, since this run does without it."""
    state = Place.JOBS.at(work) / name / "state.json"
    for output in read_record(state).get("outputs", []):
        log.info("-- removing %s, which this run does not make", output)
        remove_file(work / output)
    state.unlink(missing_ok=True)
