"""asr-fst train-lm"""

import re
from pathlib import Path

import click

from asr_fst.cli._options import INPUT, OUTPUT


def _counts(_context: click.Context, _option: click.Parameter, value: str) -> list[int]:
    try:
        return [int(count) for count in value.replace(",", " ").split()] or [0]
    except ValueError:
        raise click.BadParameter("expected whole numbers, as in 0,1,1") from None


def _bytes(_context: click.Context, _option: click.Parameter, value: str) -> int:
    if not (size := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([MG])I?B?", value.upper())):
        raise click.BadParameter("expected a size such as 500M or 8G")
    return int(float(size[1]) * 2 ** (20 if size[2] == "M" else 30))


@click.command()
@click.argument("text", type=INPUT)
@click.argument("out", metavar="OUT.arpa", type=OUTPUT)
@click.option("--order", default=3, help="The longest n-grams.")
@click.option("--prune", default="0", callback=_counts, help="For each order, drop n-grams seen no more often: 0,1,1.")
@click.option("--utterance-ids", is_flag=True, help="TEXT is a Kaldi text file: skip the first field of each line.")
@click.option("--lang", type=INPUT, help="A lang dir, whose rules clean TEXT and whose words all get a probability.")
@click.option(
    "--exclude",
    type=INPUT,
    multiple=True,
    help="A Kaldi text file, such as dev's, whose sentences are taken out of TEXT.",
)
@click.option("--memory", default="8G", callback=_bytes, metavar="SIZE", help="The most memory to use.")
def command(
    text: Path,
    out: Path,
    order: int,
    prune: list[int],
    utterance_ids: bool,
    lang: Path | None,
    exclude: tuple[Path, ...],
    memory: int,
) -> None:
    """Estimate an n-gram model from a text with a sentence a line.

    Smoothing is interpolated modified Kneser-Ney. A name that ends in .gz gets a gzipped file. The counts wait in a
    temporary file beside OUT.arpa.
    """
    from asr_fst.jobs.outputs import Kind, refuse_overwriting, whole_file
    from asr_fst.lang.lang import Lang
    from asr_fst.lang.normalize import read_references
    from asr_fst.lm.arpa_writer import write_arpa
    from asr_fst.lm.kneser_ney import estimated
    from asr_fst.lm.text import Sentences

    refuse_overwriting(out, text, *exclude)
    held_out = [words for path in exclude for words in read_references(path, lang).values()]
    with whole_file(out, Kind("an ARPA model", rb"\s*\\data\\")) as partial:
        known = Lang.load(lang) if lang else None
        words, cleaner = (known.words, known.cleaner) if known else ((), None)
        sentences = Sentences(text, utterance_ids, cleaner, held_out)
        with estimated(sentences, order, prune, words, memory, partial.parent) as model:
            write_arpa(model, partial)
    click.echo(f"{out}: " + ", ".join(f"{count:,} {n}-grams" for n, count in enumerate(model.counts, 1)))
