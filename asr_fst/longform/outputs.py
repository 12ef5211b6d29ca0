"""Aligns a recording or a corpus, and writes the result to standard output, a file or a folder."""

import logging
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from asr_fst.align.textgrid import file_stem
from asr_fst.errors import InputError
from asr_fst.jobs.outputs import Kind, check_file, write_texts
from asr_fst.jobs.progress import progress
from asr_fst.lang.reserved import some
from asr_fst.longform.alignment import Alignment, Status, summary
from asr_fst.longform.formats import FORMATS
from asr_fst.longform.text_aligner import TextAligner

if TYPE_CHECKING:
    from asr_fst.data.datadir import DataDir

logger = logging.getLogger(__name__)
_ALIGNMENT = Kind("an alignment")
_JOINABLE = ("ctm", "json")  # One file may hold many recordings.


def corpus_alignments(aligner: TextAligner, sets: "Iterable[DataDir]") -> Iterator[tuple[str, Alignment]]:
    """Times count from the start of each utterance."""
    from asr_fst.data.recordings import read_segments

    for data in sets:
        shown = progress(list(data.supervisions), "aligning")
        for _, (segment, samples, rate) in zip(shown, read_segments(data.recordings, data.supervisions), strict=True):
            yield segment.id, aligner.align(samples.T, segment.text or "", rate)


class Destination:
    """`output` is a file, or a folder if it exists or ends in a slash. A fault of it is found here, before any work."""

    def __init__(self, output: str | None, form: str | None, names: list[str], inputs: Iterable[Path]) -> None:
        self._out, self._files = Path(output) if output else None, dict[str, Path]()
        is_folder = self._out and (self._out.is_dir() or str(output).endswith("/"))
        suffix = self._out.suffix[1:].lower() if self._out and not is_folder else "ctm"
        if not (found := [name for name in FORMATS if name.lower() == (form or suffix).lower()]):
            raise InputError(f"this does not end in one of .{', .'.join(FORMATS)}; give --format", output)
        self._format: Callable[[str, Alignment], Iterable[str]] = FORMATS[found[0]]
        if len(set(names)) < len(names):
            raise InputError("two sets of the corpus have utterances of one name; align each set by itself")
        if self._out and is_folder:
            self._files = {name: self._out / f"{file_stem(name)}.{found[0]}" for name in names}
        elif len(names) > 1 and found[0] not in _JOINABLE:
            raise InputError(f"a file of the format {found[0]} holds one utterance; give a folder as --output")
        read = {path.resolve() for path in inputs}
        for file in self._files.values() or ([self._out] if self._out else []):
            if file.resolve() in read:
                raise InputError("the output would replace this input; name another", file)
            check_file(file, _ALIGNMENT)

    def write(self, alignments: Iterable[tuple[str, Alignment]]) -> None:
        texts = self._texts(alignments)
        if self._files:
            for name, text in texts:
                write_texts([text], self._files[name], _ALIGNMENT)
        elif self._out:
            write_texts((text for _, text in texts), self._out, _ALIGNMENT)
        else:
            for _, text in texts:
                sys.stdout.buffer.write(text.encode(errors="surrogateescape"))
                sys.stdout.buffer.flush()

    def _texts(self, alignments: Iterable[tuple[str, Alignment]]) -> Iterator[tuple[str, str]]:
        tally, misfits = Counter[Status](), list[str]()
        for name, alignment in alignments:
            tally += alignment.tally
            misfits += [] if alignment.fits else [name]
            yield name, "".join(self._format(name, alignment))
        logger.info("%s", summary(tally))
        if misfits:
            logger.warning("most of the text does not fit the audio of %s", some(misfits))
