"""What becomes of the run that a model dir already holds: it goes on, or is kept beside the new one."""

import logging
import shutil
from collections.abc import Callable, Container
from pathlib import Path
from typing import Any

from asr_fst.graph.graph import GRAPH_FILE
from asr_fst.hmm.units import HMMS_FILE, MODEL_FILE, TREE_FILE, read_model_json
from asr_fst.jobs.outputs import check_dir, keep_beside
from asr_fst.nn.model_dir import WEIGHTS_FILE
from asr_fst.nn.settings import LACKED_AT_FIRST
from asr_fst.settings import option_name
from asr_fst.train.checkpoints import CHECKPOINT, TIED_CHECKPOINT, Description, load_checkpoint
from asr_fst.train.history import BOARD_FOLDER, LOG_FILE

logger = logging.getLogger(__name__)

_MODEL = (MODEL_FILE, WEIGHTS_FILE, HMMS_FILE, TREE_FILE)
_RUN = (LOG_FILE, BOARD_FOLDER, TIED_CHECKPOINT, CHECKPOINT)

# For a setting that older checkpoints lack, the value that their runs had in effect.
BEFORE_IT_EXISTED: dict[str, Any] = LACKED_AT_FIRST | dict.fromkeys(("anchor", "join", "pauses", "gain"), 0.0)
BEFORE_IT_EXISTED |= {"mmi_histories": 1000, "init": "nothing"}


def check_model_dir(folder: Path) -> None:
    """Refuses a folder that holds other things than a run."""
    if (folder / WEIGHTS_FILE).exists() and (folder / MODEL_FILE).exists():
        read_model_json(folder)
    elif {path.name for path in folder.glob("[!.]*")} - {LOG_FILE, BOARD_FOLDER} or folder.is_file():
        check_dir(folder, CHECKPOINT)


def _say(name: str, before: Any, now: Any) -> str:
    return f"{name} changed" if " " in name else f"{option_name(name)} was {before} and is {now}"


def make_way(
    folder: Path, now: Description, given: Container[str], describe_old: Callable[[dict[str, Any]], Description | None]
) -> Description | None:
    """Readies the folder for the run `now`, and returns the description to train by; None if the model is there.

    A run that goes on keeps lacking the settings that came after it began, unless the user has `given` them.
    """
    state = load_checkpoint(folder / CHECKPOINT) if (folder / CHECKPOINT).exists() else None
    before = state and (state.get("run") or describe_old(state))
    finished, goes_on = (folder / MODEL_FILE).exists(), False
    if before:
        lacked = {name for name in now if name not in before and name not in given}
        before = dict.fromkeys(now, "not recorded") | BEFORE_IT_EXISTED | before
        changed = [name for name in now if name not in lacked and before[name] != now[name]]
        if finished and not changed:
            return None
        goes_on = set(changed) <= {"epochs", "column_prior"} and before["epochs"] <= now["epochs"]
        cause = "; ".join(_say(name, before[name], now[name]) for name in changed)
        now = {
            name: value for name, value in now.items() if not (goes_on and name in lacked & BEFORE_IT_EXISTED.keys())
        }
    else:
        cause = "its checkpoint is of other data or settings" if state else "it has no checkpoint to go on from"
    stale = [*_MODEL, *([] if goes_on else _RUN)]
    if goes_on and state and _has_stale_tied_checkpoint(folder, state):
        stale.append(TIED_CHECKPOINT)
    graph = ["graph"] * (folder / "graph" / GRAPH_FILE).exists()
    if stale := [name for name in stale + graph * (not goes_on) if (folder / name).exists()]:
        kept = keep_beside(folder, [name for name in (*_MODEL, *_RUN, *graph) if (folder / name).exists()])
        outcome = "goes on from its checkpoint" if goes_on else "starts afresh"
        logger.warning(
            "%s: %s. Training %s, and the earlier model is kept in %s",
            folder,
            cause or "the run was cut short",
            outcome,
            kept,
        )
        for path in (folder / name for name in stale):
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    return now


def _has_stale_tied_checkpoint(folder: Path, state: dict[str, Any]) -> bool:
    """Version 1 left the tied checkpoint of one run beside the first checkpoint of the next."""
    path = folder / TIED_CHECKPOINT
    return "identity" in state and path.exists() and load_checkpoint(path).get("identity") != state["identity"]
