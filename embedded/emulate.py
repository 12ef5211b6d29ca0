#!/usr/bin/env python3
"""Builds the C runtime for a target, runs it (under qemu for ARM), and compares its words with Python's.

Give a blob and emissions for the search alone, or an export folder and a data dir for all from samples to words.
"""

import shutil
import struct
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from asr_fst.blob.read import load_blob
from asr_fst.blob.write import RUNTIME
from asr_fst.cli._options import INPUT
from asr_fst.errors import InputError
from asr_fst.features.extraction import read_utterances
from asr_fst.io.audio import to_mono
from asr_fst.recognize.device import NETWORK_FILE, OPTIONS_FILE
from asr_fst.recognize.formats import NO_MATCH
from asr_fst.recognize.recognizer import Recognizer
from asr_fst.search.emissions import Emissions
from asr_fst.search.search import Search
from asr_fst.search.settings import SearchSettings

HERE = Path(__file__).resolve().parent
AUDIO_SOURCES = RUNTIME / "asr_fst_network.c", RUNTIME / "asr_fst_recognizer.c"
WARNINGS = "-std=c99 -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wdouble-promotion -Wcast-align -Werror"


class Target(NamedTuple):
    compiler: str
    runner: str = ""
    arena: int = 32 << 20

    def missing(self) -> list[str]:
        return [name for name in (self.compiler.split()[0], *self.runner.split()[:1]) if not shutil.which(name)]


def _board(compiler: str, machine: str, flash: str, ram: str, stack: str, arena: int) -> Target:
    """A bare Cortex-M. Its clock goes on by a nanosecond with each instruction."""
    sizes = f"-Wl,--defsym=flash_size={flash},--defsym=ram_size={ram},--defsym=stack_size={stack}"
    return Target(
        f"arm-none-eabi-gcc {compiler} -mthumb -nostartfiles --specs=nano.specs --specs=rdimon.specs {sizes}",
        f"qemu-system-arm -M {machine} -nic none -display none -monitor none -serial none -icount shift=0 "
        "-semihosting -kernel",
        arena,
    )


_M3 = "-Os -mcpu=cortex-m3 -mno-unaligned-access -DBLOB_IN_FLASH -DMAX_WORDS=64"
_M4 = "-O3 -funroll-loops -mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16 -DTEXT_BYTES=1024"
TARGETS = {
    "host": Target("cc -O3"),
    "sanitized": Target("cc -O1 -g -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"),
    "aarch64": Target("aarch64-linux-gnu-gcc -O3 -static", "qemu-aarch64"),
    "arm": Target("arm-linux-gnueabihf-gcc -O3 -static", "qemu-arm"),
    "cortex-m": _board(_M3, "mps2-an385", "4M", "64K", "2K", 54 << 10),
    "cortex-m4": _board(_M4, "mps2-an386", "1M", "128K", "4K", 84 << 10),
}
_INSTRUCTIONS_A_TICK, _FILES_A_RUN = 40, 30


class Result(NamedTuple):
    words: list[str]
    starts: list[int]
    ends: list[int]
    complete: bool
    narrowed_frames: int


def _run(command: Sequence[object], folder: Path) -> str:
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        raise InputError(f"{command[0]} failed: {(done.stdout + done.stderr).decode(errors='replace')[-3000:]}")
    return done.stdout.decode()


def build(name: str, folder: Path, source: Path = HERE / "decode.c", more: Sequence[object] = ()) -> list[str]:
    """Returns the command that runs the program. For cortex-m, `folder` holds the graph.wfst to link in."""
    target, program = TARGETS[name], folder / f"{source.stem}-{name}"
    board = [HERE / "cortex_m.c", "-T", HERE / "cortex_m.ld"] if "-kernel" in target.runner else []
    sources = [source, RUNTIME / "asr_fst.c", *more, "-I", RUNTIME, *board]
    _run([*target.compiler.split(), *WARNINGS.split(), *sources, "-o", program], folder)
    return [*target.runner.split(), str(program)]


def _start(command: list[str], arguments: Sequence[str], folder: Path) -> list[str]:
    """The lines that the program prints."""
    (folder / "arguments").write_text("".join(f"{word}\n" for word in ("program", *arguments)))
    return _run([*command, *([] if "-kernel" in command else arguments)], folder).split("\n")[:-1]


def recognize(
    name: str, export: Path, utterances: Sequence[np.ndarray], folder: Path, arena: int | None = None
) -> tuple[list[list[str]], int]:
    """Runs an export's `recognize` on float samples. Gives the lines of each, and the instructions of a bare board."""
    for file in (export / part for part in ("graph.wfst", NETWORK_FILE, OPTIONS_FILE)):
        shutil.copyfile(file, folder / file.name)
    more: list[object] = [*AUDIO_SOURCES, "-I", folder, f"-DASR_FST_ARENA={arena or TARGETS[name].arena}"]
    if bare := "-kernel" in TARGETS[name].runner:
        _run(["make", "-f", RUNTIME / "Makefile", "asr_fst_data.c"], folder)
        more += ["asr_fst_data.c", "-DASR_FST_ARRAYS"]
    command, lines, ticks = build(name, folder, RUNTIME / "recognize.c", more), [[] for _ in utterances], 0
    for index, samples in enumerate(utterances):
        (samples * 32768).round().clip(-32768, 32767).astype("<i2").tofile(folder / str(index))
    for first in range(0, len(utterances), _FILES_A_RUN):
        for line in _start(command, list(map(str, range(len(utterances))[first : first + _FILES_A_RUN])), folder):
            lines[int(line.partition(" ")[0])].append(line.partition(" ")[2])
        ticks += int((folder / "ticks").read_text()) if bare else 0
    return lines, ticks * _INSTRUCTIONS_A_TICK


def python_lines(recognizer: Recognizer, samples: np.ndarray) -> list[str]:
    """What `recognize` should print."""
    return [heard.text or NO_MATCH for heard in recognizer.utterances([samples])]


def decode(
    command: list[str],
    folder: Path,
    utterances: Sequence[np.ndarray],
    settings: SearchSettings,
    arena: int,
    partial: bool = False,
) -> list[Result]:
    """Runs a built decode.c on the graph.wfst in `folder`."""
    weights = settings.lm_weight, settings.word_penalty, settings.transition_weight, settings.beam
    with (folder / "frames.bin").open("wb") as file:
        file.write(struct.pack("<4f4I", *weights, settings.max_active, utterances[0].shape[1], arena, partial))
        file.writelines(struct.pack("<I", len(frames)) + frames.astype("<f4").tobytes() for frames in utterances)
    lines = [line.split(" ") for line in _start(command, ["graph.wfst", "frames.bin"], folder)]
    return [
        Result(rest[::3], list(map(int, rest[1::3])), list(map(int, rest[2::3])), complete == "1", int(narrowed))
        for narrowed, complete, *rest in lines
    ]


def _try_search(blob: Path, emissions: Path, target: str, arena: int, folder: Path, settings: SearchSettings) -> None:
    search, utterances = Search(load_blob(blob), settings), dict(Emissions(emissions))
    expected = [search.decode(frames).words for frames in utterances.values()]
    shutil.copyfile(blob, folder / "graph.wfst")
    results = decode(build(target, folder), folder, list(utterances.values()), settings, arena)
    _compare(list(utterances), [result.words for result in results], expected)
    narrowed, frames = sum(result.narrowed_frames for result in results), sum(map(len, utterances.values()))
    click.echo(f"The arena of {arena:,} bytes narrowed the beam on {narrowed:,} of {frames:,} frames.", err=True)


def _try_export(export: Path, data: Path, target: str, arena: int, folder: Path) -> None:
    if not (export / NETWORK_FILE).exists():
        raise InputError(f"it has no {NETWORK_FILE}; export-c makes one from a streaming model", export)
    rate = (recognizer := Recognizer(export, confidences=False)).model.sample_rate
    audio = {segment.id: to_mono(samples, own, rate) for segment, samples, own in read_utterances(data, None)}
    lines, instructions = recognize(target, export, list(audio.values()), folder, arena)
    _compare(list(audio), lines, [python_lines(recognizer, samples) for samples in audio.values()])
    if instructions:
        each = instructions * rate / sum(map(len, audio.values()))
        click.echo(f"It took {each / 1e6:.0f} million instructions for each second of audio.", err=True)


def _compare(names: list[str], found: list[list[str]], expected: Sequence[Sequence[str]]) -> None:
    for name, words in zip(names, found, strict=True):
        click.echo(" ".join([name, *words]))
    same = sum(own == theirs for own, theirs in zip(found, expected, strict=True))
    click.echo(f"{same} of {len(names)} transcripts equal Python's.", err=True)


@click.command(help=__doc__, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.argument("model", metavar="BLOB|EXPORT", type=INPUT)
@click.argument("inputs", metavar="EMISSIONS|DATA_DIR", type=INPUT)
@click.option("--target", type=click.Choice(list(TARGETS)), help="[default: cortex-m, or cortex-m4 for an export]")
@click.option("--arena", type=click.IntRange(1, 1 << 31), help="Bytes.  [default: what a Cortex-M has, or 32 MB]")
@click.option("--lm-weight", default=1.0, help="For a blob, as are the next two.")
@click.option("--word-penalty", default=0.0)
@click.option("--beam", default=20.0)
def main(model: Path, inputs: Path, target: str | None, arena: int | None, **weights: float) -> None:
    target = target or ("cortex-m4" if model.is_dir() else "cortex-m")
    if target == ("cortex-m" if model.is_dir() else "cortex-m4"):
        raise click.UsageError("cortex-m runs the search alone, and cortex-m4 an export folder")
    if missing := TARGETS[target].missing():
        raise click.ClickException(f"{' and '.join(missing)} must be installed; docs/embedding.md lists the packages")
    try:
        with tempfile.TemporaryDirectory() as name:
            job = model.resolve(), inputs, target, arena or TARGETS[target].arena, Path(name)
            _try_export(*job) if model.is_dir() else _try_search(*job, SearchSettings(**weights))
    except InputError as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
