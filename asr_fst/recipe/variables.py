"""The shell variables that the stages of run.sh are written with."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Any

from asr_fst.recipe.config import FIELDS, as_text
from asr_fst.recipe.layout import STAGES, Place
from asr_fst.recipe.run import RUN_VARIABLE, Run


def _places(work: Path) -> dict[str, Any]:
    """A path with a set's name in it is cut before that name, and before a slash or an underscore there."""
    return {place.name.lower(): work / place.value[0].partition("SET")[0].removesuffix("_") for place in Place}


def _choices(run: Run) -> dict[str, Any]:
    """What follows from several settings."""
    s, work, script = run.settings, run.work, run.recipe / "prepare.py"
    transcripts, has_lm = Place.DATA.at(work, "train") / "text", bool(s.lm or s.big_lm)
    # With a pretrained model, the LM's text is all that the lang dir was made from, in the model's alphabet.
    spells_transcripts = not (s.lm_text or (s.vocabulary and has_lm)) if s.ctc_model else not s.lexicon
    lm_source = Place.LANG.at(work) / "text.txt" if s.ctc_model and not s.lexicon else s.lm_text or transcripts
    excluded = [f"--exclude={Place.DATA.at(work, name) / 'text'}" for name in s.lm_exclude.split() if s.lm_text]
    # The texts whose words a lexicon gains. A pretrained model needs no training set, unless the LM comes from it.
    to_guess = [f"--transcripts={transcripts}"] * (not (s.pretrained and (s.lm_text or has_lm)))
    to_guess += [f"--text={s.vocabulary}", *([f"--lm-text={s.lm_text}", *excluded] * (not has_lm))]
    return {
        "prepare_script": script if script.exists() else "",
        "corpus_url": "" if s.corpus else s.corpus_url,
        "transcripts": transcripts if spells_transcripts else "",
        "tokens_from": "" if {"--tokens", "--model"} & {*shlex.split(s.lang_options)} else s.ctc_model,
        "to_guess": to_guess * s.g2p,
        "lm_source": [lm_source, *["--utterance-ids"] * (lm_source == transcripts), *excluded],
        "max_order": s.lm_order if s.big_lm and not s.lm else "",
        "model_input": (Place.DATA if s.pretrained else Place.FBANK).at(work),
        "own_model": "" if s.pretrained else Place.MODEL.at(work),
        # A context tree changes the columns, so such a model has a graph of its own.
        "decoding_graph": (Place.GRAPH if s.context == "mono" else Place.MODEL_GRAPH).at(work),
        "needs_transformers": s.needs_transformers,
        "title": s.title or run.recipe.name,
    }


def shell_variables(run: Run) -> str:
    """Assignments for bash: every setting, every place of the work dir, and the choices above. Lists are arrays."""
    values: dict[str, Any] = asdict(run.settings)
    for name, item in FIELDS.items():
        if item.metadata.get("kind") in ("options", "sets"):
            values[name] = shlex.split(values[name])
    values |= {"recipe": run.recipe, "work": run.work, "stages": list(run.stages), "stage_names": list(STAGES)}
    lines = [
        f"{name}=({shlex.join(map(str, value))})"
        if isinstance(value, list)
        else f"{name}={shlex.quote(as_text(value))}"
        for name, value in (values | _places(run.work) | _choices(run)).items()
    ]
    exported = run.exported | {RUN_VARIABLE: run.for_steps()}
    return "\n".join(lines + [f"export {name}={shlex.quote(value)}" for name, value in exported.items()])
