"""Speech recognition recipes on weighted finite-state transducers.

The public names are listed in __init__.pyi, where editors and type checkers find them. Each is imported when it is
first used, so that a command pays only for what it needs.
"""

import importlib
from pathlib import Path
from typing import Any

_IMPORTS = [line.split() for line in Path(__file__).with_suffix(".pyi").read_text().splitlines()]
_MODULES = {words[3]: words[1] for words in _IMPORTS if words[:1] == ["from"]}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(_MODULES[name]), name)
    return value


def __dir__() -> list[str]:
    return __all__
