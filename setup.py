"""Puts run.sh, the recipes and the stage scripts into the wheel, as asr_fst/recipes. All else is in pyproject.toml."""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

PATTERNS = ("run.sh", "egs/*/*.*", "local/*.*", "steps/*.*", "utils/*.*")


class BuildWithRecipes(build_py):
    def run(self) -> None:
        super().run()
        target = Path(self.build_lib, "asr_fst", "recipes")
        shutil.rmtree(target, ignore_errors=True)
        for path in (path for pattern in PATTERNS for path in Path().glob(pattern) if path.is_file()):
            (target / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, target / path)


setup(cmdclass={"build_py": BuildWithRecipes})
