"""Audio files inside a Kaldi archive, which wav.scp names as `file.ark:OFFSET`."""

import re
import shlex
from pathlib import Path
from typing import IO, NamedTuple

from asr_fst.errors import InputError


class ArkEntry(NamedTuple):
    """A stretch of bytes. lhotse has no such source, so a manifest has a command that prints them; we run none."""

    path: str
    offset: int
    size: int

    @classmethod
    def at(cls, path: str | Path, offset: int) -> "ArkEntry":
        """Kaldi stores WAV files as they are; ESPnet stores any format, after AUDIO and the size."""
        with open(path, "rb") as file:
            file.seek(offset)
            head = file.read(16)
        if head.startswith(b"RIFF"):
            return cls(str(path), offset, 8 + int.from_bytes(head[4:8], "little"))
        if head.startswith(b"AUDIO") and len(head) == 16:
            return cls(str(path), offset + 6 + head[5], int.from_bytes(head[6 : 6 + head[5]], "little"))
        hint = "; it holds features, or other arrays" * head.startswith(b"\0B")
        raise InputError(f"no audio file starts at byte {offset}{hint}", path)

    @classmethod
    def of_command(cls, command: str) -> "ArkEntry | None":
        """The entry whose `command` this is, if there is one."""
        if not (match := re.fullmatch(r"tail -c \+([1-9]\d{0,17}) (.+) \| head -c (\d{1,20})", command, re.DOTALL)):
            return None
        path = match[2][1:-1].replace("'\"'\"'", "'") if match[2].startswith("'") else match[2]
        entry = cls(path, int(match[1]) - 1, int(match[3]))
        return entry if entry.command == command else None

    @property
    def command(self) -> str:
        return f"tail -c +{self.offset + 1} {shlex.quote(self.path)} | head -c {self.size}"

    def copy_to(self, out: IO[bytes]) -> None:
        with open(self.path, "rb") as file:
            file.seek(self.offset)
            left = self.size
            while left and (block := file.read(min(left, 1 << 20))):
                left -= out.write(block)
        if left:
            raise InputError(f"this is cut short, inside the audio that starts at byte {self.offset}", self.path)
