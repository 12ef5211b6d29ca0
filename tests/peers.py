"""What the tests against other tools share: their programs, and a small task to decode."""

import importlib.util
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from toy import Toy

from asr_fst.textio import read_transcripts


def program(need, *command, check=True):
    """The result of a program on the PATH; without it, the test is skipped."""
    need(shutil.which(command[0]), command[0])
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, check=False)
    assert not (check and done.returncode), done.stderr
    return done


def need_k2():
    """k2, for a whole file of tests. Without it they are skipped, or fail where every test must run."""
    if not importlib.util.find_spec("_k2") and not os.environ.get("ASR_FST_TEST_ALL"):
        pytest.skip("needs k2", allow_module_level=True)
    importlib.import_module("k2.fsa")  # `k2` alone would find the folder of those tests
    return importlib.import_module("k2")


def toy_task(folder, cli, seed, topology="ctc", columns=5):
    """A toy lang dir and LM, their graph in `folder / "graph"`, and random emissions in `folder / "emissions.npz"`."""
    toy = Toy(seed, folder, cli)
    emissions = {f"u{frames}": toy.emissions(frames, columns, sharpness=3) for frames in (9, 14, 23, 40)}
    np.savez(folder / "emissions.npz", **emissions)
    cli("compile-hlg", toy.lang, toy.arpa, folder / "graph", "--topology", topology)
    return toy, emissions


def decoded(cli, graph, emissions, *options):
    """The words of each utterance, by `decode` with a beam that loses nothing. Its folder is `out`, by the graph."""
    cli("decode", graph, emissions, graph.parent / "out", "--beam", 100, *options)
    return read_transcripts(graph.parent / "out" / "text")


def write_text_ark(matrices):
    rows = {name: "\n".join(" ".join(map(str, row)) for row in matrix) for name, matrix in matrices.items()}
    Path("text.ark").write_text("".join(f"{name}  [\n{text} ]\n" for name, text in rows.items()))


def mutations(data, count, seed=0):
    """Copies of a file, each damaged in one place."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        changed, place = bytearray(data), rng.integers(len(data))
        patch = [rng.bytes(1), b"\xff\xff\xff\x7f", b"\xff" * 8, b"\0"][rng.integers(4)]
        changed[place : place + len(patch)] = patch
        yield bytes(changed[: place if rng.random() < 0.1 else None])
