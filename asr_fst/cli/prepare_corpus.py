from dataclasses import replace
from pathlib import Path

import click

from asr_fst.cli._data_options import echo_skipped, run_commands_option, skip_bad_option
from asr_fst.cli._options import INPUT, OUTPUT
from asr_fst.errors import InputError
from asr_fst.jobs.outputs import Kind, check_file, remove_file, whole_dir, whole_file

_LIST = Kind("a list of entries that were left out")


@click.command()
@click.argument("data", type=OUTPUT)
@click.option("--corpus", type=INPUT, help="The corpus's folder or file.")
@click.option("--script", type=INPUT, help="A recipe's prepare.py, which reads it.")
@click.option("--url", help="A tar archive to download when there is no --corpus.")
@click.option("--downloads", type=OUTPUT, default="download", help="Where downloads are kept.")
@click.option(
    "--held-out",
    type=click.FloatRange(0, 0.4, min_open=True),
    default=0.1,
    help="The share of the training speech (five hours at most) that a missing dev or test set gets.",
)
@click.option("--max-utterances", type=click.IntRange(1), help="Keep at most this many of each dev and test set.")
@click.option("--train-hours", type=click.FloatRange(0, min_open=True), help="Keep about so much training speech.")
@run_commands_option
@skip_bad_option
def command(
    data: Path,
    corpus: Path | None,
    script: Path | None,
    url: str | None,
    downloads: Path,
    held_out: float,
    max_utterances: int | None,
    train_hours: float | None,
    run_commands: bool,
    skip_bad: bool,
) -> None:
    """Make the data dirs DATA/train, DATA/dev and DATA/test from a corpus (stage 0).

    Without --script, the corpus is anything that prepare-data reads, a folder of such things with train, dev or
    test in their names, or Common Voice. A missing dev or test set is split off the training set by speaker. What else
    a script provides, such as a lexicon, goes into DATA/local. DATA/skipped.txt lists what was left out, if anything.
    """
    from asr_fst.data.builder import Leniency
    from asr_fst.data.corpus import SETS, complete_sets, hold_out, prepare_corpus
    from asr_fst.data.skipped import SKIPPED, write_skipped

    if corpus and (
        corpus.resolve() == data.resolve()
        or any(corpus.resolve().is_relative_to((data / name).resolve()) for name in (*SETS, "local"))
    ):
        raise InputError(f"the data dirs in {data} would replace this corpus; move it, or use another work dir", corpus)
    check_file(data / SKIPPED, _LIST)
    with whole_dir(data / "local", "summary.txt") as local:
        given = prepare_corpus(script, corpus, url, downloads, local, Leniency(run_commands, skip_bad))
        skipped = [entry for part in given.values() for entry in part.skipped]
        sets = complete_sets({name: replace(part, skipped=()) for name, part in given.items()}, held_out)
        if max_utterances:
            sets |= {name: part.spread(max_utterances) for name, part in sets.items() if name != "train"}
        if train_hours:
            sets["train"] = hold_out(sets["train"], 3600 * train_hours, by_speaker=False)[1]
        summary = "".join(f"{name}: {part.describe()}\n" for name, part in sets.items())
        (local / "summary.txt").write_text(summary)
        for name, part in sets.items():
            part.save(data / name)
        if skipped:
            with whole_file(data / SKIPPED, _LIST) as path:
                write_skipped(path, skipped)
        else:
            remove_file(data / SKIPPED)
    click.echo(summary, nl=False)
    echo_skipped(len(skipped), data)
