"""Writes words and references by recording, as sclite reads them: a CTM and an STM file."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from asr_fst.data.datadir import DataDir
from asr_fst.data.nist_names import NistName, channel_number
from asr_fst.data.stm import stm_lines
from asr_fst.errors import InputError
from asr_fst.io.ctm import ctm_line
from asr_fst.lang.reserved import some

log = logging.getLogger(__name__)


def _names_in(stm: Path, data: DataDir) -> tuple[dict[str, NistName], list[NistName]]:
    """What an STM file calls the recording and channel of each utterance, and the order of its own."""
    order = list(dict.fromkeys(NistName(*fields[:2]) for _, fields in stm_lines(stm) if len(fields) > 1))
    channels = defaultdict(list)
    for name in order:
        channels[name.file].append(name)
    names: dict[str, NistName] = {}
    owners: dict[NistName, NistName] = {}
    for s in data.segments:
        own, audio = NistName.of(s), data.audio[s.recording_id]
        files = (own.file, Path(audio.sources[0].source).stem)
        listed = next((channels[file] for file in files if file in channels), [])
        same = [name for name in listed if (channel_number(name.channel) or 0) == (channel_number(own.channel) or 0)]
        is_one_side = audio.num_channels > 1 and not isinstance(s.channel, list)
        found = [own] if own in listed else listed if len(listed) == 1 and not is_one_side else same
        if len(found) != 1:
            raise InputError(f"this has no line for {own.file}, channel {own.channel}, where {s.id} lies", stm)
        if (other := owners.setdefault(found[0], own)) != own:
            raise InputError(f"its {found[0].file} could be {other.file} or {own.file}", stm)
        names[s.id] = found[0]
    if absent := sorted({name.file for name in order} - {name.file for name in owners}):
        log.warning("%s also has %s, whose words sclite will count as missed", stm, some(absent))
    return names, order


def _read_ctm(ctm: Path) -> Iterator[tuple[int, str, str, float, float, float | None]]:
    """The line, the utterance, and each word with its start, end and confidence."""
    for line, fields in stm_lines(ctm):
        try:
            utterance, _, start, duration, word, *more = fields
            times, confidence = (float(start), float(duration)), float(" ".join(more)) if more else None
            if not all(0 <= time < math.inf for time in times):
                raise ValueError
        except ValueError:
            raise InputError("expected an utterance, a channel, a start, a duration and a word", ctm, line) from None
        yield line, utterance, word, times[0], sum(times), confidence


def ctm_by_recording(ctm: Path, data: DataDir, stm: Path | None = None) -> list[str]:
    """The lines of a CTM by utterance, with times from the start of the recording, in the order that sclite needs.

    A word ends with its utterance at the latest, since sclite gives it to the segment that holds its middle.
    """
    segments = {s.id: s for s in data.segments}
    if stm:
        names, order = _names_in(stm, data)
    else:
        names = {s.id: NistName.of(s) for s in data.segments}
        order = sorted(set(names.values()))
    words: dict[NistName, list[tuple[str, float, float, float | None]]] = {name: [] for name in order}
    for line, utterance, word, start, end, confidence in _read_ctm(ctm):
        if not (s := segments.get(utterance)):
            raise InputError(f"{utterance} is no utterance of the data dir", ctm, line)
        start, end = min(start, max(s.duration - 0.004, 0)), min(end, s.duration)
        words[names[utterance]].append((word, round(s.start + start, 3), round(s.start + end, 3), confidence))
    return [
        ctm_line(name.file, *word, name.channel)
        for name, found in words.items()
        for word in sorted(found, key=lambda word: word[1])
    ]


def stm_of(data: DataDir, words: dict[str, list[str]]) -> list[str]:
    """Each line has a label, or a first word such as <unk> would be taken for one."""
    rows = sorted((NistName.of(s), s.start, s.end, s.speaker or s.id, words[s.id]) for s in data.segments)
    return [';; LABEL "O" "Overall" "All utterances"\n'] + [
        " ".join([*name, speaker, f"{start:.3f}", f"{end:.3f}", "<O>", *text]) + "\n"
        for name, start, end, speaker, text in rows
    ]
