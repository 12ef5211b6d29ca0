"""Draws a lattice along the time axis, with no need of Graphviz."""

from dataclasses import dataclass
from html import escape

from asr_fst.fst.distance import arc_posteriors
from asr_fst.lattice.lattice import Lattice
from asr_fst.report.charts import svg, text

_MOST_WORDS = 40
_LANE = 46  # pixels


@dataclass(eq=False)
class _Word:
    """The arcs that carry one word at about one time."""

    name: str
    start: int
    end: int
    posterior: float = 0.0
    lane: int = 0


def _words(lattice: Lattice) -> dict[int, _Word]:
    """The drawn word of each arc that has one."""
    fst, posteriors = lattice.fst, arc_posteriors(lattice.fst)
    words: list[_Word] = []
    of_arc = {}
    for arc in (-posteriors).argsort(kind="stable").tolist():
        if fst.olabel[arc]:
            new = _Word(lattice.words[fst.olabel[arc]], int(fst.attrs["start"][arc]), int(fst.attrs["end"][arc]))
            word = next((w for w in words if w.name == new.name and w.start < new.end and new.start < w.end), new)
            if word is new:
                if len(words) == _MOST_WORDS:
                    continue
                words.append(new)
            word.posterior += float(posteriors[arc])
            of_arc[arc] = word
    return of_arc


def _links(lattice: Lattice, of_arc: dict[int, _Word]) -> list[tuple[_Word, _Word]]:
    """Which word can follow which. Arcs lead to higher states, so one pass sees past those without a word."""
    fst = lattice.fst
    before: list[dict[_Word, None]] = [{} for _ in range(fst.num_states)]
    links: dict[tuple[_Word, _Word], None] = {}
    for arc, (src, dst) in enumerate(zip(fst.src.tolist(), fst.dst.tolist(), strict=True)):
        if word := of_arc.get(arc):
            links |= {(earlier, word): None for earlier in before[src] if earlier is not word}
            before[dst][word] = None
        elif not fst.olabel[arc]:
            before[dst] |= before[src]
    return list(links)


def draw_lattice(lattice: Lattice, frame_shift: float) -> str:
    """Words as boxes, the likelier ones higher and darker, joined where one can follow another."""
    of_arc = _words(lattice)
    words = sorted(dict.fromkeys(of_arc.values()), key=lambda word: -word.posterior)
    for index, word in enumerate(words):
        taken = {other.lane for other in words[:index] if other.start < word.end - 1 and word.start < other.end - 1}
        word.lane = min(set(range(len(taken) + 1)) - taken)
    last = max((word.end for word in words), default=1)
    scale = max(1040 / max(last, 1), 300 * frame_shift)
    bottom = _LANE * (1 + max((word.lane for word in words), default=0))

    def sides(word: _Word) -> tuple[float, float, float]:
        left = word.start * scale + 8
        return round(left, 1), round(max(word.end * scale - 8, left + 8), 1), word.lane * _LANE + 18

    parts = []
    for earlier, later in _links(lattice, of_arc):
        (_, x1, y1), (x2, _, y2) = sides(earlier), sides(later)
        parts.append(f'<path class="link" d="M{x1} {y1}C{x1 + 12} {y1} {x2 - 12} {y2} {x2} {y2}"/>')
    for word in words:
        (left, right, y), chance = sides(word), min(word.posterior, 1)
        box = f'x="{left}" y="{y - 16}" width="{right - left:.1f}" height="34" rx="6"'
        parts.append(f'<rect class="under" {box}/><rect class="word" {box} fill-opacity="{0.04 + 0.36 * chance:.2f}">')
        parts.append(f"<title>{escape(word.name)}</title></rect>")
        parts += [
            text((left + right) / 2, y - 1, word.name, style="strong"),
            text((left + right) / 2, y + 13, f"{chance:.2f}"),
        ]
    for half in range(1, int(2 * last * frame_shift) + 1):
        parts.append(text(half / 2 / frame_shift * scale, bottom + 12, f"{half / 2:g} s"))
    return svg(last * scale + 20, bottom + 20, parts)
