"""Which files are audio."""

import os
from pathlib import Path

_LOSSLESS = ".wav .flac .sph .aif .aiff .aifc .au .caf .w64 .rf64 .wv .ape .shn"
_LOSSY = ".ogg .oga .opus .mp3 .m4a .m4b .aac .mka .weba .wma .mp2 .ac3 .spx .amr .gsm"
_VIDEO = ".webm .mp4 .m4v .mov .mkv .avi .ogv .wmv .flv .mpg .mpeg .mts .3gp"
AUDIO_SUFFIXES = tuple(f"{_LOSSLESS} {_LOSSY} {_VIDEO}".split())  # the better copy of a recording first


def audio_files(folder: Path) -> list[Path]:
    """The audio files in and below a folder, hidden ones aside."""
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, n) for n in names if n.lower().endswith(AUDIO_SUFFIXES) and not n.startswith(".")]
    return sorted(found)
