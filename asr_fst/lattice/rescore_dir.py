"""Rescores a decode dir."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from asr_fst.errors import InputError
from asr_fst.jobs.outputs import check_dir, refuse_overwriting
from asr_fst.jobs.progress import progress
from asr_fst.jobs.shards import in_threads
from asr_fst.lang.reserved import is_ordinary, some
from asr_fst.lattice.archive import Archive, pack_lattice
from asr_fst.lattice.decode_dir import INFO, read_info, write_decode_dir
from asr_fst.lattice.hypothesis import Hypothesis
from asr_fst.lattice.lattice import Lattice
from asr_fst.lattice.rescore import Rescorer
from asr_fst.lattice.tuning import ErrorCounter, Weights, choose, sweep
from asr_fst.lm.model import LanguageModel, lm_kind, load_lm

logger = logging.getLogger(__name__)

_KEPT_ARCS = 1 << 22  # of rescored lattices that wait for the choice of weights; any others are rescored again


class Rescoring:
    """The lattices of a decode dir under another LM."""

    def __init__(self, folder: str | Path, lm: str | Path, jobs: int = 1) -> None:
        self.inputs, self.info, self.archive, self.jobs = (folder, lm), read_info(folder), Archive(folder), jobs
        model = load_lm(lm, None if lm_kind(lm) == "arpa" else self.archive.words)
        _check_vocabulary(self.archive, model, lm)
        self._rescorer = Rescorer(model, self.archive.unknown_cost)
        self._kept: dict[str, Lattice] = {}
        self._refused: set[str] = set()

    def lattice(self, name: str) -> Lattice:
        if name in self._kept:
            return self._kept[name]
        first = self.archive[name]
        if (rescored := self._rescorer(first)) is None:
            self._refused.add(name)
        return rescored or first

    def lattices(self, names: Sequence[str]) -> Iterator[tuple[str, Lattice]]:
        """The rescored lattices, as many of which as there is room for are kept for `write`."""
        room = _KEPT_ARCS
        for name, lattice in zip(progress(names, "rescoring"), in_threads(self.lattice, names, self.jobs), strict=True):
            if (room := room - lattice.fst.num_arcs) > 0:
                self._kept[name] = lattice
            yield name, lattice

    def write(
        self,
        out: str | Path,
        names: Sequence[str],
        weights: Weights,
        lattices: bool = False,
        files: Mapping[str, str] = {},
    ) -> None:
        """Writes a decode dir under these weights, with any further `files`."""
        refuse_overwriting(out, *self.inputs)

        def finish(name: str) -> tuple[Hypothesis, bytes]:
            lattice = self.lattice(name).weighted(*weights)
            return lattice.with_confidences(lattice.best()), pack_lattice(lattice) if lattices else b""

        info = self.info | {"lm_weight": weights[0], "word_penalty": weights[1]}
        with write_decode_dir(
            out, info, (self.archive.words, self.archive.unknown_cost) if lattices else None
        ) as writer:
            for name, result in zip(progress(names, "rescoring"), in_threads(finish, names, self.jobs), strict=True):
                writer.add(name, *result)
            for file, text in files.items():
                (writer.folder / file).write_text(text, encoding="utf-8")
        if self._refused:
            message = "%s accepts no path of %d lattice(s), which keep their first scores: %s"
            logger.warning(message, self.inputs[1], len(self._refused), some(sorted(self._refused)))


def rescore_set(
    rescoring: Rescoring,
    out: str | Path,
    names: Sequence[str],
    weights: Sequence[Weights],
    count_errors: ErrorCounter | None = None,
    lattices: bool = False,
) -> dict[str, Any]:
    """Writes `out` under the weights with the fewest errors; without `count_errors`, under the first.

    Returns the content of `weights.json`. With several weights and no way to choose, each one's transcripts go to
    `text_LMWEIGHT_PENALTY`.
    """
    check_dir(out, INFO)
    results = sweep(rescoring.lattices(names), weights) if count_errors or len(weights) > 1 else []
    summary = choose(weights, map(count_errors, results) if count_errors else ())
    files = {"weights.json": json.dumps(summary, indent=1) + "\n"}
    for pair, transcripts in zip(weights, [] if count_errors else results, strict=False):
        lines = (" ".join((name, *words)) + "\n" for name, words in transcripts.items())
        files["text_{:g}_{:g}".format(*pair)] = "".join(lines)
    rescoring.write(out, names, (summary["lm_weight"], summary["word_penalty"]), lattices, files)
    return summary


def _check_vocabulary(archive: Archive, lm: LanguageModel, path: str | Path) -> None:
    known = lm.words.ids
    lacking = [word for word in archive.words if word not in known and is_ordinary(word)]
    if lacking and not any(word in known and is_ordinary(word) for word in archive.words):
        cased = any(form in known for word in lacking for form in (word.lower(), word.upper()))
        hint = "; they differ only in case" if cased else ""
        raise InputError(f"it has none of the lattices' words, such as {lacking[0]}{hint}", path)
    if lacking:
        scored = "its unknown word" if lm.unknown else "its rarest word"
        logger.warning(
            "%s lacks %d of the graph's words, which are scored as %s: %s", path, len(lacking), scored, some(lacking)
        )
