"""Which files are audio."""

import os
from pathlib import Path

AUDIO_SUFFIXES = (".wav", ".flac", ".ogg", ".opus", ".mp3", ".sph", ".aif", ".aiff", ".au", ".caf")


def audio_files(folder: Path) -> list[Path]:
    """The audio files in and below a folder, hidden ones aside."""
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, n) for n in names if n.lower().endswith(AUDIO_SUFFIXES) and not n.startswith(".")]
    return sorted(found)
