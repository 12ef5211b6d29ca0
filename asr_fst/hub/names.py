"""How users name a model, and the arithmetic that it runs in."""

import re
from pathlib import Path

PRECISIONS = ("auto", "bfloat16", "float32")
_NAME = re.compile(r"(.+?)(?:@([^@:]+))?(?::([\w-]+))?")


def split_name(name: str | Path) -> tuple[str, str, str]:
    """The three parts of NAME[@REVISION][:LANGUAGE]. A folder's name may itself have those marks."""
    match = None if Path(name).is_dir() else _NAME.fullmatch(str(name))
    return (match[1], match[2] or "", match[3] or "") if match else (str(name), "", "")
