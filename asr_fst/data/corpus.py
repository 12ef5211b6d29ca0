"""Turns a corpus into train, dev and test data dirs, through a recipe's prepare.py if it has one."""

import hashlib
import logging
import re
import runpy
from pathlib import Path

from asr_fst.data.builder import Leniency
from asr_fst.data.datadir import DataDir
from asr_fst.data.download import download_archive
from asr_fst.data.sources import manifests_in, read_source, tables_in
from asr_fst.errors import InputError
from asr_fst.lang.reserved import some

log = logging.getLogger(__name__)

SETS = ("train", "dev", "test")
_SET_NAMES = {"train": {"train", "training"}, "dev": {"dev", "valid", "validation", "val"}, "test": {"test", "eval"}}
_MAX_HELD_OUT = 5 * 3600  # seconds


def shuffled(names: set[str]) -> list[str]:
    """A random-looking order that is the same everywhere, and that new names do not disturb."""
    return sorted(names, key=lambda name: hashlib.sha256(name.encode()).digest())


def hold_out(data: DataDir, seconds: float, by_speaker: bool) -> tuple[DataDir, DataDir]:
    """The rest, and about `seconds` of whole speakers or of single utterances."""
    group = data.speakers if by_speaker else {s.id: s.id for s in data.supervisions}
    length: dict[str, float] = dict.fromkeys(group.values(), 0.0)
    for s in data.supervisions:
        length[group[s.id]] += s.duration
    held, total = set(), 0.0
    for name in shuffled(set(length)):
        if total + length[name] / 2 <= seconds:
            held.add(name)
            total += length[name]
    held = held or {min(sorted(length), key=length.__getitem__)}
    return data.filter(lambda s: group[s.id] not in held), data.filter(lambda s: group[s.id] in held)


def complete_sets(given: dict[str, DataDir], fraction: float) -> dict[str, DataDir]:
    """Splits each missing set off the training set: `fraction` of it, and five hours at most."""
    sets = dict(given)
    missing = [name for name in ("test", "dev") if name not in sets]
    if missing:
        if len(sets["train"]) <= len(missing):
            raise InputError(f"{len(sets['train'])} utterances are too few to split into train, dev and test")
        seconds = min(fraction * sum(s.duration for s in sets["train"].supervisions), _MAX_HELD_OUT)
        speakers = len(set(sets["train"].speakers.values()))
        by_speaker = len(missing) < speakers < len(sets["train"])
        if not by_speaker:
            log.warning(
                "too few speakers are named, so the voices of %s may be heard in training", " and ".join(missing)
            )
        for name in missing:
            sets["train"], sets[name] = hold_out(sets["train"], seconds, by_speaker)
    return {name: sets[name] for name in (*SETS, *sets) if name in sets}


def find_sets(corpus: Path) -> dict[str, Path]:
    """The folders, tables or manifests of `corpus` that are named after a set. With none, it is all for training."""
    if corpus.is_file() or (corpus / "wav.scp").exists():
        return {"train": corpus}
    parts = manifests_in(corpus) or tables_in(corpus) or sorted(filter(Path.is_dir, corpus.iterdir()))
    found = {}
    for name, words in _SET_NAMES.items():
        matches = [part for part in parts if words & set(re.findall("[a-z]+", part.name.lower()))]
        matches = [part for part in matches if part.stem.lower() in words] or matches
        if len(matches) > 1:
            raise InputError(f"more than one could be the {name} set: {some([p.name for p in matches])}", corpus)
        if matches:
            found[name] = matches[0]
    if found and "train" not in found:
        raise InputError(f"found {some([part.name for part in found.values()])}, but no set named train", corpus)
    return found or {"train": corpus}


def prepare_corpus(
    script: Path | None, corpus: Path | None, url: str | None, downloads: Path, local: Path, leniency: Leniency
) -> dict[str, DataDir]:
    """The sets that a corpus comes with.

    A recipe's `script` defines `prepare(corpus, local)`, which returns sets by name and may write a lexicon and the
    like into the folder `local`; and perhaps `download(folder)`, which returns the corpus's folder, and
    `unpack(corpus, folder)`, which does so for a corpus that holds archives. Their `folder` is `downloads`.
    """
    recipe = runpy.run_path(str(script)) if script else {}
    if corpus is None and url:
        corpus = download_archive(url, downloads)
    elif corpus is None and "download" in recipe:
        corpus = recipe["download"](downloads)
    if corpus is None:
        raise InputError("name the corpus with --corpus")
    if "unpack" in recipe:
        corpus = Path(recipe["unpack"](corpus, downloads))
    if "prepare" in recipe:
        sets: dict[str, DataDir] = recipe["prepare"](corpus, local)
        return sets
    return {name: read_source(part, leniency) for name, part in find_sets(corpus).items()}


def locate(corpus: Path, landmark: str) -> Path:
    """The folder that holds `landmark`: `corpus` itself, or one up to two levels inside it."""
    for pattern in (landmark, f"*/{landmark}", f"*/*/{landmark}"):
        for found in sorted(corpus.glob(pattern)):
            return found.parents[landmark.count("/")]
    raise InputError(f"this is not the recipe's corpus: it has no {landmark}", corpus)
