"""The record of a training run: log.jsonl, TensorBoard's files, and a line for each epoch."""

import importlib.util
import json
import logging
from pathlib import Path
from typing import Any

from tqdm import tqdm

from asr_fst.jobs.atomic import atomic_file

LOG_FILE, BOARD_FOLDER = "log.jsonl", "tensorboard"
logger = logging.getLogger(__name__)


class History:
    """Shows and writes the epochs of a run. A resumed run writes the files anew, so no epoch appears twice."""

    def __init__(self, folder: Path, epochs: int, earlier: list[dict[str, Any]]) -> None:
        self._folder, self._rows = folder, list(earlier)
        self._bar = tqdm(
            total=epochs,
            initial=len(earlier),
            disable=None,
            leave=False,
            bar_format="training {l_bar}{bar}| epoch {n:.1f}/{total} [{elapsed}<{remaining}{postfix}]",
        )
        self._board: Any = None
        if importlib.util.find_spec("tensorboard"):
            from torch.utils.tensorboard import SummaryWriter

            for stale in folder.glob(f"{BOARD_FOLDER}/events.out.tfevents.*"):
                stale.unlink()
            self._board = SummaryWriter(str(folder / BOARD_FOLDER))
        self._write(earlier)

    def show(self, epochs_done: float, rows: list[dict[str, Any]]) -> None:
        self._bar.update(epochs_done - self._bar.n)
        for row in rows[len(self._rows) :]:
            self._add(row)

    def _add(self, row: dict[str, Any]) -> None:
        self._rows.append(row)
        self._write([row])
        losses = ", ".join(f"{name[:-5]} loss {value:.4f}" for name, value in row.items() if name.endswith("_loss"))
        if self._bar.disable:
            logger.info("epoch %d/%d: %s, %.1f s", row["epoch"], self._bar.total, losses, row["seconds"])
        self._bar.set_postfix_str(losses)

    def _write(self, new: list[dict[str, Any]]) -> None:
        with atomic_file(self._folder / LOG_FILE) as partial:
            partial.write_text("".join(json.dumps(row) + "\n" for row in self._rows))
        if self._board:
            for row in new:
                for name in row.keys() - {"epoch"}:
                    self._board.add_scalar(name, row[name], row["epoch"])
            self._board.flush()

    def close(self) -> None:
        self._bar.close()
        if self._board:
            self._board.close()
