import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from asr_fst.cli import main

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def need():
    """need(present, what) skips a test whose peer or data is missing; CI has them all, so there it fails."""

    def check(present, what):
        if not present:
            (pytest.fail if os.environ.get("ASR_FST_TEST_ALL") else pytest.skip)(f"needs {what}")

    return check


@pytest.fixture(scope="session")
def shared_data(need, tmp_path_factory):
    """shared_data(name) is the folder of an unpacked data set, under $ASR_FST_DATA if that is set."""
    root = Path(os.environ.get("ASR_FST_DATA") or tmp_path_factory.mktemp("shared"))

    def unpack(name):
        if not (root / name).exists():
            need(SHARED.exists(), "the shared data")
            subprocess.run([sys.executable, SHARED / "unpack.py", root, name], check=True)
        return root / name

    return unpack


@pytest.fixture
def case(need, tmp_path, monkeypatch):
    """case(name) copies a folder of the shared cases, and makes the copy the working directory."""

    def enter(name):
        need(SHARED.exists(), "the shared cases")
        for source in (SHARED / "cases" / name).rglob("*"):
            if source.is_file():
                target = tmp_path / source.relative_to(SHARED / "cases" / name)
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(source.read_bytes())
        monkeypatch.chdir(tmp_path)

    return enter


@pytest.fixture(scope="session")
def cli():
    """cli(*args) runs a command and returns all that it printed; with fails=True it must refuse cleanly."""

    def run(*args, fails=False):
        result = CliRunner().invoke(main, [str(arg) for arg in args], catch_exceptions=False)
        assert (result.exit_code != 0) == fails, result.output
        return result.output

    return run


@pytest.fixture(scope="session")
def tone_words(tmp_path_factory, cli):
    """The folder of `tone_words.build`."""
    from tone_words import build

    return build(tmp_path_factory.mktemp("tone words"), cli)


@pytest.fixture(scope="session")
def emulate():
    spec = importlib.util.spec_from_file_location("emulate", Path(__file__).parents[1] / "embedded/emulate.py")
    module = sys.modules["emulate"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
