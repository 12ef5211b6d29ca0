"""Reads one shard of a data dir. Other shards' lines are passed over, and not parsed."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from asr_fst.data.datadir import RECORDINGS, SUPERVISIONS, DataDir, check_data_dir, check_same_ids
from asr_fst.data.manifests import parse_line, parse_recording, parse_supervision
from asr_fst.jobs.shards import shard_slice
from asr_fst.textio import read_blocks, split_fields, transcripts_of

_FIRST_FIELD = re.compile(rb"\n[ \t]*([^ \t\n]+)")
_PLAIN_ID = re.compile(rb'\n\{"id": "([^"\\\n]*)"')  # as `DataDir.save` writes it


def _lines(block: bytes) -> list[bytes]:
    return block.removesuffix(b"\n").split(b"\n")


def _own_lines(path: Path, shard: str) -> Iterator[tuple[int, str]]:
    sizes = [block.count(b"\n", 0, -1) + 1 for block in read_blocks(path)]
    own, first = shard_slice(sum(sizes), shard), 0
    for size, block in zip(sizes, read_blocks(path), strict=True):
        if first >= own.stop:
            break
        if first + size > own.start:
            lines = islice(enumerate(_lines(block), first + 1), max(own.start - first, 0), own.stop - first)
            yield from ((number, line.decode()) for number, line in lines if line.strip())
        first += size


def _lines_near(path: Path, key: re.Pattern[bytes], names: set[str]) -> Iterator[tuple[int, str]]:
    """The lines of each block that has one of these names, or a line in which `key` finds none."""
    wanted, first = set(map(str.encode, names)), 1
    for block in read_blocks(path):
        keys, size = key.findall(b"\n" + block), block.count(b"\n", 0, -1) + 1
        if len(keys) < size or not wanted.isdisjoint(keys):
            yield from ((number, line.decode()) for number, line in enumerate(_lines(block), first) if line.strip())
        first += size


def load_shard(folder: Path, shard: str | None) -> DataDir:
    """Part I of N, for the `shard` "I/N", and all for None."""
    if not shard:
        return DataDir.load(folder)
    check_data_dir(folder)
    path = folder / SUPERVISIONS
    segments = [parse_line(text, parse_supervision, path, line) for line, text in _own_lines(path, shard)]
    names, used, path = {s.id for s in segments}, {s.recording_id for s in segments}, folder / RECORDINGS
    recordings = (parse_line(text, parse_recording, path, line) for line, text in _lines_near(path, _PLAIN_ID, used))
    rows = ((line, split_fields(text)) for line, text in _lines_near(folder / "text", _FIRST_FIELD, names))
    texts = transcripts_of(((line, fields) for line, fields in rows if fields[0] in names), folder / "text")
    check_same_ids(texts.keys(), names, folder)
    return DataDir.of(recordings, segments).with_texts(texts)
