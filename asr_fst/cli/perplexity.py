"""asr-fst perplexity"""

from pathlib import Path

import click

from asr_fst.cli._options import INPUT, lang_option


@click.command()
@click.argument("arpa", metavar="LM.arpa", type=INPUT)
@click.argument("text", type=INPUT)
@click.option("--utterance-ids", is_flag=True, help="TEXT is a Kaldi text file: skip the first field of each line.")
@lang_option
def command(arpa: Path, text: Path, utterance_ids: bool, lang: Path | None) -> None:
    """Measure a model's perplexity on a text with a sentence a line.

    Sentence ends count, and words that the model lacks do not.
    """
    from asr_fst.lang.normalize import load_cleaner
    from asr_fst.lm.arpa import read_arpa
    from asr_fst.lm.model import log_notes
    from asr_fst.lm.perplexity import perplexity

    model = read_arpa(arpa)
    log_notes(arpa, model.notes)
    result = perplexity(model, text, utterance_ids, load_cleaner(lang))
    counts = f"{result.sentences:,} sentences, {result.words:,} words, {result.unknown:,} unknown"
    click.echo(f"perplexity {result.value:.2f} ({counts})")
