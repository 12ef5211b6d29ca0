"""Transcribes a batch of recordings to standard output, a file or a folder. A bad one does not stop the rest."""

import itertools
import logging
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from asr_fst.errors import InputError
from asr_fst.io.audio import count_channels
from asr_fst.jobs.outputs import Kind, check_file, write_texts
from asr_fst.recognize.formats import FILE_FORMATS, LIVE_FORMATS, Pieces, Source

STDIN = Path("-")
_TRANSCRIPT = Kind("a transcript")


def recording_names(paths: Sequence[Path]) -> dict[str, Path]:
    """A file's name without its suffix; with the folders above it where two files share a name."""
    stems = {path: ("stdin",) if path == STDIN else (*path.absolute().parent.parts[1:], path.stem) for path in paths}
    for depth in range(1, max(map(len, stems.values())) + 1):
        names = {"_".join("_".join(parts[-depth:]).split()): path for path, parts in stems.items()}
        if len(names) == len(stems):
            return names
    raise InputError("two recordings differ only in their suffix, and would get the same name")


class PartialLine:
    """Shows partial results on standard error: on one line of a terminal, or else a line for each change."""

    _shown = ""

    def __call__(self, text: str) -> None:
        if text != self._shown and sys.stderr.isatty():
            room = shutil.get_terminal_size().columns // (1 if text.isascii() else 2) - 1
            print(f"\r\033[K{text[-room:]}", end="", file=sys.stderr, flush=True)
        elif text and text != self._shown:
            print(f"... {text}", file=sys.stderr, flush=True)
        self._shown = text


def _with_warnings(pieces: Pieces, path: Path) -> Pieces:
    rejected = 0
    for piece in pieces:
        rejected += piece.no_match
        yield piece
    if rejected:
        logging.getLogger(__name__).warning("%s: no match for %d utterance(s)", path, rejected)


class Batch:
    """Recordings, and where their transcripts go. An output that may not be written is refused here, before any work.

    `output` is a file, or a folder if it exists or ends in a slash. `channel` is one (from 0), "each", or None to
    mix them. `report` is told of each recording that cannot be read, which then counts in `failed`.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        output: str | None,
        form: str | None,
        channel: int | str | None,
        report: Callable[[str], None],
    ) -> None:
        self._out, self._report, self.failed = Path(output) if output else None, report, 0
        suffix = self._out.suffix[1:].lower() if self._out else ""
        self.form = form or (suffix if suffix in FILE_FORMATS else "text")
        if channel == "each" and STDIN in paths:
            raise InputError("standard input is read once, so give --channel a number")
        self.sources: dict[Source, Path] = {}
        for name, path in recording_names(paths).items():
            with self._surviving(path):
                if path != STDIN:
                    path.stat()  # A missing file is named before the model loads.
                channels = range(count_channels(path)) if isinstance(channel, str) else [channel]
                self.sources |= {Source(name, index): path for index in channels}
        self._files: dict[Source, Path] = {}
        if self._out and (self._out.is_dir() or str(output).endswith("/")):
            suffix = self.form.replace("text", "txt")
            self._files = {source: self._out / f"{source.name}.{suffix}" for source in self.sources}
        elif self.form in ("srt", "vtt") and len(self.sources) > 1:
            raise InputError("a subtitle file holds one recording or channel; give a folder as --output")
        inputs = {path.resolve() for path in self.sources.values() if path != STDIN}
        for file in self._files.values() or ([self._out] if self._out and self.sources else []):
            if file.resolve() in inputs:
                raise InputError("the output would replace this recording", file)
            check_file(file, _TRANSCRIPT)

    def write(self, recognize: Callable[[Path, int | None], Pieces]) -> None:
        """`recognize` gives the words of a recording's channel."""
        texts = self._texts(recognize)
        if self._files:
            for source, text in texts:
                write_texts([text], self._files[source], _TRANSCRIPT)
        elif not self._out:
            for _, text in texts:
                sys.stdout.buffer.write(text.encode(errors="surrogateescape"))
                sys.stdout.buffer.flush()
        elif first := next(texts, None):  # If every recording fails, an earlier output stays.
            write_texts((text for _, text in itertools.chain([first], texts)), self._out, _TRANSCRIPT)

    def _texts(self, recognize: Callable[[Path, int | None], Pieces]) -> Iterator[tuple[Source, str]]:
        """A file's transcript comes whole or not at all, and that of live audio as it is spoken."""
        for source, path in self.sources.items():
            with self._surviving(path):
                pieces = _with_warnings(recognize(path, source.channel), path)
                if path == STDIN and not self._out:
                    yield from ((source, text) for text in LIVE_FORMATS[self.form](source, pieces))
                else:
                    yield source, "".join((LIVE_FORMATS if path == STDIN else FILE_FORMATS)[self.form](source, pieces))

    @contextmanager
    def _surviving(self, path: Path) -> Iterator[None]:
        try:
            yield
        except (InputError, OSError) as error:
            cause = getattr(error, "strerror", None) or str(error)
            self._report(cause if path == STDIN or cause.startswith(str(path)) else f"{path}: {cause}")
            self.failed += 1
