"""Reads and writes config.sh, which is a shell script that sets a recipe's settings."""

import os
import re
import shlex
import subprocess
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple, get_args

from asr_fst.errors import InputError
from asr_fst.recipe.settings import RecipeSettings
from asr_fst.settings import option_name
from asr_fst.textio import read_text

FIELDS = {item.name: item for item in fields(RecipeSettings)}
RETIRED = ("frame_shift",)  # accepted, since copied recipes have it; a model knows its own

_ASSIGNMENT = re.compile(r"\s*([a-z][a-z0-9_-]*)(\s*)=(.*)")
_TWO_WORDS = re.compile(r"""[^"'$\\(;\s]*\s+[^#\s]""")
_PLAIN_LINE = re.compile(r"""([a-z_]+)=((?:"[^"$]*"|'[^']*'|[^\s"'$])*)\s*(#.*)?""")
_HEADER = """# shellcheck shell=bash disable=SC2034
# The recipe's settings. `run.sh --some-name VALUE` overrides some_name for one run.
# A relative path here starts from this folder. A lexicon, word list, text or LM may also be a URL, or corpus:NAME
# for a file that prepare.py took from the corpus.
"""
# Runs the text $1, and then prints the variables named after it, and the environment.
_READER = """trap 'echo "this failed: $BASH_COMMAND" >&2; exit 1' ERR; eval "$1" >&2; shift
for _name; do printf '%s\\0' "${!_name}"; done; env -0"""


def as_text(value: Any) -> str:
    """A value as config.sh has it."""
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else f"{value:.12g}" if isinstance(value, float) else str(value)


def kinds_of(name: str) -> tuple[Any, ...]:
    return get_args(FIELDS[name].type) or (FIELDS[name].type,)


def as_value(name: str, text: str) -> Any:
    kind, *optional = kinds_of(name)
    try:
        return None if optional and not text else {"true": True, "false": False}[text] if kind is bool else kind(text)
    except (KeyError, ValueError):
        wanted = {bool: "true or false", int: "a whole number", float: "a number"}[kind]
        raise InputError(f"{option_name(name)} is {wanted}, not {text!r}") from None


class Config(NamedTuple):
    values: dict[str, str]  # of every setting
    exported: dict[str, str]  # the environment variables that the script sets


def _check_lines(text: str, path: Path) -> None:
    for number, line in enumerate(text.split("\n"), 1):
        if not (match := _ASSIGNMENT.match(line)):
            continue
        name, space, value = match.groups()
        if space or _TWO_WORDS.match(value):
            raise InputError(
                "write name=value with no space around =, and put a value with spaces in quotes", path, number
            )
        if name not in (*FIELDS, *RETIRED) and not re.search(rf"\$\{{?{name}\b", text):
            raise InputError(f"there is no setting {name}; --help lists the settings", path, number)
    if (syntax := subprocess.run(["bash", "-n"], input=text.encode(), capture_output=True)).returncode:
        raise InputError(f"{path}, " + syntax.stderr.decode(errors="replace").split("\n")[0].removeprefix("bash: "))


def read_config(path: Path, variables: Mapping[str, Path]) -> Config:
    """Runs the script, in which the defaults and `variables` are set."""
    _check_lines(text := read_text(path), path)
    start = {name: as_text(item.default) for name, item in FIELDS.items()} | {k: str(v) for k, v in variables.items()}
    script = "".join(f"{name}={shlex.quote(value)}\n" for name, value in start.items()) + text + "\n:"
    done = subprocess.run(["bash", "-c", _READER, str(path), script, *FIELDS], stdout=subprocess.PIPE)
    if done.returncode or not done.stdout:
        raise InputError("this script did not run to its end", path)
    parts = os.fsdecode(done.stdout).split("\0")[:-1]
    environment = dict(part.split("=", 1) for part in parts[len(FIELDS) :])
    changed = (name for name in environment if environment[name] != os.environ.get(name) and name.isidentifier())
    exported = {name: environment[name] for name in changed if name not in ("_", "SHLVL", "PWD", "OLDPWD", *start)}
    return Config(dict(zip(FIELDS, parts, strict=False)), exported)


def list_settings(line_format: str, section_format: str, values: Mapping[str, str]) -> str:
    """A line for each setting under its section's title. `values` says how each is shown."""
    lines = []
    for name, item in FIELDS.items():
        lines += [section_format.format(item.metadata["section"])] if "section" in item.metadata else []
        lines.append(line_format.format(values[name], item.metadata["help"]))
    return "\n".join(lines) + "\n"


def full_config(text: str) -> str:
    """A config.sh that lists every setting, with the values that `text` gives."""
    lines = [line for line in text.split("\n") if line.strip() and not line.startswith("#")]
    if not all(matches := [_PLAIN_LINE.fullmatch(line) for line in lines]):
        return text  # It is a script, in which order matters.
    values = {name: as_text(item.default) for name, item in FIELDS.items()} | {m[1]: m[2] for m in matches if m}
    return _HEADER + list_settings("{:21} # {}", "\n## {}", {name: f"{name}={value}" for name, value in values.items()})
