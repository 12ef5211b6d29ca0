from pathlib import Path

import click

from asr_fst.cli._options import INPUT


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("lang", type=INPUT)
@click.argument("feats", type=INPUT)
@click.argument("train_options", metavar="[OPTIONS OF train]", nargs=-1, type=click.UNPROCESSED)
@click.option("--data", "data_dirs", type=INPUT, multiple=True, help="A data dir whose hours and words are reported.")
@click.option("--lm", "lms", type=INPUT, multiple=True, help="An ARPA file or G.fst to look the words up in.")
def command(
    lang: Path, feats: Path, train_options: tuple[str, ...], data_dirs: tuple[Path, ...], lms: tuple[Path, ...]
) -> None:
    """Report hours, words missing from the lexicon or an LM, and utterances that cannot be aligned.

    The last is for the features FEATS and those of --dev, under the topology and the other options that `train`
    will get. Nothing is written.
    """
    from asr_fst.cli.train import command as train
    from asr_fst.report.coverage import describe_coverage

    for line in describe_coverage(lang, data_dirs, lms):
        click.echo(line)
    with train.make_context("train", [str(lang), str(feats), "unused", *train_options, "--check"]) as context:
        train.invoke(context)
