"""The lines of lhotse's manifests. To import lhotse takes seconds, so it is left to what reads audio or cuts."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from asr_fst.errors import InputError
from asr_fst.textio import read_lines

if TYPE_CHECKING:
    import lhotse

Item = TypeVar("Item")


def _given(item: object) -> dict[str, Any]:
    return {name: value for name, value in vars(item).items() if value is not None}


@dataclass
class AudioSource:
    type: str
    channels: list[int]
    source: str
    video: Any = None


@dataclass
class Recording:
    id: str
    sources: list[AudioSource]
    sampling_rate: int
    num_samples: int
    duration: float
    channel_ids: list[int] = field(default_factory=list)
    transforms: list[dict[str, Any]] | None = None

    def __post_init__(self) -> None:
        self.channel_ids = self.channel_ids or sorted(c for source in self.sources for c in source.channels)

    @property
    def num_channels(self) -> int:
        return len(self.channel_ids)

    def to_dict(self) -> dict[str, Any]:
        return _given(self) | {"sources": list(map(_given, self.sources))}


@dataclass
class Supervision:
    id: str
    recording_id: str
    start: float
    duration: float
    channel: Any = 0  # a number, or a list of them
    text: str | None = None
    language: str | None = None
    speaker: str | None = None
    gender: str | None = None
    custom: dict[str, Any] | None = None
    alignment: dict[str, Any] | None = None

    @property
    def end(self) -> float:
        return round(self.start + self.duration, 8)

    def to_dict(self) -> dict[str, Any]:
        return _given(self)


def lhotse_recording(recording: Recording) -> "lhotse.Recording":
    import lhotse

    return lhotse.Recording.from_dict(recording.to_dict())


def lhotse_supervision(segment: Supervision) -> "lhotse.SupervisionSegment":
    """`custom` stays as it is written. lhotse guesses at the objects in it, and may write them back changed."""
    import lhotse

    return replace(lhotse.SupervisionSegment.from_dict(replace(segment, custom=None).to_dict()), custom=segment.custom)


def _check_types(numbers: list[Any], names: list[Any]) -> None:
    if not all(isinstance(n, int | float) for n in numbers) or not all(isinstance(n, str) for n in names):
        raise TypeError("a field has the wrong type")


def parse_recording(values: dict[str, Any]) -> Recording:
    values["sources"] = [AudioSource(**source) for source in values["sources"]]
    r = Recording(**values)
    _check_types([r.sampling_rate, r.num_samples, r.duration], [r.id, *(s.source for s in r.sources)])
    if r.transforms or any(source.video for source in r.sources):
        lhotse_recording(r)  # which checks them
    return r


def parse_supervision(values: dict[str, Any]) -> Supervision:
    s = Supervision(**values)
    _check_types([s.start, s.duration], [s.id, s.recording_id, s.text or ""])
    if s.alignment:
        lhotse_supervision(s)
    return s


def parse_line(
    text: str, parse: Callable[[dict[str, Any]], Item], path: Path | None = None, line: int | None = None
) -> Item:
    try:
        return parse(json.loads(text))
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError, AssertionError, RecursionError) as error:
        raise InputError(f"this is not a line of such a lhotse manifest ({error})", path, line) from None


def read_manifest(path: Path, parse: Callable[[dict[str, Any]], Item]) -> list[tuple[int, Item]]:
    """The items of a JSON-lines manifest, each with its line number."""
    return [(line, parse_line(text, parse, path, line)) for line, text in read_lines(path)]
