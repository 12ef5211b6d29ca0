"""The output of `fit-transcripts`: how well each transcript of a training set fits its audio. It needs no torch."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from asr_fst.io.store import stored_json

VERSION = 1
MARKER, SUSPECTS, EMISSIONS = "fit.json", "suspects.txt", "emissions.npz"
NO_PRONUNCIATION, TOO_SHORT, TOO_LONG = "a word has no pronunciation", "too short for its transcript", "too long"
LISTED = 8  # of the worst utterances, whose emissions are kept so that the report can show what is heard in them


@dataclass(frozen=True)
class Fit:
    """Of a set's `utterances`, those that were checked are in `misfits`, the worst first, or in `left_out`."""

    utterances: int
    misfits: dict[str, float]
    left_out: dict[str, str]  # the cause for each
    suspects: list[str]
    sample: list[str]  # drawn at random, to count errors on

    @property
    def checked(self) -> int:
        return len(self.misfits) + len(self.left_out)

    def save(self, folder: Path) -> None:
        (folder / SUSPECTS).write_text("".join(f"{name}\n" for name in self.suspects), encoding="utf-8")
        text = json.dumps({"version": VERSION, **asdict(self)}, indent=1, ensure_ascii=False)
        (folder / MARKER).write_text(text + "\n", encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "Fit":
        with stored_json(folder / MARKER, "fit", VERSION, "fit-transcripts") as values:
            return cls(**{name: value for name, value in values.items() if name != "version"})
