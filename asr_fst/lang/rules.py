"""The cleaning rules that a lang dir stores."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from asr_fst.io.store import stored_json
from asr_fst.lang.language import language_tag, lower, upper

VERSION = 1
RULES_FILE = "cleaning.json"


@dataclass(frozen=True)
class Rules:
    """What differs from one corpus to the next. cleaning.py has what is the same for all."""

    language: str = ""  # in which numbers are spelled
    case: str = "lower"  # or "upper", or "" to keep it
    dotless_i: bool = False  # whether I is the capital of ı, and İ that of i
    marks: str = ""  # punctuation and the like that count as letters
    split_scripts: bool = True  # whether text in a script without spaces is cut into words
    alphabet: str = ""  # all that a pretrained model can write

    @classmethod
    def load(cls, folder: Path) -> "Rules | None":
        """None for a lang dir that takes text as it is written."""
        if not (folder / RULES_FILE).exists():
            return None
        with stored_json(folder / RULES_FILE, "cleaning rules", VERSION, "prepare-lang") as found:
            if wrong := [name for name, usual in asdict(cls()).items() if type(found[name]) is not type(usual)]:
                raise ValueError(f"{wrong[0]} has the wrong type")
            if found["case"] not in ("lower", "upper", ""):
                raise ValueError("case must be lower, upper or empty")
            found["language"] = language_tag(found["language"])
            return cls(**{name: found[name] for name in asdict(cls())})

    def save(self, folder: Path) -> None:
        text = json.dumps({"version": VERSION, **asdict(self)}, indent=1, ensure_ascii=False)
        (folder / RULES_FILE).write_text(text + "\n", encoding="utf-8")

    def recased(self, text: str) -> str:
        if self.case == "upper":
            parts = text.split("ß") if "ß" in self.marks else [text]
            return "ß".join(upper(part, self.dotless_i) for part in parts)
        return lower(text, self.dotless_i) if self.case else text
