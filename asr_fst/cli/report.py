from pathlib import Path

import click

from asr_fst.jobs.outputs import Kind, whole_file

_REPORT = Kind("a report", rb'set +system|\{\s*"version"|<!doctype html>.*asr-fst report')


@click.command()
@click.argument("work", metavar="WORK_DIR", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--unit", type=click.Choice(["word", "char"]), default="word", help="What errors are counted in.")
@click.option("--title", help="The report's heading.  [default: the folder's name]")
@click.option("--note", default="", help="A sentence to show with the results.")
@click.option("--quiet", is_flag=True, help="Do not print the table.")
def command(work: Path, unit: str, title: str | None, note: str, quiet: bool) -> None:
    """Score all that a recipe has decoded in WORK_DIR (stage 9).

    It prints a table, and writes exp/results.txt, exp/results.json and exp/report.html.
    """
    from asr_fst.report.page import render_page
    from asr_fst.report.results import Results, format_json, format_results

    results = Results.gather(work, unit)
    values = results.values(title or work.resolve().name, note)
    files = {"results.txt": format_results(values), "results.json": format_json(values)}
    for name, content in (files | {"report.html": render_page(results, values)}).items():
        with whole_file(work / "exp" / name, _REPORT) as partial:
            partial.write_text(content, encoding="utf-8", errors="replace")
    if not quiet:
        click.echo(files["results.txt"], nl=False)
