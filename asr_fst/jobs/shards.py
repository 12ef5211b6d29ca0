"""Divides work among jobs, and among a job's threads."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from asr_fst.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")


def parse_shard(shard: str) -> tuple[int, int]:
    """The I and N of "I/N"."""
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", shard)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"a shard is I/N with I from 1 to N, such as 2/8; found {shard!r}")
    return int(match[1]), int(match[2])


def shard_slice(size: int, shard: str | None) -> slice:
    """Part I of N nearly equal runs of so many items, or all for None. In order, the parts make up the whole."""
    index, count = parse_shard(shard or "1/1")
    return slice(size * (index - 1) // count, size * index // count)


def select_shard(items: Iterable[Item], shard: str | None) -> list[Item]:
    everything = list(items)
    return everything[shard_slice(len(everything), shard)]


def in_threads(work: Callable[[Item], Result], names: Sequence[Item], jobs: int) -> Iterator[Result]:
    """The results in order. Kernels release the GIL, so threads run side by side on one copy of a graph."""
    if jobs == 1:
        yield from map(work, names)
        return
    from collections import deque
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(jobs) as pool:
        running = deque(pool.submit(work, name) for name in names[: 8 * jobs])
        for name in names[8 * jobs :]:
            yield running.popleft().result()
            running.append(pool.submit(work, name))
        yield from (future.result() for future in running)
