"""asr-fst g2p"""

from pathlib import Path

import click

FILE = click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)


@click.command()
@click.argument("lexicon", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("words", type=FILE, default="-")
@click.option("--nbest", type=click.IntRange(1, 100), default=1, help="The most guesses for a word.")
@click.option("--probabilities", is_flag=True, help="Print each line's probability; that of a word's best guess is 1.")
def command(lexicon: Path, words: Path, nbest: int, probabilities: bool) -> None:
    """Print lexicon lines for WORDS, guessing those that LEXICON lacks.

    WORDS is a word list or a plain text; by default, standard input. Each word's best line is first, and a word of
    LEXICON gets its own lines. The model is learned from LEXICON once, and then kept in the cache.
    """
    from asr_fst.errors import InputError
    from asr_fst.g2p.pronouncer import Pronouncer
    from asr_fst.textio import read_fields

    source = "/dev/stdin" if words == Path("-") else words
    wanted = dict.fromkeys(word for _, fields in read_fields(source) for word in fields)
    pronouncer = Pronouncer.of(lexicon)
    found = pronouncer.pronounce(wanted, nbest)
    pronouncer.warn(found)
    if found and not any(found.values()):
        raise InputError(f"no word can be pronounced from {lexicon}")
    lines = (
        (word, repr(probability), *tokens) if probabilities else (word, *tokens)
        for entries in found.values()
        for word, tokens, probability, _ in entries
    )
    click.echo("".join(" ".join(line) + "\n" for line in lines).encode(), nl=False)
