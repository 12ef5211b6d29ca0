"""One call of run.sh: its recipe, its stages, and the settings that config.sh and the command line add up to."""

import json
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from asr_fst.errors import InputError
from asr_fst.hmm.units import is_model_dir
from asr_fst.hub.names import split_name
from asr_fst.recipe.config import FIELDS, RETIRED, as_text, as_value, kinds_of, list_settings, read_config
from asr_fst.recipe.layout import STAGES, Place
from asr_fst.recipe.recipes import find_recipe, is_installed, recipe_names, root
from asr_fst.recipe.settings import OF_NETWORK, OF_TRAINING, RecipeSettings
from asr_fst.settings import option_name

RUN_VARIABLE = "ASR_FST_RUN"  # hands the run from run.sh to its steps
_OWN_OPTIONS = ("recipe", "stage", "stop_stage", "work_dir")
_USAGE = """Usage: run.sh [--recipe NAME|DIR] [--stage N] [--stop-stage M] [--work-dir DIR] [--SETTING VALUE]...
       run.sh --test [PYTEST_OPTION]...

Runs a recipe from stage N to stage M, and skips what is up to date.
Stages: {stages}.
Recipes: {recipes}. The default is demo.
Outputs go to data/ and exp/ in the work dir, which by default is the recipe's folder.

The settings of {recipe}, from its config.sh:
"""


def is_url(text: str) -> bool:
    return text.startswith(("http://", "https://"))


def _parse_options(arguments: Sequence[str]) -> dict[str, str]:
    """`--some-name VALUE` and `--some-name=VALUE`, as in Kaldi. A setting that is true or false needs no value."""
    given, rest = {}, list(arguments)
    while rest:
        option, equals, value = rest.pop(0).partition("=")
        name = "help" if option == "-h" else option.removeprefix("--").replace("-", "_")
        if not option.startswith("-"):
            raise InputError(f"unexpected argument {option!r}; options look like --corpus DIR")
        if name not in (*FIELDS, *RETIRED, *_OWN_OPTIONS, "help"):
            raise InputError(f"there is no option {option}; --help lists the options")
        is_switch = name in FIELDS and bool in kinds_of(name) and (not rest or rest[0].startswith("-"))
        if not equals and not rest and not is_switch and name != "help":
            raise InputError(f"{option} needs a value")
        given[name] = value if equals else "true" if is_switch or name == "help" else rest.pop(0)
    return given


def _overruled(given: dict[str, str]) -> set[str]:
    """The settings of config.sh that give way to another on the command line."""
    names = set()
    if "lm_text" in given:
        names |= {"lm", "big_lm"} | (set() if given.get("lm") or given.get("big_lm") else {"vocabulary"})
    if "unit" in given:
        names.add("lexicon")
    if given.get("pretrained"):
        names |= {*OF_TRAINING}
    if given.get("encoder") or given.get("init"):
        names |= {*OF_NETWORK, "pretrained"}
    if given.get("pretrained") or (given.get("init") and not is_model_dir(given["init"])):
        names |= {"lexicon", "unit", "lang_options", "topology", "open_vocabulary", "lm_weight", "lm_weights"}
    return names - given.keys()


def _located(name: str, text: str, home: Path, recipe: Path, work: Path) -> str:
    """The value with its paths made absolute. They start from `home`, or from either place if they may be names."""

    def if_path(word: str, test: str) -> str:
        paths = (Path(folder, word) for folder in (Path.cwd(), recipe) if word)
        return str(next((path for path in paths if getattr(os.path, test)(path)), word))

    kind = FIELDS[name].metadata.get("kind")
    if kind == "file" and text.startswith("corpus:"):
        return str(Place.CORPUS_FILES.at(work) / text.removeprefix("corpus:"))
    if kind == "file" and text and not is_url(text):
        return str(home / text)
    if kind == "options":
        try:
            words = [
                part for word in shlex.split(text) for part in (word.split("=", 1) if word[:2] == "--" else [word])
            ]
        except ValueError:
            raise InputError(f"the quotes do not match in {option_name(name)} {text}") from None
        return shlex.join(if_path(word, "isfile") for word in words)
    if kind == "model":
        model = split_name(text)[0]
        return if_path(model, "isdir") + text.removeprefix(model)
    return if_path(text, "isfile") if name == "topology" else text


def _stages(given: dict[str, str]) -> range:
    first, last = given.get("stage", "0"), given.get("stop_stage", "9")
    for option, text in (("--stage", first), ("--stop-stage", last)):
        if not re.fullmatch("[0-9]", text):
            raise InputError(f"{option} is a number from 0 to 9, not {text!r}")
    if first > last:
        raise InputError(f"--stage {first} comes after --stop-stage {last}")
    return range(int(first), int(last) + 1)


@dataclass(frozen=True)
class Run:
    """`given` are the options on the command line, and `exported` the environment variables that config.sh sets."""

    recipe: Path
    work: Path
    stages: range
    settings: RecipeSettings
    given: dict[str, str]
    exported: dict[str, str]

    @classmethod
    def from_arguments(cls, arguments: Sequence[str]) -> "Run":
        given = _parse_options(arguments)
        recipe = find_recipe(given.get("recipe", "demo"))
        # Nothing is written into an installed package.
        work = Path(given.get("work_dir") or (recipe.name if is_installed(recipe) else recipe)).resolve()
        config = read_config(recipe / "config.sh", {"root": root(), "recipe": recipe})
        texts = config.values | {name: as_text(FIELDS[name].default) for name in _overruled(given)} | given
        homes = {name: Path.cwd() if name in given else recipe for name in FIELDS}
        values = {name: as_value(name, _located(name, texts[name], homes[name], recipe, work)) for name in FIELDS}
        return cls(recipe, work, _stages(given), RecipeSettings(**values).completed(), given, config.exported)

    def usage(self) -> str:
        stages = ", ".join(f"{number} {name}" for number, name in enumerate(STAGES))
        shown = {
            name: option_name(name) + " " + (as_text(value) or '""') for name, value in asdict(self.settings).items()
        }
        local = f"{Place.CORPUS_FILES.at(self.work)}/"
        head = _USAGE.format(stages=stages, recipes=" ".join(recipe_names()), recipe=self.recipe.name)
        return head + list_settings(
            "  {:30} {}", "\n{}", {name: text.replace(local, "corpus:") for name, text in shown.items()}
        )

    def for_steps(self) -> str:
        return json.dumps([str(self.work), asdict(self.settings)])


def current_run() -> tuple[Path, RecipeSettings]:
    """The work dir and the settings of the run.sh that started this process."""
    if RUN_VARIABLE not in os.environ:
        raise InputError("this is for the stages of run.sh; use `asr-fst job` elsewhere")
    work, values = json.loads(os.environ[RUN_VARIABLE])
    return Path(work), RecipeSettings(**values)
