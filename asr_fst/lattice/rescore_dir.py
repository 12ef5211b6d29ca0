"""Rescores a decode dir."""

import json
import logging
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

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
from asr_fst.lattice.scorer import mixed
from asr_fst.lattice.tuning import ErrorCounter, Transcripts, Weights, choose, rated, shows_gain
from asr_fst.lm.model import LanguageModel, load_for_scoring
from asr_fst.lm.trie import MappedNgrams
from asr_fst.textio import read_transcripts

if TYPE_CHECKING:
    from asr_fst.lattice.neural import NeuralLm

logger = logging.getLogger(__name__)

_KEPT_ARCS = 1 << 22  # of rescored lattices that wait for the choice of weights; any others are rescored again


class Choice(NamedTuple):
    """How a set is rescored. With `first_pass`, its lattices stay as they are."""

    weights: Weights
    neural_weight: float | None = None
    first_pass: bool = False


class Rescoring:
    """The lattices of a decode dir under another LM, and perhaps a neural one too."""

    def __init__(self, folder: str | Path, lm: str | Path, jobs: int = 1, neural_lm: str | None = None) -> None:
        self.inputs, self.info, self.archive, self.jobs = (folder, lm), read_info(folder), Archive(folder), jobs
        model = load_for_scoring(lm, self.archive.words)
        _check_vocabulary(self.archive, model, lm)
        self._rescorer, self._neural_name = Rescorer(model, self.archive.unknown_cost), neural_lm
        self._kept: dict[str, Lattice] = {}
        self._refused: set[str] = set()

    @cached_property
    def first_words(self) -> Transcripts:
        said = read_transcripts(Path(self.inputs[0], "text"))
        return {name: said[name] if name in said else self.archive[name].best().words for name in self.archive}

    @cached_property
    def _neural(self) -> "NeuralLm":
        from asr_fst.lattice.neural import NeuralLm

        assert self._neural_name
        return NeuralLm(self._neural_name, self.first_words)

    def _rescored(self, name: str, neural: bool) -> Lattice:
        first = self.archive[name]
        if (rescored := self._rescorer(first)) is None:
            self._refused.add(name)
        return self._neural.score(name, rescored or first) if neural else rescored or first

    def sweep(
        self, names: Sequence[str], grid: Sequence[Weights], shares: Sequence[float | None]
    ) -> list[list[Transcripts]]:
        """For each neural weight, the transcripts under each pair. Lattices that there is room for are kept."""
        room, results = _KEPT_ARCS, [[dict[str, Sequence[str]]() for _ in grid] for _ in shares]
        lattices = in_threads(lambda name: self._rescored(name, any(shares)), names, 1 if any(shares) else self.jobs)
        for name, lattice in zip(progress(names, "rescoring"), lattices, strict=True):
            if (room := room - lattice.fst.num_arcs) > 0:
                self._kept[name] = lattice
            for share, own in zip(shares, results, strict=True):
                found = (mixed(lattice, share) if share else lattice).best_words(grid)
                for result, words in zip(own, found, strict=True):
                    result[name] = words
        return [list(own) for own in results]

    def _final(self, name: str, choice: Choice) -> Lattice:
        if choice.first_pass:
            return self.archive[name]
        lattice = self._kept.get(name) or self._rescored(name, bool(choice.neural_weight))
        return (mixed(lattice, choice.neural_weight) if choice.neural_weight else lattice).weighted(*choice.weights)

    def write(
        self, out: str | Path, names: Sequence[str], choice: Choice, lattices: bool, files: Mapping[str, str]
    ) -> None:
        """Writes a decode dir, with some further `files`."""

        def finish(name: str) -> tuple[Hypothesis, bytes]:
            lattice = self._final(name, choice)
            return lattice.with_confidences(lattice.best()), pack_lattice(lattice) if lattices else b""

        kept = (self.archive.words, self.archive.unknown_cost) if lattices else None
        results = in_threads(finish, names, 1 if choice.neural_weight else self.jobs)  # torch has threads of its own.
        info = {key: value for key, value in self.info.items() if key not in Choice._fields} | _described(choice)
        with write_decode_dir(out, info, kept) as writer:
            for name, result in zip(progress(names, "rescoring"), results, strict=True):
                writer.add(name, *result)
            for file, text in files.items():
                (writer.folder / file).write_text(text, encoding="utf-8")
        if self._refused:
            message = "%s accepts no path of %d lattice(s), which keep their first scores: %s"
            logger.warning(message, self.inputs[1], len(self._refused), some(sorted(self._refused)))


def _described(choice: Choice) -> dict[str, Any]:
    (lm_weight, penalty), share, first_pass = choice
    more = ({} if share is None else {"neural_weight": share}) | ({"first_pass": True} if first_pass else {})
    return {"lm_weight": lm_weight, "word_penalty": penalty} | more


def chosen_for(folder: Path, neural_lm: str | None) -> Choice:
    """What a decode dir was made with."""
    info = read_info(folder)
    choice = Choice((info["lm_weight"], info["word_penalty"]), info.get("neural_weight"), info.get("first_pass", False))
    if choice.neural_weight and not neural_lm:
        raise InputError("its weights were chosen with a neural LM; give the same --neural-lm", folder)
    if choice.neural_weight is None and neural_lm:
        raise InputError("its weights were chosen without a neural LM; choose them again with --neural-lm", folder)
    return choice


def rescore_set(
    rescoring: Rescoring,
    out: str | Path,
    names: Sequence[str],
    grid: Sequence[Weights],
    shares: Sequence[float | None] = (None,),
    count_errors: ErrorCounter | None = None,
    lattices: bool = False,
    first_pass: bool = False,
) -> dict[str, Any]:
    """Writes `out` under the weights and neural `shares` with the fewest errors; without `count_errors`, the first.

    Returns the content of `weights.json`. With several weights and no way to choose, each one's transcripts go to
    `text_LMWEIGHT_PENALTY`.
    """
    check_dir(out, INFO)
    refuse_overwriting(out, *rescoring.inputs)
    results = rescoring.sweep(names, grid, shares) if count_errors or len(grid) > 1 else [[]]
    summaries = [choose(grid, map(count_errors, own) if count_errors else ()) for own in results]
    best = min(range(len(summaries)), key=lambda index: summaries[index].get("errors", 0))
    summary, files = summaries[best], {}
    choice = Choice((summary["lm_weight"], summary["word_penalty"]), shares[best], first_pass)
    if count_errors:
        before = {name: rescoring.first_words[name] for name in names}
        if first_pass := not shows_gain(before, results[best][grid.index(choice.weights)], count_errors):
            summary |= rated(*count_errors(before))
    else:
        for pair, transcripts in zip(grid, results[0], strict=False):
            files["text_{:g}_{:g}".format(*pair)] = "".join(" ".join((k, *v)) + "\n" for k, v in transcripts.items())
    if first_pass:
        choice = Choice((rescoring.info["lm_weight"], rescoring.info["word_penalty"]), shares[best] and 0.0, True)
    summary |= _described(choice)
    rescoring.write(out, names, choice, lattices, files | {"weights.json": json.dumps(summary, indent=1) + "\n"})
    return summary


def _check_vocabulary(archive: Archive, lm: LanguageModel | MappedNgrams, path: str | Path) -> None:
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
