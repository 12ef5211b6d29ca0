"""Refuses, before stage 0, settings that cannot work together or would be ignored, and packages that are missing."""

import importlib.util
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from asr_fst.errors import InputError
from asr_fst.hmm.topology import TOPOLOGIES, get_topology
from asr_fst.lattice.weights import check_weights
from asr_fst.recipe.config import FIELDS
from asr_fst.recipe.layout import Place
from asr_fst.recipe.run import Run
from asr_fst.recipe.settings import OF_TRAINING, SPEEDS, RecipeSettings
from asr_fst.search.settings import SearchSettings
from asr_fst.settings import option_name

_OF_SLURM = ("partition", "memory", "time", "sbatch_options", "train_partition", "train_memory", "train_time")
_TRAINING_JOB = ("train_cpus", "train_gpus", "train_processes", "train_nodes")
# Options that more than one step must agree on, or that the recipe decides.
_RESERVED = {
    "train_options": ("--topology", "--context", "--dev", "--check", "--init", "--streaming"),
    "decode_options": ("--shard",),
}


def _numbers(settings: RecipeSettings, name: str) -> list[float]:
    try:
        return [float(word) for word in getattr(settings, name).replace(",", " ").split()]
    except ValueError:
        raise InputError(
            f"{option_name(name)} is numbers with commas between them, not {getattr(settings, name)!r}"
        ) from None


def _check_values(s: RecipeSettings) -> None:
    lists = {name: _numbers(s, name) for name, item in FIELDS.items() if item.metadata.get("kind") == "numbers"}
    for weight in lists["lm_weights"] or [0]:
        for penalty in lists["word_penalties"] or [0]:
            check_weights(weight, penalty)
    SearchSettings(s.lm_weight or 0, s.word_penalty, beam=s.beam, max_active=s.max_active, lattice_beam=s.lattice_beam)
    for name in (name for name, item in FIELDS.items() if item.metadata.get("kind") == "sets"):
        if odd := [word for word in getattr(s, name).split() if not re.fullmatch("train|dev|test|test_.+", word)]:
            raise InputError(f"{option_name(name)} names sets, such as train, dev and test; {odd[0]} is none")


def _conflicts(run: Run) -> Iterator[str]:
    s, topology = run.settings, get_topology(run.settings.topology)
    if s.pretrained and not topology.same_shape(TOPOLOGIES["ctc"]):
        yield f"a pretrained model has the topology ctc, not {s.topology}; leave the topology empty"
    if s.segment_with and not s.corpus:
        yield "--segment-with needs --corpus, a folder of long recordings"
    if s.encoder and s.init:
        yield "give --encoder or --init, not both"
    if s.init and Path(s.init).resolve() == Place.MODEL.at(run.work).resolve():
        yield "--init is the model that this run would write; copy it first, or name another --work-dir"
    if (s.encoder or s.ctc_model) and not s.pretrained and (s.noise_dir or s.rir_dir):
        yield "--noise-dir and --rir-dir change filterbanks, which a pretrained encoder is not trained on"
    if s.streaming and (s.encoder or s.ctc_model) and not s.pretrained:
        yield "--streaming needs our own network, since a pretrained encoder hears the whole utterance"
    if s.context != "mono" and s.layout == "factored":
        yield "--layout factored holds no context tree; use --layout static with --context"
    if s.context != "mono" and "--hotwords" in shlex.split(s.decode_options):
        yield "hotwords do not work with --context"
    if s.train_nodes > 1 and s.cmd != "slurm":
        yield "--train-nodes needs --cmd slurm"
    for name in (name for name, item in FIELDS.items() if item.metadata.get("kind") == "options"):
        for word in (word for word in shlex.split(getattr(s, name)) if word.startswith("--")):
            own = word[2:].replace("-", "_")
            if word in _RESERVED.get(name, ()):
                yield f"{word} cannot go inside {name}" + ("; give it as a setting of its own" if own in FIELDS else "")
            elif own in run.given and own in FIELDS and own != "nj":  # In decode, that is threads.
                yield f"{word} would be ignored, since {name} has it too"


def _unused(run: Run) -> Iterator[tuple[tuple[str, ...], str]]:
    """The settings that have no effect in this run, and why."""
    s = run.settings
    cases = [
        (s.pretrained, OF_TRAINING + _TRAINING_JOB, "--pretrained trains no model"),
        (not (s.encoder or s.init), ("train_layers",), "there is no --encoder or --init"),
        (s.ctc_model, ("unit", "vocab_size"), "the tokens are those of the model"),
        (s.corpus, ("corpus_url",), "--corpus is given"),
        (s.lexicon, ("unit", "vocab_size"), "the tokens are those of the lexicon"),
        (s.lexicon and not s.g2p, ("vocabulary",), "--g2p is false"),
        (not s.lexicon, ("g2p",), "there is no lexicon"),
        (s.unit != "bpe", ("vocab_size",), "the unit is not bpe"),
        (s.lm, ("lm_order",), "--lm is used as it is"),
        (s.lm or s.big_lm, ("lm_prune", "lm_exclude", "big_lm_order", "big_lm_prune"), "no LM is estimated"),
        (s.lexicon and (s.lm or s.big_lm), ("lm_text",), "no LM is estimated"),
        (not s.lm_text, ("lm_exclude",), "there is no --lm-text"),
        (not s.onnx, ("onnx_options",), "no model is exported"),
        (s.cmd != "slurm" and "cmd" not in run.given, _OF_SLURM, "the jobs run here; add --cmd slurm"),
    ]
    return ((names, cause) for holds, names, cause in cases if holds)


def _usual(name: str) -> tuple[object, ...]:
    """The values of a setting that ask for nothing, as a copy of the template has them."""
    return FIELDS[name].default, *{"speeds": ("1", SPEEDS), "epochs": (40,)}.get(name, ())


def check_run(run: Run) -> None:
    """config.sh may hold settings that only another command line has a use for, but none of training if pretrained."""
    _check_values(s := run.settings)
    for fault in _conflicts(run):
        raise InputError(fault)
    asked = {name for name, text in run.given.items() if text}
    asked |= {name for name in OF_TRAINING if s.pretrained and getattr(s, name) not in _usual(name)}
    for names, cause in _unused(run):
        if ignored := [name for name in names if name in asked]:
            raise InputError(f"{option_name(ignored[0])} would be ignored, since {cause}")


def check_packages(s: RecipeSettings) -> None:
    needs: dict[str, str | bool] = {"transformers": s.needs_transformers and "a Hugging Face model"}
    needs |= {"k2": "--engine k2" in f"{s.train_options} {s.decode_options}" and "--engine k2"}
    needs |= dict.fromkeys(("onnx", "onnxruntime", "onnxscript"), s.onnx and "the export, unless --onnx is false,")
    if missing := [name for name, user in needs.items() if user and not importlib.util.find_spec(name)]:
        raise InputError(
            f"{needs[missing[0]]} needs {missing[0]}, which is not installed: pip install {' '.join(missing)}"
        )
