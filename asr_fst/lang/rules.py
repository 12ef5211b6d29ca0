"""The cleaning rules that a lang dir stores, and letter case."""

import json
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from asr_fst.errors import InputError
from asr_fst.io.store import stored_json

VERSION = 1
RULES_FILE = "cleaning.json"
UNSPACED_LANGUAGES = ("zh", "yue", "ja", "th", "lo", "km", "my")
_LANGUAGE = re.compile(r"([a-zA-Z]{2,3})((?:[-_][a-zA-Z0-9]{2,8})*)")
_ALIASES = {"cmn": "zh", "tl": "fil", "tgl": "fil", "ger": "de", "fre": "fr", "chi": "zh", "dut": "nl", "per": "fa"}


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


def language_tag(code: str) -> str:
    """An ISO 639 code, perhaps with a region or script, as ICU writes it: `deu` gives `de`, and `pt-BR` `pt_BR`."""
    if not code:
        return ""
    if not (match := _LANGUAGE.fullmatch(code)):
        raise InputError(f"--language is an ISO 639 code, such as en, de or pt-BR, not {code[:40]!r}")
    language = _ALIASES.get(match[1].lower(), match[1].lower())
    if len(language) == 3:
        from icu4py.locale import Locale

        language = Locale(language).language
    return language + match[2].replace("-", "_")


def base_language(tag: str) -> str:
    return tag.partition("_")[0]


def has_dotless_i(counts: Mapping[str, int]) -> bool:
    """Whether these words are of Turkish or its like, where one in four has ı or İ, and not just a name or two."""
    telling = (
        n for word, n in counts.items() if not word.isascii() and {*unicodedata.normalize("NFC", word)} & {*"ıİ"}
    )
    return 25 * sum(telling) > sum(counts.values())


def lower(text: str, dotless_i: bool) -> str:
    """Python alone would leave İ with a second dot."""
    return (text.replace("I", "ı") if dotless_i else text).replace("İ", "i").lower()


def upper(text: str, dotless_i: bool) -> str:
    return (text.replace("i", "İ") if dotless_i else text).upper()


def caseless(word: str, dotless_i: bool) -> str:
    """The same for words that differ only in case or in Unicode form."""
    return lower(unicodedata.normalize("NFC", word), dotless_i).casefold()
