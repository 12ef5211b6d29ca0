"""Lattices in the text form of Kaldi's CompactLattice."""

from collections.abc import Iterator
from pathlib import Path

from asr_fst.fst.symbols import SymbolTable
from asr_fst.jobs.outputs import whole_dir
from asr_fst.lattice.archive import Archive
from asr_fst.lattice.lattice import Lattice

LATTICE_FILE = "lat.txt"


def _state_times(lattice: Lattice) -> list[int]:
    """A frame for each state, never falling along a path: where its words start, or where the words before it end."""
    fst = lattice.fst
    times, starts = [0] * fst.num_states, {0: 0}
    columns = fst.src, fst.dst, fst.olabel, fst.attrs["start"], fst.attrs["end"]
    for src, dst, word, start, end in zip(*(column.tolist() for column in columns), strict=True):
        if word:
            starts.setdefault(src, start)
        times[dst] = max(times[dst], times[src], end if word else 0)
    return [max(time, starts.get(state, 0)) for state, time in enumerate(times)]


def lattice_lines(lattice: Lattice, ids: dict[str, int]) -> Iterator[str]:
    """`source destination word graph-cost,acoustic-cost,frames` for each arc. New words are added to `ids`."""
    fst, times = lattice.fst, _state_times(lattice)
    columns = fst.src, fst.dst, fst.olabel, fst.attrs["lm"], fst.attrs["acoustic"]
    for src, dst, label, lm, acoustic in zip(*(column.tolist() for column in columns), strict=True):
        word = ids.setdefault(lattice.words[label], len(ids)) if label else 0
        yield f"{src} {dst} {word} {lm:.7g},{acoustic:.7g},{'_'.join('1' * (times[dst] - times[src]))}\n"
    yield f"{fst.num_states - 1} 0,0,\n"


def export_lattices(decode_dir: str | Path, out: str | Path) -> int:
    """Writes lat.txt, and words.txt with any spelled words after the graph's. Returns the number of lattices."""
    archive = Archive(decode_dir)
    ids = {word or f" {index}": index for index, word in enumerate(archive.words)}  # no word has a space
    with whole_dir(out, LATTICE_FILE) as folder:
        with (folder / LATTICE_FILE).open("w", encoding="utf-8") as file:
            for name, lattice in archive.items():
                file.writelines((f"{name} \n", *lattice_lines(lattice, ids), "\n"))
        SymbolTable("" if word[0] == " " else word for word in ids).write(folder / "words.txt")
    return len(archive)
