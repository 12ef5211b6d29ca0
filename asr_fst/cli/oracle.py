"""asr-fst oracle"""

from pathlib import Path

import click

from asr_fst.cli._options import INPUT, lang_option


@click.command()
@click.argument("reference", metavar="REF", type=INPUT)
@click.argument("decoded", metavar="OUT", type=INPUT)
@lang_option
def command(reference: Path, decoded: Path, lang: Path | None) -> None:
    """Print the lowest word error rate that any paths of the lattices in OUT give: a floor for rescoring."""
    from asr_fst.lattice.archive import Archive
    from asr_fst.scoring.tuning import references_of

    archive, errors, words, arcs = Archive(decoded), 0, 0, 0
    for name, truth in references_of(reference, list(archive), lang).items():
        lattice = archive[name]
        errors, words, arcs = errors + lattice.oracle_errors(truth), words + len(truth), arcs + lattice.fst.num_arcs
    per_word = 1 / max(words, 1)
    click.echo(
        f"oracle: {errors} errors in {words} words, {100 * errors * per_word:.2f}%; {arcs * per_word:.1f} arcs a word"
    )
