"""Turns a corpus into train, dev and test data dirs, through a recipe's prepare.py if it has one."""

import hashlib
import logging
import runpy
from pathlib import Path

from asr_fst.data.builder import Leniency
from asr_fst.data.common_voice import find_common_voice, read_common_voice
from asr_fst.data.datadir import DataDir
from asr_fst.data.download import download_archive
from asr_fst.data.sources import SET_NAMES, file_type, lists_in, read_source, sets_named
from asr_fst.errors import InputError
from asr_fst.io.audio_files import AUDIO_SUFFIXES
from asr_fst.lang.reserved import some

log = logging.getLogger(__name__)

SETS = ("train", "dev", "test")
_MAX_HELD_OUT = 5 * 3600  # seconds


def shuffled(names: set[str]) -> list[str]:
    """A random-looking order that is the same everywhere, and that new names do not disturb."""
    return sorted(names, key=lambda name: hashlib.sha256(name.encode()).digest())


def hold_out(data: DataDir, seconds: float, by_speaker: bool) -> tuple[DataDir, DataDir]:
    """The rest, and about `seconds` of whole speakers or of single utterances."""
    group = data.speakers if by_speaker else {s.id: s.id for s in data.segments}
    length: dict[str, float] = dict.fromkeys(group.values(), 0.0)
    for s in data.segments:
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
        seconds = min(fraction * sum(s.duration for s in sets["train"].segments), _MAX_HELD_OUT)
        speakers = len(set(sets["train"].speakers.values()))
        by_speaker = len(missing) < speakers < len(sets["train"])
        if not by_speaker:
            log.warning(
                "too few speakers are named, so the voices of %s may be heard in training", " and ".join(missing)
            )
        for name in missing:
            sets["train"], sets[name] = hold_out(sets["train"], seconds, by_speaker)
    return {name: sets[name] for name in (*SETS, *sets) if name in sets}


def _named_sets(parts: list[Path], corpus: Path) -> dict[str, Path]:
    found = {}
    for name, words in SET_NAMES.items():
        matches = [part for part in parts if name in sets_named(part)]
        matches = [part for part in matches if Path(part.name.removesuffix(".gz")).stem.lower() in words] or matches
        if len(matches) > 1:
            raise InputError(f"more than one could be the {name} set: {some([p.name for p in matches])}", corpus)
        if matches:
            found[name] = matches[0]
    if found and "train" not in found:
        raise InputError(f"found {some([part.name for part in found.values()])}, but no set named train", corpus)
    return found


def find_sets(corpus: Path) -> dict[str, Path]:
    """The folders or files of `corpus` that are named after a set. Empty if it is just a folder of audio."""
    if corpus.is_file() or (corpus / "wav.scp").exists():
        return {"train": corpus}
    if lists := lists_in(corpus):
        # Many corpora have an STM file for each talk, and the title of one may have the word "test" in it.
        are_talks = file_type(lists[0]) == "stm" and 2 * sum(bool(sets_named(path)) for path in lists) <= len(lists)
        return {"train": corpus} if are_talks else _named_sets(lists, corpus) or {"train": corpus}
    entries = sorted(corpus.glob("[!.]*"))
    folders = [path for path in entries if path.is_dir() and path.name != "__MACOSX"]
    found = _named_sets(folders, corpus)
    if not found and len(folders) == 1 and not any(path.name.lower().endswith(AUDIO_SUFFIXES) for path in entries):
        return find_sets(folders[0])  # as an archive unpacks
    return found


def read_corpus(corpus: Path, leniency: Leniency) -> dict[str, DataDir]:
    """The sets that a corpus comes with. With none, it is all for training."""
    if language := find_common_voice(corpus):
        return read_common_voice(language, leniency)
    return {name: read_source(part, leniency) for name, part in (find_sets(corpus) or {"train": corpus}).items()}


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
    return read_corpus(corpus, leniency)


def locate(corpus: Path, landmark: str) -> Path:
    """The folder that holds `landmark`: `corpus` itself, or one up to two levels inside it."""
    for pattern in (landmark, f"*/{landmark}", f"*/*/{landmark}"):
        for found in sorted(corpus.glob(pattern)):
            return found.parents[landmark.count("/")]
    raise InputError(f"this is not the recipe's corpus: it has no {landmark}", corpus)
