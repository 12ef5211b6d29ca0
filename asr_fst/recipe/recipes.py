"""Finds the recipes that come with the package, and makes new ones from them."""

import os
import shlex
import sysconfig
from pathlib import Path

from asr_fst.errors import InputError
from asr_fst.recipe.config import full_config
from asr_fst.textio import read_text


def root() -> Path:
    """The folder of run.sh, egs/, local/, steps/ and utils/: inside the package, or around it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / "recipes" if (package / "recipes").is_dir() else package.parent


def recipe_names() -> list[str]:
    return sorted(path.parent.name for path in root().glob("egs/*/config.sh"))


def find_recipe(name: str) -> Path:
    """The folder of one of our recipes, or else the folder `name`."""
    folder = root() / "egs" / name if name in recipe_names() else Path(name)
    if not (folder / "config.sh").is_file():
        raise InputError(
            f"there is no recipe {name}; name a folder with a config.sh, or one of: {' '.join(recipe_names())}"
        )
    return Path(os.path.abspath(folder))


def is_installed(recipe: Path) -> bool:
    """Whether it lies inside an installed package."""
    return recipe.resolve().is_relative_to(root()) and not (root() / "pyproject.toml").exists()


def new_recipe(folder: Path, name: str) -> None:
    """Copies the recipe `name`, or the one in that folder, without its outputs."""
    source = find_recipe(name)
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError("this exists and is not empty; name a new folder", folder)
    files = {path.name: path.read_bytes() for path in source.iterdir() if path.is_file()}
    files["config.sh"] = full_config(read_text(source / "config.sh")).encode()
    files["run.sh"] = (root() / "egs/template/run.sh").read_bytes()
    scripts = shlex.quote(sysconfig.get_path("scripts"))
    files["path.sh"] = (
        f"# run.sh reads this first. It finds asr-fst when no environment is active.\nPATH=$PATH:{scripts}\n".encode()
    )
    folder.mkdir(parents=True, exist_ok=True)
    for file, content in files.items():
        (folder / file).write_bytes(content)
    (folder / "run.sh").chmod((folder / "run.sh").stat().st_mode | 0o111)
