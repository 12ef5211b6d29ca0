"""asr-fst info"""

import json
from pathlib import Path

import click

from asr_fst.cli._options import INPUT
from asr_fst.search.settings import SearchSettings


@click.command()
@click.argument("path", type=INPUT)
@click.option("--emissions", type=INPUT, help="For a blob: count the bytes that a search fetches on these.")
@click.option("--lm-weight", default=SearchSettings.lm_weight, help="Of that search.")
@click.option("--beam", default=SearchSettings.beam, help="Of that search.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(path: Path, emissions: Path | None, lm_weight: float, beam: float, as_json: bool) -> None:
    """Say what a file or folder holds.

    PATH is a blob, a graph dir, an OpenFst or k2 graph, a lang dir, a model or export folder, an LM, emissions,
    a data dir or a decode dir.
    """
    from asr_fst.report.facts import fact_lines
    from asr_fst.report.info import describe

    facts = describe(path, emissions, SearchSettings(lm_weight=lm_weight, beam=beam))
    click.echo(json.dumps(facts, ensure_ascii=False) if as_json else "\n".join(fact_lines(facts)))
