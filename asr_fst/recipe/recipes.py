"""Finds the recipes that come with the package, and makes new ones from them."""

import re
import shlex
import sysconfig
from pathlib import Path

from asr_fst.errors import InputError
from asr_fst.textio import read_text

_SETTING = re.compile(r"""([a-z_]+)=((?:"[^"]*"|'[^']*'|[^\s"'])*)\s*(#.*)?""")


def root() -> Path:
    """The folder of run.sh, egs/, local/, steps/ and utils/: inside the package, or around it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / "recipes" if (package / "recipes").is_dir() else package.parent


def full_config(recipe: Path) -> str:
    """The template's config.sh, which lists every setting, with the recipe's own values."""
    own = read_text(recipe / "config.sh").splitlines()
    values = {match[1]: match[2] for line in own if (match := _SETTING.fullmatch(line))}
    if any(line.strip() and not line.startswith("#") and not _SETTING.fullmatch(line) for line in own) or any(
        "$" in value for value in values.values()
    ):
        return "\n".join(own) + "\n"  # It is a script, in which order matters.
    lines = read_text(root() / "egs/template/config.sh").splitlines()
    for index, line in enumerate(lines):
        if match := _SETTING.fullmatch(line):
            lines[index] = f"{match[1]}={values.get(match[1], match[2])}".ljust(21) + f" {match[3]}"
    return "\n".join(lines).replace("Every setting, with its default.", "Every setting of this recipe.") + "\n"


def new_recipe(folder: Path, name: str) -> None:
    """Copies the recipe `name`, or the one in that folder, without its outputs."""
    source = next((path for path in (root() / "egs" / name, Path(name)) if (path / "config.sh").exists()), None)
    if source is None:
        known = ", ".join(sorted(path.parent.name for path in root().glob("egs/*/config.sh")))
        raise InputError(f"there is no recipe {name}; name a folder with a config.sh, or one of {known}")
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError("this exists and is not empty; name a new folder", folder)
    files = {path.name: path.read_bytes() for path in source.iterdir() if path.is_file()}
    files["config.sh"] = full_config(source).encode()
    files["run.sh"] = (root() / "egs/template/run.sh").read_bytes()
    scripts = shlex.quote(sysconfig.get_path("scripts"))
    files["path.sh"] = (
        f"# run.sh reads this first. It finds asr-fst when no environment is active.\nPATH=$PATH:{scripts}\n".encode()
    )
    folder.mkdir(parents=True, exist_ok=True)
    for file, content in files.items():
        (folder / file).write_bytes(content)
    (folder / "run.sh").chmod((folder / "run.sh").stat().st_mode | 0o111)
