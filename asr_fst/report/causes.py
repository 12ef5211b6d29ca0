"""The figures that tell the causes of errors apart. They are of dev and of the training set, never of test."""

import random
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from asr_fst.data.skipped import SKIPPED
from asr_fst.errors import InputError
from asr_fst.hmm.units import is_on_encoder
from asr_fst.io.store import stored_json
from asr_fst.jobs.quiet import quietly
from asr_fst.lang.lang import Lang
from asr_fst.lang.normalize import read_references
from asr_fst.lattice.archive import Archive
from asr_fst.lattice.decode_dir import read_info
from asr_fst.lattice.oracle import oracle_errors, unit_graph
from asr_fst.lattice.tuning import grid_edges
from asr_fst.lm.kneser_ney import train_lm
from asr_fst.lm.model import lm_kind, map_ngrams
from asr_fst.lm.perplexity import perplexity
from asr_fst.lm.sentence_costs import sentences_perplexity
from asr_fst.recipe.layout import Place
from asr_fst.report.coverage import lexicon_words, lm_words
from asr_fst.report.results import Results
from asr_fst.scoring.errors import split_units, tally
from asr_fst.scoring.score import Score
from asr_fst.textio import read_fields, read_lines

_ORACLE_ARCS = 1 << 21  # lattices are drawn until they have so many arcs
_SENTENCES = 20_000  # the most of dev that are scored by an LM, and of the training set that one is estimated from


@dataclass(frozen=True)
class Missing:
    """Words of dev that the graph lacks. `share` of the scored units are in them, and `lost` are in them and wrong."""

    words: list[str]  # the commonest first
    share: float
    lost: float
    only_lm_lacks: int
    spelled: bool  # whether the units are letters or BPE, and not phones
    open_vocabulary: bool


@dataclass(frozen=True)
class Perplexities:
    """On dev, of the rescoring LM and, to compare, of a trigram of the training transcripts."""

    lm: float
    transcripts: float | None


@dataclass(frozen=True)
class Search:
    """Of dev's first pass. The oracle `rate` is that of `checked` of the utterances."""

    rate: float
    checked: int
    utterances: int
    unfinished: int
    beam: float
    max_active: int


@dataclass(frozen=True)
class Training:
    """`rate` is the first pass's on `sampled` utterances; the other counts are among the `checked` ones."""

    rate: float | None
    sampled: int
    misfit: float  # the median
    suspects: int
    left_out: dict[str, int]
    checked: int
    utterances: int
    epochs: int


@dataclass(frozen=True)
class Causes:
    """Rates and shares are in percent. A part is None if the work dir lacks what it is measured on."""

    rate: float  # after rescoring, if that was done
    first_pass_rate: float
    pretrained: bool
    hours: float | None
    utterances: int  # of all sets
    skipped: dict[str, int]  # by --skip-bad, by cause
    missing: Missing | None
    perplexity: Perplexities | None
    search: Search | None
    edges: list[dict[str, Any]] | None
    training: Training | None
    on_encoder: bool = False  # whether the model was trained on a pretrained one


def _percent(part: float, whole: float) -> float:
    return round(100 * part / max(whole, 1), 2)


def _spread(sentences: Sequence[list[str]]) -> Sequence[list[str]]:
    return sentences[:: len(sentences) // _SENTENCES + 1]


def _as_lexicon_has_it(words: list[str], known: set[str], unit: str) -> list[str]:
    """Scored by character, it is no matter that a reference joins characters which the lexicon has one by one."""
    return [part for w in words for part in (w if unit == "char" and w not in known and known.issuperset(w) else [w])]


@quietly()
def _missing(work: Path, lang: Lang, references: dict[str, list[str]], score: Score, is_open: bool) -> Missing:
    listed = lexicon_words(lang)
    known = listed & lm_words(g, lang) if (g := Place.G_FST.at(work)).exists() else listed
    counts, units, lost = Counter[str](), 0, 0
    for name, words in references.items():
        lacking = [word not in known for word in words for _ in split_units([word], score.unit)]
        wrong = [ref != hyp for ref, hyp in score.alignments[name] if ref]
        units, lost = units + sum(lacking), lost + sum(map(all, zip(lacking, wrong, strict=False)))
        counts.update(word for word in words if word not in known)
    shares = _percent(units, score.total.words), _percent(lost, score.total.words)
    words = [word for word, _ in counts.most_common()]
    return Missing(words, *shares, len(listed & counts.keys()), lang.speller is not None, is_open)


@quietly()
def _perplexities(results: Results, dev: Sequence[list[str]]) -> Perplexities | None:
    if not (path := Place.LARGE_ARPA.at(results.work)).exists() or lm_kind(path) != "arpa":
        return None
    model = map_ngrams(path)
    if not (scored := sentences_perplexity(model, dev)):
        return None
    train = _spread(list(results.training_references.values()))
    return Perplexities(round(scored, 1), _trigram_perplexity(train, dev, model.words.symbols) if train else None)


def _trigram_perplexity(train: Sequence[list[str]], dev: Sequence[list[str]], words: Sequence[str]) -> float | None:
    """With the words of the LM that it is compared with, so that both are scored on the same words of dev."""
    known = set(words)
    with tempfile.TemporaryDirectory() as folder:
        for name, sentences in (("train", [filter(known.__contains__, each) for each in train]), ("dev", dev)):
            Path(folder, name).write_text("".join(" ".join(each) + "\n" for each in sentences), encoding="utf-8")
        try:
            return round(perplexity(train_lm(Path(folder, "train"), vocabulary=words), Path(folder, "dev")).value, 1)
        except InputError:  # The transcripts have none of those words.
            return None


def _search(folder: Path, archive: Archive, references: dict[str, list[str]], unit: str) -> Search:
    names, info = sorted(references.keys() & set(archive)), read_info(folder)
    random.Random(0).shuffle(names)
    errors = units = arcs = checked = 0
    while checked < len(names) and arcs < _ORACLE_ARCS:
        lattice, truth = archive[names[checked]], split_units(references[names[checked]], unit)
        fst, labels = unit_graph(lattice.fst, [split_units([word], unit) if word else [] for word in lattice.words])
        errors += oracle_errors(fst, [labels.get(each, -1) for each in truth])
        units, arcs, checked = units + len(truth), arcs + fst.num_arcs, checked + 1
    return Search(
        _percent(errors, units), checked, len(names), len(info["incomplete"]), info["beam"], info["max_active"]
    )


def _edges(work: Path) -> list[dict[str, Any]] | None:
    if not (path := Place.RESCORED.at(work, "dev") / "weights.json").exists():
        return None
    with stored_json(path, "weights", 1, "rescore") as weights:
        return grid_edges(weights)


def _training(results: Results) -> Training | None:
    if not (fit := results.fit):
        return None
    suspects = set(fit.suspects)  # Their errors are the transcripts' and not the model's.
    sample = [pairs for name in fit.sample if name not in suspects and (pairs := results.fit_alignments.get(name))]
    log = Place.MODEL.at(results.work) / "log.jsonl"
    return Training(
        rate=round(tally(sample).rate, 2) if sample else None,
        sampled=len(sample),
        misfit=round(median(fit.misfits.values()), 2),
        suspects=len(suspects),
        left_out=dict(Counter(fit.left_out.values()).most_common()),
        checked=fit.checked,
        utterances=fit.utterances,
        epochs=sum(1 for _ in read_lines(log)) if log.exists() else 0,
    )


def _skipped(work: Path) -> dict[str, int]:
    path = Place.DATA.at(work, SKIPPED)
    lines = read_lines(path) if path.exists() else ()  # Each is `name<TAB>cause: details`.
    return dict(Counter(line.partition("\t")[2].partition(": ")[0] for _, line in lines).most_common())


def find_causes(results: Results) -> Causes | None:
    """None if dev has not been decoded."""
    work, unit = results.work, results.unit
    if "decode" not in (dev := results.scores.get("dev", {})):
        return None
    score, lang_dir, folder = dev.get("rescore", dev["decode"]), Place.LANG.at(work), results.folder("dev", "decode")
    references = read_references(Place.DATA.at(work, "dev") / "text", lang_dir)
    archive, missing = Archive(folder) if read_info(folder).get("lattices") else None, None
    if lang_dir.exists():
        known = lexicon_words(lang := Lang.load(lang_dir))
        references = {name: _as_lexicon_has_it(words, known, unit) for name, words in references.items()}
        missing = _missing(work, lang, references, score, bool(archive and archive.unknown_cost is not None))
    seconds = {
        data.name: [float(fields[1]) for _, fields in read_fields(data / "utt2dur")]
        for data in Place.DATA.found(work)
        if (data / "utt2dur").exists()
    }
    return Causes(
        rate=round(score.total.rate, 2),
        first_pass_rate=round(dev["decode"].total.rate, 2),
        pretrained=results.pretrained,
        on_encoder=not results.pretrained and is_on_encoder(Place.MODEL.at(work)),
        hours=round(sum(seconds["train"]) / 3600, 3) if "train" in seconds else None,
        utterances=sum(map(len, seconds.values())),
        skipped=_skipped(work),
        missing=missing,
        perplexity=_perplexities(results, _spread(list(references.values()))),
        search=_search(folder, archive, references, unit) if archive else None,
        edges=_edges(work),
        training=_training(results),
    )
