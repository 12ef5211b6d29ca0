"""Scores one system's transcripts: totals, speakers, confusions and alignments."""

import logging
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from asr_fst.errors import InputError
from asr_fst.lang.language import caseless, has_dotless_i
from asr_fst.lang.normalize import clean_transcripts, load_cleaner
from asr_fst.lang.reserved import some
from asr_fst.lang.trn import read_utterances
from asr_fst.scoring.errors import Alignment, ErrorCounts, align_all, tally
from asr_fst.scoring.statistics import binomial_interval, error_interval, interval, p_value
from asr_fst.textio import read_transcripts

log = logging.getLogger(__name__)

RATE_NAMES = {"word": "WER", "char": "CER"}


def _read(paths: Sequence[Path], ignore_case: bool, lang: Path | None) -> list[dict[str, list[str]]]:
    cleaner = load_cleaner(lang)
    texts = [clean_transcripts(read_utterances(path / "text" if path.is_dir() else path), cleaner) for path in paths]
    if not ignore_case:
        return texts
    counts = Counter(word for text in texts for words in text.values() for word in words)
    dotless_i = has_dotless_i(counts)
    folded = {word: caseless(word, dotless_i) for word in counts}
    return [{name: [folded[word] for word in words] for name, words in text.items()} for text in texts]


def _bare(unit: str) -> str:
    return "".join(c for c in unit if unicodedata.category(c)[0] != "P")


def read_speakers(path: Path) -> dict[str, str]:
    return {name: " ".join(fields) for name, fields in read_transcripts(path).items()}


@dataclass(frozen=True)
class Score:
    """The alignment of each utterance of the reference, sorted by id."""

    alignments: dict[str, Alignment]
    unit: str

    @classmethod
    def read(
        cls, reference: Path, hypothesis: Path, unit: str, ignore_case: bool = False, lang: Path | None = None
    ) -> "Score":
        """Each path is a Kaldi text file or a trn file, or a folder with one named `text`. `lang` cleans both."""
        refs, hyps = _read([reference, hypothesis], ignore_case, lang)
        if not any(refs.values()):
            raise InputError("there is no word here to score against", reference)
        if not refs.keys() & hyps.keys():
            raise InputError(f"no line starts with an utterance id of {reference}, such as {min(refs)}", hypothesis)
        if missing := [name for name in refs if name not in hyps]:
            log.warning("%s lacks %d utterance(s), scored as empty: %s", hypothesis, len(missing), some(missing))
        if extra := [name for name in hyps if name not in refs]:
            log.warning("%s lacks %d utterance(s), not scored: %s", reference, len(extra), some(extra))
        score = cls(align_all(dict(sorted(refs.items())), hyps, unit), unit)
        cased = punctuated = 0
        for (ref, hyp), count in score.confusions().items():
            if any(caseless(ref, dotless_i) == caseless(hyp, dotless_i) for dotless_i in (False, True)):
                cased += count
            elif not lang and _bare(ref).casefold() == _bare(hyp).casefold():
                punctuated += count
        if cased:
            log.warning("%d of the errors differ only in case; score --ignore-case forgives those", cased)
        if punctuated:
            log.warning("%d of the errors differ only in punctuation; score --lang LANG cleans the text", punctuated)
        return score

    @cached_property
    def utterances(self) -> dict[str, ErrorCounts]:
        return {name: tally([pairs]) for name, pairs in self.alignments.items()}

    @cached_property
    def total(self) -> ErrorCounts:
        return tally(self.alignments.values())

    def confusions(self) -> Counter[tuple[str, str]]:
        return Counter(pair for pairs in self.alignments.values() for pair in pairs if pair[0] != pair[1])

    def by_speaker(self, speakers: Mapping[str, str]) -> dict[str, ErrorCounts]:
        groups = defaultdict(list)
        for name, pairs in self.alignments.items():
            groups[speakers.get(name, "(unknown)")].append(pairs)
        return {speaker: tally(groups[speaker]) for speaker in sorted(groups)}

    def wrong(self) -> list[str]:
        """The utterances that have errors, those with most first."""
        return sorted((n for n, u in self.utterances.items() if u.errors), key=lambda n: -self.utterances[n].errors)

    def summary(self) -> dict[str, Any]:
        """The totals as JSON values; rates are in percent, and intervals hold 95%."""
        total = self.total
        return {
            "rate": round(total.rate, 2),
            "interval": _rounded(error_interval(list(self.utterances.values()))),
            "errors": total.errors,
            **asdict(total),
            "sentence_rate": round(total.sentence_rate, 2),
            "sentence_interval": _rounded(binomial_interval(total.wrong_sentences, total.sentences)),
        }

    def compared(self, other: "Score") -> dict[str, Any]:
        """By how many points the other system's rate is higher."""
        ours, theirs = list(self.utterances.values()), list(other.utterances.values())
        gaps = [b.errors - a.errors for a, b in zip(ours, theirs, strict=True)]
        return {
            "difference": round(other.total.rate - self.total.rate, 2),
            "interval": _rounded(interval(gaps, [u.words for u in ours])),
            "p_value": round(p_value(ours, theirs), 4),
        }


def _rounded(ends: tuple[float, float] | None) -> list[float] | None:
    return [round(end, 2) for end in ends] if ends else None


def format_interval(ends: Sequence[float] | None, style: str = ".2f") -> str:
    return f"{ends[0]:{style}} to {ends[1]:{style}}" if ends else "unknown"


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def format_table(rows: Sequence[Sequence[str]], left: int) -> str:
    """Rows in columns, the first `left` of which are flush left."""
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

    def padded(index: int, cell: str) -> str:
        gap = " " * (widths[index] - _width(cell))
        return cell + gap if index < left else gap + cell

    return "\n".join("  ".join(padded(*pair) for pair in enumerate(row)).rstrip() for row in rows)


def error_kind(ref: str, hyp: str) -> str:
    return "" if ref == hyp else "I" if not ref else "D" if not hyp else "S"


def format_alignment(name: str, pairs: Alignment) -> str:
    columns = [("ref", "hyp", "")] + [(ref or "***", hyp or "***", error_kind(ref, hyp)) for ref, hyp in pairs]
    return f"{name}\n{format_table(list(zip(*columns, strict=True)), len(columns))}\n"


def format_summary(values: Mapping[str, Any], unit: str) -> str:
    """Kaldi's two lines, with intervals."""
    rate = "{rate:.2f} [ {errors} / {words}, {insertions} ins, {deletions} del, {substitutions} sub ]"
    sentences = "%SER {sentence_rate:.2f} [ {wrong_sentences} / {sentences} ]"
    lines = {f"%{RATE_NAMES[unit]} {rate}": values["interval"], sentences: values["sentence_interval"]}
    return "\n".join(f"{line.format(**values)}  95% interval {format_interval(ends)}" for line, ends in lines.items())


def speaker_rows(speakers: Mapping[str, ErrorCounts], unit: str) -> list[list[str]]:
    rows = [["speaker", "sentences", f"{unit}s", "sub", "del", "ins", f"%{RATE_NAMES[unit]}"]]
    for name, c in speakers.items():
        rows.append(
            [name, *map(str, (c.sentences, c.words, c.substitutions, c.deletions, c.insertions)), f"{c.rate:.2f}"]
        )
    return rows


def format_comparison(gap: Mapping[str, Any]) -> str:
    better = "first" if gap["difference"] > 0 else "second"
    verdict = f"the {better} system is significantly better" if gap["p_value"] < 0.05 else "not significant"
    ends = f"95% interval {format_interval(gap['interval'], '+.2f')}"
    return f"Second minus first: {gap['difference']:+.2f} points, {ends}; p = {gap['p_value']:.4f}: {verdict}"
