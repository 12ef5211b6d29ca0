import json
from dataclasses import asdict
from pathlib import Path

import click

from asr_fst.cli._options import INPUT, lang_option


@click.command()
@click.argument("ref", type=INPUT)
@click.argument("hyp", type=INPUT)
@click.option(
    "--unit",
    type=click.Choice(["word", "char"]),
    default="word",
    help="With char, every character counts, Latin letters too, and spaces of any kind do not.",
)
@click.option("--ignore-case", is_flag=True, help="Count words that differ only in case as right.")
@lang_option
@click.option("--by-speaker", is_flag=True, help="Add a table of the speakers in the utt2spk beside REF.")
@click.option("--utt2spk", type=INPUT, help="Add that table, for the speakers in this file.")
@click.option("--aligned", is_flag=True, help="Show each utterance that has errors, aligned; the worst come first.")
@click.option("--compare", metavar="HYP2", type=INPUT, help="Test whether a second system differs significantly.")
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
def command(
    ref: Path,
    hyp: Path,
    unit: str,
    ignore_case: bool,
    lang: Path | None,
    by_speaker: bool,
    utt2spk: Path | None,
    aligned: bool,
    compare: Path | None,
    as_json: bool,
) -> None:
    """Print the error rates of the transcripts HYP against REF, with 95% intervals.

    Each is a file of lines `utterance-id word word ...` or of sclite's `word word ... (utterance-id)`, or a folder
    with such a file named `text`. An utterance that HYP lacks is scored as empty. If REF is a data dir of a recipe,
    --lang is by default that recipe's.
    """
    from asr_fst.lang.normalize import lang_beside
    from asr_fst.scoring import score as scoring

    lang = lang or lang_beside(ref)
    score = scoring.Score.read(ref, hyp, unit, ignore_case, lang)
    results, parts = {"version": 1, "unit": unit, **score.summary()}, []
    if aligned:
        results["alignments"] = {name: score.alignments[name] for name in score.wrong()}
        parts += [scoring.format_alignment(*item) for item in results["alignments"].items()]
    if by_speaker or utt2spk:
        speakers = score.by_speaker(scoring.read_speakers(utt2spk or (ref if ref.is_dir() else ref.parent) / "utt2spk"))
        results["speakers"] = {name: {"rate": round(c.rate, 2), **asdict(c)} for name, c in speakers.items()}
        parts.append(scoring.format_table(scoring.speaker_rows(speakers, unit), 1) + "\n")
    parts.append(scoring.format_summary(results, unit))
    if compare:
        other = scoring.Score.read(ref, compare, unit, ignore_case, lang)
        second, gap = other.summary(), score.compared(other)
        results["comparison"] = {"second": second, **gap}
        parts += [f"\n{compare}:", scoring.format_summary(second, unit), "", scoring.format_comparison(gap)]
    click.echo(json.dumps(results, indent=1, ensure_ascii=False) if as_json else "\n".join(parts))
