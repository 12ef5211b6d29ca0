"""The utterances of a corpus as a table, which makes an object only for the one that is asked for."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from asr_fst.fst.core import offsets_of
from asr_fst.io.store import copied
from asr_fst.jobs.shards import shard_slice
from asr_fst.lang.transcripts import Transcripts

_NUMBERS = [(name, np.int32) for name in ("name", "speaker", "part", "start", "length")]
_ROW = np.dtype([*_NUMBERS, ("checksum", np.uint32), ("speed", np.float64)])


@dataclass(frozen=True, eq=False)
class Utterance:
    """One utterance at one speed. `frames` is float16, frames x bins."""

    id: str
    speaker: str
    words: tuple[str, ...]
    speed: float
    frames: np.ndarray

    @cached_property
    def mean(self) -> np.ndarray:
        return self.frames.sum(0, np.float64) / max(len(self.frames), 1)


class Part(NamedTuple):
    """Some utterances as they are stored, with their frames end to end."""

    ids: np.ndarray  # UTF-8 bytes, as are `speakers` and `text`
    speakers: np.ndarray
    speeds: np.ndarray
    lengths: np.ndarray
    checksums: np.ndarray  # of each one's frames
    text: np.ndarray  # a line for each; empty where the id is that of the one before
    frames: np.ndarray

    @classmethod
    def listing(cls, rows: Sequence[tuple[str, str, Sequence[str], float, int]], frames: np.ndarray) -> "Part":
        """From each one's id, speaker, words, speed and length, with no checksums."""
        ids, speakers, _, speeds, lengths = ([row[column] for row in rows] for column in range(5))
        lines = ("" if index and ids[index - 1] == ids[index] else " ".join(row[2]) for index, row in enumerate(rows))
        text = np.frombuffer("".join(line + "\n" for line in lines).encode(), np.uint8)
        names = [np.array([str(name).encode() for name in column], "S") for column in (ids, speakers)]
        numbers = np.array(speeds, np.float64), np.array(lengths, np.int32), np.zeros(len(rows), np.uint32)
        return cls(names[0], names[1], *numbers, text, frames)

    @classmethod
    def of(cls, utterances: Sequence[Utterance], bins: int) -> "Part":
        frames = np.concatenate([np.empty((0, bins)), *(u.frames for u in utterances)], dtype=np.float16)
        part = cls.listing([(u.id, u.speaker, u.words, u.speed, len(u.frames)) for u in utterances], frames)
        part.checksums[:] = [zlib.crc32(own.data) for own in np.split(frames, part.lengths.cumsum())[:-1]]
        return part


@dataclass(frozen=True, eq=False, repr=False)
class Utterances:
    """A sequence of utterances. A row's `name` is its place in `ids` and `transcripts`, which all subsets share."""

    rows: np.ndarray
    ids: np.ndarray  # sorted, as are `speakers`
    speakers: np.ndarray
    transcripts: Transcripts
    frames: Sequence[np.ndarray]  # of each part

    @classmethod
    def of_parts(cls, parts: Sequence[Part]) -> "Utterances":
        """In order of id and speed."""

        def joined(column: str) -> np.ndarray:
            return np.concatenate([copied(getattr(part, column)) for part in parts])

        sizes = [len(part.ids) for part in parts]
        rows = np.empty(sum(sizes), _ROW)
        ids, first, rows["name"] = np.unique(joined("ids"), return_index=True, return_inverse=True)
        speakers, rows["speaker"] = np.unique(joined("speakers"), return_inverse=True)
        rows["speed"], rows["length"], rows["checksum"] = map(joined, ("speeds", "lengths", "checksums"))
        rows["part"] = np.arange(len(parts)).repeat(sizes)
        rows["start"] = np.concatenate([offsets_of(part.lengths)[:-1] for part in parts])
        transcripts = Transcripts.of_blocks(copied(part.text).tobytes() for part in parts).take(first)
        rows = rows[np.lexsort([rows["speed"], rows["name"]])]
        return cls(rows, ids, speakers, transcripts, [part.frames for part in parts])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Utterance:
        name, speaker, part, start, length, _, speed = self.rows[index].item()
        frames = copied(self.frames[part][start : start + length])
        return Utterance(
            self.ids[name].decode(), self.speakers[speaker].decode(), self.transcripts[name], speed, frames
        )

    def __iter__(self) -> Iterator[Utterance]:
        return map(self.__getitem__, range(len(self)))

    def take(self, chosen: np.ndarray | slice) -> "Utterances":
        """Those of a slice, of a mask or of some indices."""
        return replace(self, rows=self.rows[chosen])

    def shard(self, shard: str | None) -> "Utterances":
        return self.take(shard_slice(len(self), shard))

    def spread(self, count: int) -> "Utterances":
        """At most so many, evenly spaced."""
        return self.take(slice(None, None, max(-(-len(self) // count), 1)))

    @property
    def lengths(self) -> np.ndarray:
        """In frames."""
        return self.rows["length"].astype(np.int64)

    @property
    def words(self) -> Transcripts:
        """Each one's transcript, without a look at its frames."""
        return self.transcripts.take(self.rows["name"])

    def names(self) -> list[str]:
        return [name.decode() for name in self.ids[self.rows["name"]].tolist()]
