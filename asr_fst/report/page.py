"""The HTML report: one file, with no script and nothing to fetch."""

import json
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

from asr_fst.hmm.units import MODEL_FILE
from asr_fst.lattice.archive import Archive
from asr_fst.lattice.decode_dir import read_info
from asr_fst.lattice.tuning import describe_choice
from asr_fst.recipe.layout import Place
from asr_fst.report.charts import bar_chart, line_chart
from asr_fst.report.clips import players
from asr_fst.report.diagnosis import Diagnosis
from asr_fst.report.durations import aligned_durations, learned_durations
from asr_fst.report.lattice_picture import draw_lattice
from asr_fst.report.results import SYSTEMS, Results, remarks, result_rows
from asr_fst.scoring.errors import Alignment
from asr_fst.scoring.score import RATE_NAMES, Score, error_kind, read_speakers, speaker_rows
from asr_fst.textio import read_lines, read_text
from asr_fst.train.fit_dir import LISTED

_STYLE = """
:root { color-scheme: light dark; --ink: light-dark(#1c2430, #e4e8ee); --paper: light-dark(#fff, #15191f);
  --faint: light-dark(#5d6878, #9aa5b4); --rule: light-dark(#dde2e9, #323a46); --accent: light-dark(#1f6fc4, #6cb0f5) }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper); max-width: 1100px;
  margin: 2em auto; padding: 0 1em }
h1 { margin-bottom: 0 } h2 { font-size: 1.15em; margin: 1.6em 0 .1em } p { color: var(--faint); margin: 0 0 .7em }
.pair { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(100%, 460px), 1fr)); column-gap: 2em }
.wide { overflow-x: auto } .pair svg { max-width: 100%; height: auto } section { min-width: 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { padding: .2em .8em; text-align: right; border-bottom: 1px solid var(--rule) } .left { text-align: left }
.aligned { display: flex; flex-wrap: wrap; gap: .3em; margin: 0 0 .8em; line-height: 1.3 }
.aligned span { padding: .1em .3em; border-radius: 4px; text-align: center; unicode-bidi: isolate }
.heard { display: flex; flex-wrap: wrap; align-items: center; gap: .2em 1em; margin-bottom: .2em } audio { height: 2em }
.heard i { color: var(--faint) } .prose td { white-space: normal } ol { margin: 0 }
.warning { color: var(--ink); background: #e5484d33; padding: .5em .8em; border-radius: 4px; margin-top: .7em }
.S { background: #e8a31755 } .D { background: #e5484d55 } .I { background: #3e8eed55 }
svg text { font-size: 12px; fill: var(--faint) } svg .strong { fill: var(--ink); font-size: 13px }
.grid { stroke: var(--rule) } .bar { fill: var(--accent) } .link { fill: none; stroke: var(--faint); opacity: .7 }
.under { fill: var(--paper) } .word { fill: var(--accent); stroke: var(--accent) }
.series polyline { fill: none; stroke: currentColor; stroke-width: 2 }
.series circle, .series text { fill: currentColor }
.s0 { color: var(--accent) } .s1 { color: #d9730d } .s2 { color: #2a9d6f } .s3 { color: #a45cd6 } .s4 { color: #d6457a }
"""
_SIZE_NAMES = {"graph": "decoding graph (HLG)", "blob": "blob", "onnx": "acoustic model (ONNX)"}


def _section(title: str, about: str, body: str) -> str:
    return f'<section><h2>{escape(title)}</h2><p>{escape(about)}</p><div class="wide">{body}</div></section>'


def _table(rows: Sequence[Sequence[str]], left: int) -> str:
    def cells(row: Sequence[str], tag: str) -> str:
        return "".join(f'<{tag} class="{"left" * (i < left)}">{escape(cell)}</{tag}>' for i, cell in enumerate(row))

    return "<table>" + "".join(f"<tr>{cells(row, 'td' if i else 'th')}</tr>" for i, row in enumerate(rows)) + "</table>"


def _training(work: Path) -> str:
    if not (log := Place.MODEL.at(work) / "log.jsonl").exists():
        return ""
    rows = [json.loads(line) for _, line in read_lines(log)]
    series = {n: [(row["epoch"], row[f"{n}_loss"]) for row in rows if f"{n}_loss" in row] for n in ("train", "dev")}
    about = f"{len(rows)} epochs in {sum(row['seconds'] for row in rows):,.0f} s. Only training data is augmented."
    return _section("Training", about, line_chart(series, "epoch", "loss"))


def _sweep(work: Path, unit: str) -> str:
    if not (path := Place.RESCORED.at(work, "dev") / "weights.json").exists():
        return ""
    weights = json.loads(read_text(path))
    series: dict[str, list[tuple[float, float]]] = {}
    for row in sorted(weights["sweep"], key=lambda row: (row["word_penalty"], row["lm_weight"])):
        if "rate" in row:
            series.setdefault(f"penalty {row['word_penalty']:g}", []).append((row["lm_weight"], row["rate"]))
    about = f"The choice on dev: {describe_choice(weights)}." if series else ""
    return _section("Errors against LM weight", about, line_chart(series, "LM weight", f"%{RATE_NAMES[unit]}"))


def _confusions(score: Score, about: str) -> str:
    top = [[ref or "(inserted)", hyp or "(deleted)", str(n)] for (ref, hyp), n in score.confusions().most_common(12)]
    return _section(
        "Top confusions", about, _table([["said", "recognised", "times"], *top], 2) if top else "No errors."
    )


def _speakers(score: Score, utt2spk: Path, about: str) -> str:
    if not utt2spk.exists():
        return ""
    worst = sorted(score.by_speaker(read_speakers(utt2spk)).items(), key=lambda item: -item[1].rate)[:12]
    return _section("Hardest speakers", about, _table(speaker_rows(dict(worst), score.unit), 1))


def _causes(diagnosis: Diagnosis) -> str:
    if not diagnosis.rows:
        return ""
    table = f'<div class="prose">{_table([("figure", "value"), *diagnosis.rows], 2)}</div>'
    steps = "".join(f"<li>{escape(step.text)}</li>" for step in diagnosis.steps)
    advice = _section("Most likely to help", "The options are those of run.sh.", f"<ol>{steps}</ol>") if steps else ""
    return _section("Causes of errors", "Measured on dev and on the training set.", table) + advice


def _utterances(data_dir: Path, headings: dict[str, str], alignments: Mapping[str, Alignment]) -> str:
    """A heading, a player and the aligned words for each."""
    parts = []
    for name, player in players(data_dir, headings).items():
        pairs = alignments.get(name, [])
        boxes = (f'<span class="{error_kind(r, h)}">{escape(r or "·")}<br>{escape(h or "·")}</span>' for r, h in pairs)
        parts.append(f'<div class="heard"><b>{escape(headings[name])}</b>{player}</div>')
        parts.append(f'<div class="aligned">{"".join(boxes)}</div>')
    return "".join(parts)


def _worst(score: Score, data_dir: Path, about: str) -> str:
    body = _utterances(data_dir, {name: name for name in score.wrong()[:8]}, score.alignments)
    legend = "The transcript is on top, as it was scored. Yellow is a substitution, red a deletion, blue an insertion."
    return _section("Worst utterances", f"{about} {legend}", body or "No errors.")


def _misfits(results: Results) -> str:
    if not (fit := results.fit):
        return ""
    headings = {
        name: f"{name}: misfit {value:.1f}" + ", looks wrong" * (name in fit.suspects)
        for name, value in list(fit.misfits.items())[:LISTED]
    }
    about = "The transcript is on top, and below it what the model hears. "
    about += (
        f"exp/fit/suspects.txt names all {len(fit.suspects):,} that look wrong." if fit.suspects else "None stands out."
    )
    body = _utterances(Place.DATA.at(results.work, "train"), headings, results.fit_alignments)
    return _section("Training transcripts that fit their audio worst", about, body)


def _durations(work: Path) -> str:
    if not (Place.MODEL.at(work) / MODEL_FILE).exists():
        return ""
    about, durations = (
        "Expected milliseconds of each unit under the learned transitions",
        learned_durations(Place.MODEL.at(work)),
    )
    if not durations and (
        ctm := min((p for folder in Place.ALIGNED.found(work) for p in folder.glob("phones.ctm")), default=None)
    ):
        about, durations = f"Mean milliseconds of each token in {ctm.parent.name}", aligned_durations(ctm)
    if not durations:
        return _section(
            "Learned durations", "None: the transitions are fixed, and no set was aligned (--align dev).", ""
        )
    ranked = sorted(durations.items(), key=lambda item: -item[1])
    if len(ranked) > 60:
        about, ranked = f"{about} (the 30 longest and the 30 shortest)", ranked[:30] + ranked[-30:]
    return _section("Learned durations", f"{about}, blanks aside.", bar_chart(dict(ranked), "ms"))


def _lattice(folder: Path, score: Score | None) -> str:
    """Of a short utterance on which the first pass went wrong, if there is one."""
    if score is None or not (info := read_info(folder)).get("lattices"):
        return ""
    archive = Archive(folder)
    name = min(
        archive, key=lambda n: (not (u := score.utterances.get(n)) or not u.errors, abs(u.words - 7) if u else 0)
    )
    said = " ".join(ref for ref, _ in score.alignments.get(name, []) if ref)
    about = f"The first pass on {name} (“{said}”), with the posterior of each word."
    return _section("A lattice", about, draw_lattice(archive[name], info["frame_shift"]))


def _sizes(sizes: dict[str, int]) -> str:
    rows = [["file", "bytes"], *([_SIZE_NAMES[name], f"{size:,}"] for name, size in sizes.items())]
    about = (
        f"The graph is {sizes['graph'] / sizes['blob']:.1f} times the blob."
        if {"graph", "blob"} <= sizes.keys()
        else ""
    )
    return _section("Sizes", about, _table(rows, 1))


def _in_focus(results: Results) -> tuple[str, str]:
    """The set and system whose errors are shown: test after rescoring, unless that has none."""

    def rank(pair: tuple[str, str]) -> tuple[bool, ...]:
        return not results.scores[pair[0]][pair[1]].total.errors, pair[0] != "test", pair[1] != "rescore"

    return min(((name, system) for name, systems in results.scores.items() for system in systems), key=rank)


def render_page(results: Results, values: dict[str, Any], diagnosis: Diagnosis) -> str:
    name, system = _in_focus(results)
    score, about, title = results.scores[name][system], f"On {name}, {SYSTEMS[system]}.", escape(values["title"])
    halves = [
        _training(results.work),
        _sweep(results.work, results.unit),
        _confusions(score, about),
        _speakers(score, Place.DATA.at(results.work, name) / "utt2spk", about),
    ]
    sections = [
        f'<p class="warning">{escape(diagnosis.warning)}</p>' * bool(diagnosis.warning),
        _section("Results", " ".join(remarks(values)), _table(result_rows(values), 2)),
        _causes(diagnosis),
        f'<div class="pair">{"".join(halves)}</div>',
        _worst(score, Place.DATA.at(results.work, name), about),
        _misfits(results),
        _lattice(results.folder(name, "decode"), results.scores[name].get("decode")),
        _durations(results.work),
        _sizes(values["bytes"]),
    ]
    head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    head += f"<title>{title}: asr-fst report</title><style>{_STYLE}</style>"
    return "\n".join(
        ["<!doctype html>", f'<html lang="en"><head>{head}</head><body><h1>{title}</h1>', *sections, "</body></html>\n"]
    )
