"""From long recordings, with loose texts or none, to a data dir of utterances."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from asr_fst.data.builder import Builder, Leniency, as_id
from asr_fst.data.datadir import SUPERVISIONS
from asr_fst.errors import InputError
from asr_fst.io.audio_files import AUDIO_SUFFIXES, audio_files
from asr_fst.jobs.outputs import check_dir
from asr_fst.jobs.progress import progress
from asr_fst.longform.alignment import Alignment
from asr_fst.longform.cutting import Cut, Cutter, describe_cuts
from asr_fst.longform.prose import read_prose
from asr_fst.longform.text_aligner import TextAligner
from asr_fst.recognize.acoustic import load_acoustic_model
from asr_fst.recognize.recognizer import Recognizer

logger = logging.getLogger(__name__)
_TEXT_SUFFIXES = (".txt", ".TXT", ".srt", ".SRT", ".vtt", ".lab")


class Take(NamedTuple):
    """A long recording, and its text if it has one."""

    audio: Path
    speaker: str
    text: Path | None


def find_takes(audio: Path, text: Path | None) -> dict[str, Take]:
    """A recording, or those below a folder, each with the text beside it. A subfolder is a speaker."""
    if not audio.is_dir():
        return {(name := as_id(audio.stem)): Take(audio, name, text)}
    if text:
        raise InputError("in a folder, each recording's text lies beside it, so leave out --text", audio)
    takes: dict[str, Take] = {}
    stems = set()
    for path in sorted(audio_files(audio), key=lambda path: AUDIO_SUFFIXES.index(path.suffix.lower())):
        if (stem := path.relative_to(audio).with_suffix("")) in stems:  # a copy in a worse format
            continue
        stems.add(stem)
        if (name := as_id("-".join(stem.parts))) in takes:
            raise InputError(f"this and {takes[name].audio} would both be named {name}; rename one", path)
        beside = [Path(f"{base}{suffix}") for suffix in _TEXT_SUFFIXES for base in (audio / stem, path)]
        takes[name] = Take(path, as_id("-".join(stem.parts[:-1])) or name, next(filter(Path.exists, beside), None))
    if not takes:
        raise InputError("there is no audio file here", audio)
    return dict(sorted(takes.items()))


class Labeller:
    """Aligns a recording's text or, if it has none, transcribes it."""

    def __init__(self, model: str, precision: str, lm_text: Path | None, **options: Any) -> None:
        self._model, self._lm_text, self._options = load_acoustic_model(model, precision), lm_text, options

    @cached_property
    def _aligner(self) -> TextAligner:
        return TextAligner(self._model, **self._options)

    @cached_property
    def _recognizer(self) -> Recognizer:
        return Recognizer(self._model, lm=self._lm_text)

    def words(self, audio: Path, text: str | None, duration: float) -> Alignment:
        if text is not None:
            return replace(self._aligner.align(audio, text), duration=duration)
        return Alignment.of_transcript(self._recognizer.transcribe(audio).words, duration)


def _dropped_lines(cuts: dict[str, list[Cut]]) -> Iterator[str]:
    for name, own in cuts.items():
        yield from (
            f"{name}\t{cut.start:.2f}\t{cut.end:.2f}\t{cut.cause}\t{cut.text.strip()}\n" for cut in own if cut.cause
        )


def write_segments(
    takes: dict[str, Take],
    labeller: Callable[[], Labeller],
    cutter: Cutter,
    min_confidence: float,
    out: Path,
    skip_bad: bool = False,
) -> str:
    """Writes the data dir, with summary.txt and dropped.txt, and returns the summary. All input is read first."""
    check_dir(out, SUPERVISIONS)
    builder, texts, cuts = Builder(Leniency(skip_bad=skip_bad)), {}, {}
    for name, take in takes.items():
        with builder.at(take.audio.parent, name=name):
            builder.add_file(name, take.audio)
            texts[name] = read_prose(take.text) if take.text else None
    model, guessing = labeller(), replace(cutter, min_score=min_confidence)
    for name in progress(list(texts), "cutting"):
        take, text = takes[name], texts[name]
        words = model.words(take.audio, text, builder.recordings[name].duration)
        if text and not words.fits:
            logger.warning("most of %s does not fit %s", take.text, take.audio)
        cuts[name], labels = (
            (cutter if text else guessing).cuts(words),
            {"labels": "given" if text else "model-labelled"},
        )
        for start, end, said, _ in (cut for cut in cuts[name] if not cut.cause):
            place = f"{round(100 * start):07}-{round(100 * end):07}"
            builder.add_utterance(f"{name}-{place}", said, take.speaker, name, start, end, custom=labels)
    lines = describe_cuts([cut for own in cuts.values() for cut in own])
    if guessed := sum(not cut.cause for name, own in cuts.items() if texts[name] is None for cut in own):
        lines.insert(1, f"{guessed:,} of them are model-labelled")
    if not builder.supervisions:
        raise InputError("; ".join(["no utterance is sure enough to keep", *lines[1:]]))
    summary = "".join(f"{line}\n" for line in lines)
    builder.finish(out).save(out, notes={"summary.txt": summary, "dropped.txt": "".join(_dropped_lines(cuts))})
    return summary
