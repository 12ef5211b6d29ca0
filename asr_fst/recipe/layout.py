"""Which stage of run.sh makes which part of a work dir."""

import re
from pathlib import Path

_MAKERS = [
    (r"data/(train|dev|test|local)", "0 (data)"),
    (r"data/fbank", "1 (features)"),
    (r"data/lang", "2 (lang)"),
    (r"data/lm", "3 (LM)"),
    (r"exp/graph", "4 (graph)"),
    (r"exp/(model|align_\w+)", "5 (train)"),
    (r"exp/(emissions|decode_\w+)", "6 (decode)"),
    (r"exp/rescore_\w+", "7 (rescore)"),
    (r"exp/(export|blob_\w+)", "8 (export)"),
]


def maker_hint(path: str | Path) -> str:
    """Words to add to a message about a missing path; none if no stage makes it."""
    found = [(m.start(), stage) for pattern, stage in _MAKERS for m in re.finditer(rf"(^|/){pattern}(/|$)", str(path))]
    return f"; stage {max(found)[1]} of run.sh makes it" if found else ""
