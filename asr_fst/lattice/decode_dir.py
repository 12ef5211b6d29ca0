"""A decode dir: `text`, `ctm`, `decode.json` and perhaps lattices."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from asr_fst.errors import InputError
from asr_fst.fst.symbols import SymbolTable
from asr_fst.io.ctm import ctm_line
from asr_fst.io.store import stored_json
from asr_fst.jobs.outputs import refuse_overwriting, whole_dir
from asr_fst.lang.reserved import some
from asr_fst.lattice.hypothesis import Hypothesis
from asr_fst.textio import read_text

if TYPE_CHECKING:
    from asr_fst.lattice.archive import ArchiveWriter

VERSION = 1
INFO = "decode.json"


def read_info(folder: str | Path) -> dict[str, Any]:
    """The settings that made a decode dir, its `frame_shift`, and the utterances that are `incomplete`."""
    path = Path(folder) / INFO
    if not path.is_file():
        raise InputError(f"this is not a decode dir (it has no {INFO}); decode (stage 6) makes one", folder)
    with stored_json(path, "decode dir", VERSION, "decode") as info:
        return info | {key: float(info[key]) for key in ("frame_shift", "lm_weight", "word_penalty")}


class DecodeWriter:
    """Takes utterances one at a time, so that memory does not grow with their number."""

    def __init__(self, folder: Path, info: dict[str, Any], text: TextIO, ctm: TextIO) -> None:
        self.folder, self.info, self.text, self.ctm = folder, info, text, ctm
        self.archive: ArchiveWriter | None = None

    def add(self, name: str, hypothesis: Hypothesis, packed_lattice: bytes = b"") -> None:
        self.text.write(" ".join((name, *hypothesis.words)) + "\n")
        self.ctm.writelines(ctm_line(name, *word) for word in hypothesis.timed(self.info["frame_shift"]))
        if not hypothesis.complete:
            self.info["incomplete"].append(name)
        if self.archive:
            self.archive.add(name, packed_lattice)


@contextmanager
def write_decode_dir(
    path: str | Path, info: dict[str, Any], lattices: tuple[SymbolTable, float | None] | None
) -> Iterator[DecodeWriter]:
    """`lattices` is the graph's words and its cost of the unknown word, if lattices are to be kept."""
    info = info | {"version": VERSION, "lattices": lattices is not None, "incomplete": []}
    with whole_dir(path, INFO) as folder, ExitStack() as files:
        text, ctm = (files.enter_context((folder / name).open("w", encoding="utf-8")) for name in ("text", "ctm"))
        writer = DecodeWriter(folder, info, text, ctm)
        if lattices:
            from asr_fst.lattice.archive import LATTICES, ArchiveWriter

            writer.archive = files.enter_context(closing(ArchiveWriter(folder / LATTICES, *lattices)))
        yield writer
        (folder / INFO).write_text(json.dumps(info, indent=1) + "\n")
    if incomplete := info["incomplete"]:
        message = "%d utterance(s) reached no final state, and have the words so far: %s"
        logging.getLogger(__name__).warning(message, len(incomplete), some(incomplete))


def merge_decode_dirs(out: str | Path, parts: Sequence[Path]) -> None:
    """Joins the shards of one decoding, in the order given."""
    from asr_fst.lattice.archive import Archive

    refuse_overwriting(out, *parts)
    infos = [read_info(part) for part in parts]
    for part, info in zip(parts, infos, strict=True):
        if differing := [key for key in info if key != "incomplete" and info[key] != infos[0].get(key)]:
            raise InputError(f"its {differing[0]} differs from that of {parts[0]}", part)
    first, seen = Archive(parts[0]) if infos[0].get("lattices") else None, set[str]()
    with write_decode_dir(out, infos[0], None if first is None else (first.words, first.unknown_cost)) as writer:
        for part, info in zip(parts, infos, strict=True):
            text = read_text(part / "text")
            names = {line.partition(" ")[0] for line in text.split("\n") if line}
            if repeated := sorted(names & seen):
                raise InputError(f"an earlier folder has its utterances {some(repeated)} too", part)
            seen |= names
            writer.text.write(text)
            writer.ctm.write(read_text(part / "ctm"))
            writer.info["incomplete"] += info.get("incomplete", [])
            if writer.archive:
                for name in (archive := Archive(part)):
                    writer.archive.add(name, archive.packed(name))


def prune_decode_dir(folder: str | Path, out: str | Path, beam: float) -> None:
    from asr_fst.lattice.archive import Archive, pack_lattice

    refuse_overwriting(out, folder)
    info, archive = read_info(folder) | {"lattice_beam": beam}, Archive(folder)
    with write_decode_dir(out, info, (archive.words, archive.unknown_cost)) as writer:
        for name, lattice in archive.items():
            pruned = lattice.pruned(beam)
            writer.add(name, pruned.with_confidences(pruned.best()), pack_lattice(pruned))
