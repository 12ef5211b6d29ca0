"""Finds the audio file that an entry of a corpus means."""

import os
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from asr_fst.data.skipped import Cause, EntryError
from asr_fst.io.audio_files import AUDIO_SUFFIXES, audio_files

_AUDIO_FOLDERS = ("clips", "wavs", "wav", "audio", "audios", "sph", "flac", "mp3")


def existing_file(name: str, folders: Iterable[Path]) -> Path | None:
    """The file `name` in the first of `folders` that has it."""
    return next(filter(os.path.isfile, (folder / os.path.expanduser(name) for folder in folders)), None)


def find_audio(name: str, folders: Iterable[Path]) -> Path:
    if path := existing_file(name, folders):
        return path
    raise EntryError(Cause.MISSING_AUDIO, f"the audio file {name} does not exist")


def without_suffix(name: str) -> str:
    """A dot in a bare name, such as talk.2009, starts no suffix."""
    return os.path.splitext(name)[0] if name.lower().endswith(AUDIO_SUFFIXES) else name


class AudioNear:
    """The audio of a list that lies in `folder`, and that gives paths or bare names such as LJ001-0001."""

    def __init__(self, folder: Path) -> None:
        self.folder = Path(os.path.abspath(folder))
        self.inside = [self.folder / name for name in _AUDIO_FOLDERS if (self.folder / name).is_dir()]
        self.beside = [path for name in _AUDIO_FOLDERS if (path := self.folder.parent / name).is_dir()]
        self.roots = [self.folder, *self.inside, Path(), self.folder.parent]

    def find(self, name: str) -> Path:
        if without_suffix(name) != name:
            return find_audio(name, self.roots)
        if path := existing_file(name, self.roots):
            return path
        stem = name.rpartition("/")[2]
        found = [path for path in self._by_stem.get(stem, ()) if f"{path.with_suffix('')}".endswith(f"/{name}")]
        if not found:
            places = f"in or below {self.folder}, or in wav/, sph/ or audio/ beside it"
            raise EntryError(Cause.MISSING_AUDIO, f"there is no audio file named {name} {places}")
        best, *others = sorted(found, key=self._rank)
        if others and self._rank(best) == self._rank(others[0]):
            raise EntryError(Cause.REPEATED, f"{name} could be {best} or {others[0]}; give its path")
        return best

    def _rank(self, path: Path) -> tuple[int, int]:
        """The usual places come first, and then the better formats."""
        place = 0 if path.parent in (self.folder, *self.inside) else 1 if path.is_relative_to(self.folder) else 2
        return place, AUDIO_SUFFIXES.index(path.suffix.lower())

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        files = defaultdict(list)
        for folder in dict.fromkeys([self.folder, *self.beside]):
            for path in audio_files(folder):
                files[path.stem].append(path)
        return files
