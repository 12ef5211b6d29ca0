"""A setting is a field of a dataclass, with its default, its help and its limits. Options and checks follow from it."""

from dataclasses import field, fields
from typing import Any

from asr_fst.errors import InputError


def setting(default: Any, text: str, **more: Any) -> Any:
    return field(default=default, metadata={"help": text, **more})


def number(default: float | None, low: float, high: float, text: str, **more: Any) -> Any:
    return setting(default, text, range=(low, high), **more)


def choice(*choices: str, text: str, **more: Any) -> Any:
    """The first is the default."""
    return setting(choices[0], text, choices=choices, **more)


def option_name(name: str) -> str:
    return "--" + name.replace("_", "-")


def check_limits(settings: Any) -> None:
    for item in fields(settings):
        value, option = getattr(settings, item.name), option_name(item.name)
        if (choices := item.metadata.get("choices")) and value not in choices:
            raise InputError(f"{option} is {value}; it must be one of {', '.join(filter(None, choices))}")
        if (bounds := item.metadata.get("range")) and value is not None and not bounds[0] <= value <= bounds[1]:
            raise InputError(f"{option} is {value}; it must be from {bounds[0]:g} to {bounds[1]:g}")
