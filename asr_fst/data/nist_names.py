"""What NIST's STM and CTM files call a recording and its channel."""

import re
from typing import NamedTuple

from asr_fst.data.manifests import Supervision


def channel_number(label: str) -> int | None:
    """The number, from 0, of a channel that is called A, B and so on, or 1, 2 and so on."""
    if re.fullmatch("[A-Za-z]", label):
        return ord(label.upper()) - ord("A")
    return int(label) - 1 if re.fullmatch("[1-9][0-9]{0,3}", label) else None


class NistName(NamedTuple):
    """sclite matches both as text, so a supervision keeps those that its corpus gave."""

    file: str
    channel: str

    @classmethod
    def of(cls, segment: Supervision) -> "NistName":
        """By default, the recording's id and the channel from 1. A mix of channels is 1."""
        custom = segment.custom or {}
        channels = segment.channel if isinstance(segment.channel, list) else [segment.channel]
        number = channels[0] + 1 if len(channels) == 1 else 1
        file = "_".join(str(custom.get("nist_file", segment.recording_id)).split(" "))
        return cls(file, str(custom.get("nist_channel", number)))

    def as_custom(self) -> dict[str, str]:
        return {"nist_file": self.file, "nist_channel": self.channel}
