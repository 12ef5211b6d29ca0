"""Collects recordings and utterances from any kind of corpus, and checks each of them."""

import logging
import math
import os
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from lhotse import Recording, SupervisionSegment
from lhotse.utils import fastcopy

from asr_fst.data.datadir import DataDir
from asr_fst.data.recordings import describe
from asr_fst.errors import InputError
from asr_fst.lang.reserved import some, warn_of_odd_spaces

log = logging.getLogger(__name__)

MAX_OVERSHOOT = 0.5  # seconds by which a segment may pass the end of its recording, as in Kaldi
_SPACE = re.compile(r"[ \t\r\n]+")


@dataclass(frozen=True)
class Leniency:
    """What the user has allowed."""

    run_commands: bool = False
    skip_bad: bool = False


STRICT = Leniency()


def as_id(name: str) -> str:
    """A name without the spaces that would split it in a text file."""
    return _SPACE.sub("_", name.strip())


def find_audio(name: str, folders: Iterable[Path]) -> Path:
    """The file that `name` means, in the first of `folders` that has it."""
    for folder in folders:
        if os.path.isfile(path := folder / os.path.expanduser(name)):
            return path
    raise InputError(f"the audio file {name} does not exist")


class Builder:
    """Makes a data dir from `add_*` calls."""

    def __init__(self, leniency: Leniency = STRICT) -> None:
        self.leniency = leniency
        self.recordings: dict[str, Recording] = {}
        self.supervisions: dict[str, SupervisionSegment] = {}
        self._files: dict[str, Recording | str] = {}  # what each holds, or its fault; many rows may name one

    @contextmanager
    def at(self, path: Path, line: int | None = None) -> Iterator[None]:
        """Gives a fault in the block its place; it then stops the work, or only leaves this entry out."""
        try:
            yield
        except InputError as error:
            if not self.leniency.skip_bad:
                raise InputError(f"{error} (--skip-bad leaves such entries out)", path, line) from None
            log.warning("%s; left out", InputError(str(error), path, line))

    def add_recording(self, recording: Recording) -> None:
        if self.recordings.setdefault(recording.id, recording) != recording:
            raise InputError(f"{recording.id} appears twice, with different audio")

    def add_file(self, name: str, path: Path) -> None:
        if (source := os.path.realpath(path)) not in self._files:
            try:
                self._files[source] = describe(name, "file", source)
            except InputError as error:
                self._files[source] = str(error)
        if isinstance(found := self._files[source], str):
            raise InputError(found)
        self.add_recording(found if found.id == name else fastcopy(found, id=name))

    def allow_command(self, name: str, path: Path, line: int) -> None:
        """Stops unless the user has asked for commands to run."""
        if not self.leniency.run_commands:
            raise InputError(f"the audio of {name} is a command; if you trust it, add --run-commands", path, line)

    def add_command(self, name: str, command: str) -> None:
        """Audio that a shell command prints. It runs now, and again from the same folder when the audio is read."""
        self.add_recording(describe(name, "command", f"cd {shlex.quote(os.getcwd())} && {command}"))

    def add_utterance(
        self,
        name: str,
        text: str,
        speaker: str | None = None,
        recording: str | None = None,
        start: float = 0.0,
        end: float | None = None,
        channel: int | list[int] | None = None,
    ) -> None:
        """An utterance of a recording that was added before; by default, the whole recording of the same name."""
        audio = self.recordings[recording or name]
        duration = round((audio.duration if end is None else end) - start, 8)
        new = SupervisionSegment(name, audio.id, start, duration, channel, text, speaker=speaker or name)
        self.add_supervision(new)

    def add_supervision(self, given: SupervisionSegment) -> None:
        """The same, from lhotse's form, all of whose fields are kept."""
        name, audio = given.id, self.recordings[given.recording_id]
        start, end = given.start, given.start + given.duration
        if not (math.isfinite(start) and math.isfinite(end)) or start < 0:
            raise InputError(f"{name} has impossible times, {start} to {end}")
        if start >= audio.duration or end > audio.duration + MAX_OVERSHOOT:
            raise InputError(f"{name}, {start:.2f} to {end:.2f}, is outside {audio.id}, which lasts {audio.duration} s")
        if end <= start:
            raise InputError(f"the end of {name}, {end:.2f}, is before its start, {start:.2f}, or equal to it")
        duration = given.duration if end < audio.duration + 1e-8 else round(audio.duration - start, 8)
        if (channel := given.channel) is None:
            channel = audio.channel_ids if audio.num_channels > 1 else audio.channel_ids[0]
        if not all(c in audio.channel_ids for c in (channel if channel and isinstance(channel, list) else [channel])):
            have = ", ".join(map(str, audio.channel_ids))
            raise InputError(f"{name} is on channel {channel}, but {audio.id} has only {have} (they count from 0)")
        text = _SPACE.sub(" ", given.text).strip(" ")
        speaker = None if given.speaker is None else as_id(str(given.speaker))
        new = fastcopy(given, duration=duration, channel=channel, text=text, speaker=speaker)
        if self.supervisions.setdefault(name, new) != new:
            raise InputError(f"{name} appears twice, with different content")

    def finish(self, source: Path) -> DataDir:
        """The data dir of all that was added from `source`."""
        if not self.supervisions:
            raise InputError("found no utterance here", source)
        data = DataDir.of(self.recordings.values(), self.supervisions.values())
        usual = Counter(r.sampling_rate for r in data.recordings).most_common(1)[0][0]
        if odd := [f"{r.id} ({r.sampling_rate} Hz)" for r in data.recordings if r.sampling_rate != usual]:
            log.warning("most recordings are at %d Hz, but not %s; features are made at one rate", usual, some(odd))
        channels = {s.id: len(s.channel) for s in data.supervisions if isinstance(s.channel, list)}
        if mixed := [f"{name} ({count} channels)" for name, count in channels.items() if count > 1]:
            log.warning("features mix the channels of %s", some(mixed))
        if silent := [s.id for s in data.supervisions if not s.text]:
            log.warning("%d transcript(s) are empty, which stands for silence: %s", len(silent), some(silent))
        warn_of_odd_spaces(sorted({word for s in data.supervisions for word in s.text.split(" ")}), source)
        return data
