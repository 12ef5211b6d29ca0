"""Shows how far long work has come."""

import logging
import sys
import time
from collections.abc import Iterator
from typing import Protocol, TypeVar

Item = TypeVar("Item", covariant=True)
_LOG_INTERVAL = 30.0  # seconds


class _Counted(Protocol[Item]):
    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Item]: ...


def progress(items: _Counted[Item], what: str, unit: str = "utterances") -> Iterator[Item]:
    """The items, with a bar on a terminal, and now and then a plain line in a log."""
    if sys.stderr.isatty():
        from tqdm import tqdm

        yield from tqdm(items, what, unit=f" {unit}", leave=False, delay=1)
        return
    said = time.monotonic()
    for done, item in enumerate(items):
        if time.monotonic() > said + _LOG_INTERVAL:
            said = time.monotonic()
            logging.getLogger(__name__).info("%s: %d of %d %s", what, done, len(items), unit)
        yield item
