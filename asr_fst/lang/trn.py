"""Reads transcripts that have their ids first, as Kaldi's do, or last, as in sclite's trn files."""

import re
from pathlib import Path

from asr_fst.errors import InputError
from asr_fst.textio import read_lines, read_transcripts, split_fields

_TRN_LINE = re.compile(r"(.*)\([ \t]*([^() \t]+)(?:[ \t]+-?[0-9.]+)?[ \t]*\)")  # Sphinx puts a score after the id.


def read_utterances(path: str | Path) -> dict[str, list[str]]:
    """A file is trn if its name says so, or if most lines end in `(id)` and those tell the lines apart."""
    lines = [(number, line) for number, line in read_lines(path) if not line.startswith(";;")]
    matches = [_TRN_LINE.fullmatch(line) if line[-1] == ")" else None for _, line in lines]
    ids, firsts = (
        {match[2] for match in matches if match},
        {line.split(None, 1)[0] for _, line in lines if line.strip()},
    )
    named = ".trn" in Path(path).suffixes and bool(ids)
    if not named and (2 * len(ids) <= len(lines) or len(ids) < len(firsts) == len(lines)):
        return read_transcripts(path)
    transcripts: dict[str, list[str]] = {}
    for (number, _), match in zip(lines, matches, strict=True):
        if not match:
            raise InputError("this is a trn file, but the line does not end in (utterance-id)", path, number)
        words = [word for word in split_fields(match[1]) if word not in ("<s>", "</s>")]
        if transcripts.setdefault(match[2], words) != words:
            raise InputError(f"{match[2]} appears twice, with different words", path, number)
    return transcripts
