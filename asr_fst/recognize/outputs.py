"""Names recordings, and sends their transcripts to standard output, a file or a folder."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from asr_fst.errors import InputError
from asr_fst.jobs.outputs import Kind, whole_file

STDIN = Path("-")


def recording_names(paths: Sequence[Path]) -> dict[str, Path]:
    """A file's name without its suffix; with the folders above it where two files share a name."""
    stems = {path: ("stdin",) if path == STDIN else path.absolute().with_suffix("").parts[1:] for path in paths}
    for depth in range(1, max(map(len, stems.values())) + 1):
        names = {"_".join("_".join(parts[-depth:]).split()): path for path, parts in stems.items()}
        if len(names) == len(stems):
            return names
    raise InputError("two recordings differ only in their suffix, and would get the same name")


def output_path(name: str, inputs: Sequence[Path]) -> Path:
    """A name that ends in a slash is a folder, and is made."""
    out = Path(name)
    if out.exists() and any(out.samefile(path) for path in inputs if path != STDIN):
        raise InputError("the output would replace this recording", out)
    if name.endswith("/"):
        out.mkdir(parents=True, exist_ok=True)
    return out


def write_transcripts(transcripts: Iterable[tuple[str, Iterator[str]]], out: Path | None, suffix: str) -> None:
    """Standard output gets each piece at once. A folder gets a file for each recording."""
    if out and out.is_dir():
        for name, pieces in transcripts:
            _write_file(pieces, out / f"{name}.{suffix}")
        return
    everything = (piece for _, pieces in transcripts for piece in pieces)
    if out:
        _write_file(everything, out)
        return
    for piece in everything:
        sys.stdout.buffer.write(piece.encode(errors="surrogateescape"))
        sys.stdout.buffer.flush()


def _write_file(pieces: Iterable[str], path: Path) -> None:
    with (
        whole_file(path, Kind("a transcript")) as partial,
        partial.open("w", encoding="utf-8", errors="surrogateescape") as file,
    ):
        file.writelines(pieces)
