"""Opens and measures a recording's sources: files, commands and URLs."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from asr_fst.data.manifests import AudioSource, Recording
from asr_fst.errors import InputError
from asr_fst.io.ark_audio import ArkEntry
from asr_fst.io.audio import runs
from asr_fst.io.audio_decoding import decode_file


@contextmanager
def open_source(kind: str, source: str) -> Iterator[Any]:
    """What a command prints, or a URL or an archive holds, is kept in a temporary file."""
    entry = ArkEntry.of_command(source) if kind != "file" else None
    try:
        with open(source, "rb") if kind == "file" else tempfile.TemporaryFile() as file:
            if entry:
                entry.copy_to(file)
            elif kind == "command":
                done = subprocess.run(source, shell=True, stdin=subprocess.DEVNULL, stdout=file, stderr=subprocess.PIPE)
                if done.returncode:
                    message = done.stderr.decode(errors="replace").strip()[-200:]
                    raise InputError(f"this command failed: {message}", source)
            elif kind != "file":
                from lhotse.serialization import open_best

                with open_best(source, "rb") as remote:
                    shutil.copyfileobj(remote, file)
            yield file
    except OSError as error:
        raise InputError(error.strerror or str(error), entry.path if entry else source) from None


def measure(file: Any, source: str) -> tuple[int, int, int]:
    """The rate, the channels and the samples. If the first two change on the way, the highest count."""
    parts = [(rate, count, sum(map(len, run))) for rate, count, run in runs(decode_file(file, source, True), source)]
    rates, counts, _ = zip((1, 1, 0), *parts, strict=True)
    top = max(rates)
    file.seek(0)
    if (head := file.read(44))[28:36] == b"OpusHead":  # lhotse reads Opus at the rate it was made from, not 48 kHz.
        top = next((r for r in (8000, 12000, 16000, 24000) if 0 < int.from_bytes(head[40:], "little") <= r), top)
    return top, max(counts), sum(round(length * top / rate) for rate, _, length in parts)


def describe(name: str, kind: str, source: str) -> Recording:
    """The recording in a file, or that a command prints. It is decoded, since a header's length may be wrong."""
    with open_source(kind, source) as file:
        rate, channels, samples = measure(file, source)
    if not samples:
        raise InputError(f"{source} has no samples")
    return Recording(name, [AudioSource(kind, list(range(channels)), source)], rate, samples, samples / rate)
