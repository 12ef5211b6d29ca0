from pathlib import Path

import click

from asr_fst.cli._options import unit_option
from asr_fst.jobs.outputs import Kind, whole_file
from asr_fst.recipe.layout import Place

_REPORT = Kind("a report", rb'set +system|\{\s*"version"|<!doctype html>.*asr-fst report')


@click.command()
@click.argument("work", metavar="WORK_DIR", type=click.Path(exists=True, file_okay=False, path_type=Path))
@unit_option
@click.option("--title", help="The report's heading.  [default: the folder's name]")
@click.option("--note", default="", help="A sentence to show with the results.")
@click.option("--quiet", is_flag=True, help="Do not print the table.")
def command(work: Path, unit: str, title: str | None, note: str, quiet: bool) -> None:
    """Score all that a recipe has decoded in WORK_DIR (stage 9).

    It prints the error rates, their causes and the steps most likely to help, and writes
    exp/results.txt, exp/results.json and exp/report.html.
    """
    from asr_fst.report.diagnosis import Diagnosis
    from asr_fst.report.page import render_page
    from asr_fst.report.results import Results, format_json, format_results

    results = Results.gather(work, unit)
    diagnosis = Diagnosis.of(results)
    values = results.values(title or work.resolve().name, note) | diagnosis.values()
    files = {Place.RESULTS_TABLE: format_results(values) + diagnosis.text(), Place.RESULTS: format_json(values)}
    for place, content in (files | {Place.REPORT: render_page(results, values, diagnosis)}).items():
        with whole_file(place.at(work), _REPORT) as partial:
            partial.write_text(content, encoding="utf-8", errors="replace")
    if not quiet:
        click.echo(files[Place.RESULTS_TABLE], nl=False)
