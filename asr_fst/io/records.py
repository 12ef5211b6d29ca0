"""The small JSON files in which jobs keep their state."""

import json
from pathlib import Path
from typing import Any

from asr_fst.jobs.atomic import atomic_file

VERSION = 1


def read_record(path: Path) -> dict[str, Any]:
    """Empty if the record is missing, damaged or of another version: the work is then simply done again."""
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return record if isinstance(record, dict) and record.get("version") == VERSION else {}


def write_record(path: Path, **values: Any) -> None:
    with atomic_file(path) as partial:
        partial.write_text(json.dumps({"version": VERSION, **values}) + "\n")
