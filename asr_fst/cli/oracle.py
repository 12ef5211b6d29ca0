"""asr-fst oracle"""

from pathlib import Path

import click

from asr_fst.cli._options import INPUT


@click.command()
@click.argument("reference", metavar="REF", type=INPUT)
@click.argument("decoded", metavar="OUT", type=INPUT)
def command(reference: Path, decoded: Path) -> None:
    """Print the lowest word error rate that any paths of the lattices in OUT give: a floor for rescoring."""
    from asr_fst.lattice.archive import Archive
    from asr_fst.scoring.tuning import read_references

    archive, errors, words, arcs = Archive(decoded), 0, 0, 0
    for name, truth in read_references(reference, list(archive)).items():
        lattice = archive[name]
        errors, words, arcs = errors + lattice.oracle_errors(truth), words + len(truth), arcs + lattice.fst.num_arcs
    per_word = 1 / max(words, 1)
    click.echo(
        f"oracle: {errors} errors in {words} words, {100 * errors * per_word:.2f}%; {arcs * per_word:.1f} arcs a word"
    )
