#!/usr/bin/env python3
"""Builds the C runtime for a target, decodes with it (under qemu for ARM), and compares its words with Python's."""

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
from asr_fst.search.emissions import Emissions
from asr_fst.search.search import Search
from asr_fst.search.settings import SearchSettings

HERE = Path(__file__).resolve().parent
WARNINGS = "-std=c99 -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wdouble-promotion -Wcast-align -Werror"


class Target(NamedTuple):
    compiler: str
    runner: str = ""
    arena: int = 32 << 20

    def missing(self) -> list[str]:
        return [name for name in (self.compiler.split()[0], *self.runner.split()[:1]) if not shutil.which(name)]


TARGETS = {
    "host": Target("cc -O2"),
    "sanitized": Target("cc -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all"),
    "aarch64": Target("aarch64-linux-gnu-gcc -O2 -static", "qemu-aarch64"),
    "arm": Target("arm-linux-gnueabihf-gcc -O2 -static", "qemu-arm"),
    "cortex-m": Target(
        "arm-none-eabi-gcc -Os -mcpu=cortex-m3 -mthumb -mno-unaligned-access -nostartfiles --specs=nano.specs "
        "--specs=rdimon.specs -DBLOB_IN_FLASH -DMAX_WORDS=64",
        "qemu-system-arm -M mps2-an385 -nic none -display none -monitor none -serial none -semihosting -kernel",
        54 << 10,
    ),
}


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


def build(name: str, folder: Path, source: Path = HERE / "decode.c") -> list[str]:
    """Returns the command that runs the program. For a Cortex-M, `folder` holds the graph.wfst to link in."""
    target, program = TARGETS[name], folder / f"{source.stem}-{name}"
    board = [HERE / "cortex_m.c", "-T", HERE / "cortex_m.ld"] if name == "cortex-m" else []
    sources = [source, RUNTIME / "asr_fst.c", "-I", RUNTIME, *board]
    _run([*target.compiler.split(), *WARNINGS.split(), *sources, "-o", program], folder)
    return [*target.runner.split(), str(program)]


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
    files = [] if "-kernel" in command else ["graph.wfst", "frames.bin"]
    lines = [line.split(" ") for line in _run([*command, *files], folder).split("\n")[:-1]]
    return [
        Result(rest[::3], list(map(int, rest[1::3])), list(map(int, rest[2::3])), complete == "1", int(narrowed))
        for narrowed, complete, *rest in lines
    ]


@click.command(help=__doc__, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.argument("blob", type=INPUT)
@click.argument("emissions", type=INPUT)
@click.option("--target", type=click.Choice(list(TARGETS)), default="cortex-m", help="cortex-m has 64 KB of RAM.")
@click.option("--arena", type=click.IntRange(1, 1 << 31), help="Bytes.  [default: 54 KB on cortex-m, or else 32 MB]")
@click.option("--lm-weight", default=1.0)
@click.option("--word-penalty", default=0.0)
@click.option("--beam", default=20.0)
def main(blob: Path, emissions: Path, target: str, arena: int | None, **weights: float) -> None:
    if missing := TARGETS[target].missing():
        raise click.ClickException(f"{' and '.join(missing)} must be installed; docs/embedding.md lists the packages")
    try:
        search, utterances = Search(load_blob(blob), SearchSettings(**weights)), dict(Emissions(emissions))
        expected = [search.decode(frames).words for frames in utterances.values()]
        with tempfile.TemporaryDirectory() as name:
            shutil.copyfile(blob, (folder := Path(name)) / "graph.wfst")
            command, arena = build(target, folder), arena or TARGETS[target].arena
            results = decode(command, folder, list(utterances.values()), search.settings, arena)
    except InputError as error:
        raise click.ClickException(str(error)) from None
    for utterance, result in zip(utterances, results, strict=True):
        click.echo(" ".join([utterance, *result.words]))
    same = sum(result.words == words for result, words in zip(results, expected, strict=True))
    narrowed, frames = sum(result.narrowed_frames for result in results), sum(map(len, utterances.values()))
    click.echo(f"{same} of {len(results)} transcripts equal Python's.", err=True)
    click.echo(f"The arena of {arena:,} bytes narrowed the beam on {narrowed:,} of {frames:,} frames.", err=True)


if __name__ == "__main__":
    main()
