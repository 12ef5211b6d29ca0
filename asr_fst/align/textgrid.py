"""Writes alignments as Praat TextGrids."""

from collections.abc import Mapping, Sequence
from urllib.parse import quote

from asr_fst.lattice.hypothesis import Word


def file_stem(utterance: str) -> str:
    """A file name for any utterance id: what a path would take for something else is percent-encoded."""
    return "".join(c if c.isalnum() else quote(c, safe="") for c in utterance)


def _with_gaps(intervals: Sequence[Word], duration: float) -> list[tuple[float, float, str]]:
    """Praat wants a tier's intervals to cover its whole time."""
    covered, reached = [], 0.0
    for text, start, end, _ in [*intervals, Word("", duration, duration)]:
        covered += [(reached, start, ""), (start, end, text)]
        reached = end
    return [interval for interval in covered if interval[0] < interval[1]]


def textgrid(tiers: Mapping[str, Sequence[Word]], duration: float) -> str:
    """A TextGrid in Praat's long text form, with an interval tier for each entry."""
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", "xmin = 0", f"xmax = {duration}"]
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, (name, intervals) in enumerate(tiers.items(), 1):
        covered = _with_gaps(intervals, duration)
        fields = ['class = "IntervalTier"', f'name = "{name}"', "xmin = 0", f"xmax = {duration}"]
        fields.append(f"intervals: size = {len(covered)}")
        for index, (start, end, text) in enumerate(covered, 1):
            quoted = text.replace('"', '""')
            fields += [f"intervals [{index}]:", f"    xmin = {start}", f"    xmax = {end}", f'    text = "{quoted}"']
        lines += [f"    item [{number}]:", *(f"        {field}" for field in fields)]
    return "\n".join(lines) + "\n"
