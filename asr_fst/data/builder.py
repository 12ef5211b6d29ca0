"""Collects recordings and utterances from any kind of corpus, and checks each of them."""

import logging
import math
import os
import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from asr_fst.data.datadir import DataDir
from asr_fst.data.manifests import Recording, Supervision
from asr_fst.data.skipped import Cause, EntryError, Skipped, warn_of_skipped
from asr_fst.errors import InputError
from asr_fst.io.ark_audio import ArkEntry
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


def _describe(name: str, kind: str, source: str) -> Recording:
    from asr_fst.data.audio_sources import describe  # A data dir needs no decoder.

    return describe(name, kind, source)


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise EntryError(Cause.UNREADABLE_AUDIO, str(error)) from None


class Builder:
    """Makes a data dir from `add_*` calls."""

    def __init__(self, leniency: Leniency = STRICT) -> None:
        self.leniency = leniency
        self.recordings: dict[str, Recording] = {}
        self.supervisions: dict[str, Supervision] = {}
        self._files: dict[str, Recording | str] = {}  # what each holds, or its fault; many rows may name one
        self._skipped: list[Skipped] = []
        self._lost: dict[str, Skipped] = {}  # recordings that were left out

    def at(self, path: Path, line: int | None = None, name: str | None = None) -> AbstractContextManager[None]:
        """Gives a fault in the block its place; it then stops the work, or only leaves out this entry, `name`."""
        return self._placed(path, line, name or f"{path}:{line or ''}".rstrip(":"), self._skipped.append)

    def at_recording(self, path: Path, line: int, name: str) -> AbstractContextManager[None]:
        """The same for a recording, whose fault counts for each utterance in it."""
        return self._placed(path, line, name, lambda entry: self._lost.update({name: entry}))

    @contextmanager
    def _placed(self, path: Path, line: int | None, name: str, skip: Callable[[Skipped], None]) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if not self.leniency.skip_bad:
                raise InputError(f"{error} (--skip-bad leaves such entries out)", path, line) from None
            cause = error.cause if isinstance(error, EntryError) else Cause.MALFORMED
            skip(Skipped(name, cause, str(InputError(str(error), path, line))))

    def leave_out(self, name: str, cause: Cause, message: str) -> None:
        """Notes an entry that is of no use, but no fault."""
        self._skipped.append(Skipped(name, cause, message))

    def add_recording(self, recording: Recording) -> None:
        if self.recordings.setdefault(recording.id, recording) != recording:
            raise EntryError(Cause.REPEATED, f"{recording.id} appears twice, with different audio")

    def add_file(self, name: str, path: Path) -> None:
        if (source := os.path.realpath(path)) not in self._files:
            try:
                self._files[source] = _describe(name, "file", source)
            except InputError as error:
                self._files[source] = str(error)
        if isinstance(found := self._files[source], str):
            raise EntryError(Cause.UNREADABLE_AUDIO, found)
        self.add_recording(found if found.id == name else replace(found, id=name))

    def add_ark_entry(self, name: str, path: Path, offset: int) -> None:
        with _decoding():
            recording = _describe(name, "command", ArkEntry.at(os.path.realpath(path), offset).command)
        self.add_recording(recording)

    def allow_command(self, name: str, path: Path, line: int) -> None:
        """Stops unless the user has asked for commands to run."""
        if not self.leniency.run_commands:
            raise InputError(f"the audio of {name} is a command; if you trust it, add --run-commands", path, line)

    def add_command(self, name: str, command: str) -> None:
        """Audio that a shell command prints. It runs now, and again from the same folder when the audio is read."""
        with _decoding():
            recording = _describe(name, "command", f"cd {shlex.quote(os.getcwd())} && {command}")
        self.add_recording(recording)

    def _audio_of(self, utterance: str, recording: str) -> Recording:
        if lost := self._lost.get(recording):
            raise EntryError(lost.cause, lost.message)
        if recording not in self.recordings:
            raise EntryError(Cause.MISSING_AUDIO, f"{utterance} lies in {recording}, which is not among the recordings")
        return self.recordings[recording]

    def add_utterance(
        self,
        name: str,
        text: str,
        speaker: str | None = None,
        recording: str | None = None,
        start: float = 0.0,
        end: float | None = None,
        channel: int | list[int] | None = None,
        custom: dict[str, str] | None = None,
    ) -> None:
        """An utterance of a recording that was added before; by default, the whole recording of the same name."""
        audio = self._audio_of(name, recording or name)
        duration = round((audio.duration if end is None else end) - start, 8)
        new = Supervision(name, audio.id, start, duration, channel, text, speaker=speaker or name, custom=custom)
        self.add_supervision(new)

    def add_supervision(self, given: Supervision) -> None:
        """The same, from lhotse's form, all of whose fields are kept."""
        name, audio = given.id, self._audio_of(given.id, given.recording_id)
        if given.text is None:
            raise EntryError(Cause.NO_TRANSCRIPT, f"{name} has no transcript")
        start, end = given.start, given.start + given.duration
        if not (math.isfinite(start) and math.isfinite(end)) or start < 0:
            raise EntryError(Cause.TIMES, f"{name} has impossible times, {start} to {end}")
        if start >= audio.duration or end > audio.duration + MAX_OVERSHOOT:
            message = f"{name}, {start:.2f} to {end:.2f}, is outside {audio.id}, which lasts {audio.duration} s"
            raise EntryError(Cause.TIMES, message)
        if end <= start:
            message = f"the end of {name}, {end:.2f}, is before its start, {start:.2f}, or equal to it"
            raise EntryError(Cause.TIMES, message)
        duration = given.duration if end < audio.duration + 1e-8 else round(audio.duration - start, 8)
        if (channel := given.channel) is None:
            channel = audio.channel_ids if audio.num_channels > 1 else audio.channel_ids[0]
        if not all(c in audio.channel_ids for c in (channel if channel and isinstance(channel, list) else [channel])):
            have = ", ".join(map(str, audio.channel_ids))
            message = f"{name} is on channel {channel}, but {audio.id} has only {have} (they count from 0)"
            raise EntryError(Cause.CHANNEL, message)
        text = _SPACE.sub(" ", given.text).strip(" ")
        speaker = None if given.speaker is None else as_id(str(given.speaker))
        new = replace(given, duration=duration, channel=channel, text=text, speaker=speaker)
        if self.supervisions.setdefault(name, new) != new:
            raise EntryError(Cause.REPEATED, f"{name} appears twice, with different content")

    def finish(self, source: Path) -> DataDir:
        """The data dir of all that was added from `source`."""
        warn_of_skipped(self._skipped, len(self.supervisions))
        if not self.supervisions:
            raise InputError("found no utterance here", source)
        data = DataDir.of(self.recordings.values(), self.supervisions.values())
        usual = Counter(r.sampling_rate for r in data.audio.values()).most_common(1)[0][0]
        if odd := [f"{r.id} ({r.sampling_rate} Hz)" for r in data.audio.values() if r.sampling_rate != usual]:
            log.warning("most recordings are at %d Hz, but not %s; features are made at one rate", usual, some(odd))
        channels = {s.id: len(s.channel) for s in data.segments if isinstance(s.channel, list)}
        if mixed := [f"{name} ({count} channels)" for name, count in channels.items() if count > 1]:
            log.warning("features mix the channels of %s", some(mixed))
        if silent := [s.id for s in data.segments if not s.text]:
            log.warning("%d transcript(s) are empty, which stands for silence: %s", len(silent), some(silent))
        warn_of_odd_spaces(sorted({word for s in data.segments for word in str(s.text).split(" ")}), source)
        return replace(data, skipped=tuple(self._skipped))
