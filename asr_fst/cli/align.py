"""asr-fst align"""

from pathlib import Path

import click

from asr_fst.cli._options import OUTPUT, shard_option


@click.command()
@click.argument("lang", type=OUTPUT)
@click.argument("model", type=OUTPUT)
@click.argument("feats", type=OUTPUT)
@click.argument("out", type=OUTPUT)
@click.option("--textgrid", is_flag=True, help="Also write a Praat TextGrid for each utterance.")
@shard_option
def command(lang: Path, model: Path, feats: Path, out: Path, textgrid: bool, shard: str | None) -> None:
    """Find when each word and token of the transcripts in FEATS is spoken, by Viterbi alignment.

    The folder OUT gets words.ctm and phones.ctm, with scores, and times from the start of each utterance. failed.txt
    names the utterances that have no alignment, and misfits.txt those whose transcripts do not fit.
    """
    from asr_fst.align.alignment import write_alignments
    from asr_fst.jobs.outputs import refuse_overwriting

    refuse_overwriting(out, lang, model, feats)
    write_alignments(lang, model, feats, out, textgrids=textgrid, shard=shard)
