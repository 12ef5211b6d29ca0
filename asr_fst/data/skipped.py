"""The entries of a corpus that are left out: their causes, a summary, and the list in skipped.txt."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from asr_fst.errors import InputError

log = logging.getLogger(__name__)

SKIPPED = "skipped.txt"


class Cause(Enum):
    MISSING_AUDIO = "missing audio"
    UNREADABLE_AUDIO = "unreadable audio"
    NO_TRANSCRIPT = "no transcript"
    TIMES = "bad times"
    CHANNEL = "bad channel"
    REPEATED = "repeated id"
    MALFORMED = "malformed entry"


class EntryError(InputError):
    """A fault of one entry. Any other `InputError` counts as a malformed entry."""

    def __init__(self, cause: Cause, message: str) -> None:
        super().__init__(message)
        self.cause = cause


class Skipped(NamedTuple):
    name: str  # of the utterance or, where that is not known, of its audio or its place
    cause: Cause
    message: str


def warn_of_skipped(skipped: Iterable[Skipped], kept: int) -> None:
    """A line for each cause, the most common first."""
    messages = defaultdict(list)
    for entry in skipped:
        messages[entry.cause].append(entry.message)
    total = kept + sum(map(len, messages.values()))
    for cause, found in sorted(messages.items(), key=lambda item: -len(item[1])):
        example = "such as " * (len(found) > 1) + found[0]
        log.warning("%s: %s of %s left out: %s", cause.value, f"{len(found):,}", f"{total:,}", example)


def write_skipped(path: Path, skipped: Iterable[Skipped]) -> None:
    """Lines of `name<TAB>cause: message`."""
    rows = ((entry.name, f"{entry.cause.value}: {entry.message}") for entry in skipped)
    text = "".join("\t".join(re.sub(r"\s", " ", cell) for cell in row) + "\n" for row in rows)
    path.write_text(text, encoding="utf-8", errors="backslashreplace")
