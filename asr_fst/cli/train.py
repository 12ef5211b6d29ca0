"""Stage 5: the acoustic model."""

from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from asr_fst.cli._options import INPUT, OUTPUT
from asr_fst.hmm.topology import TOPOLOGIES, get_topology
from asr_fst.nn.settings import NetworkSettings
from asr_fst.settings import option_name
from asr_fst.train.settings import CONFIGS, FROM_OUR_MODEL, ON_ENCODER, WITH_ITS_HEAD, TrainSettings

_DEFAULTS = CONFIGS | {"on an encoder": ON_ENCODER, "with its head": WITH_ITS_HEAD, "from our model": FROM_OUR_MODEL}


def _setting_options(function: Callable[..., None]) -> Callable[..., None]:
    for item in reversed(fields(TrainSettings) + fields(NetworkSettings)):
        kind = click.Choice(item.metadata["choices"]) if "choices" in item.metadata else item.type
        others = "".join(f"; {name}: {values[item.name]}" for name, values in _DEFAULTS.items() if item.name in values)
        text = f"{item.metadata['help']}  [default: {item.default}{others}]"
        function = click.option(option_name(item.name), type=kind, help=text)(function)
    return function


@click.command()
@click.argument("lang", type=OUTPUT)
@click.argument("feats", type=OUTPUT)
@click.argument("model", type=OUTPUT)
@click.option("--dev", type=INPUT, help="Features whose loss is reported after each epoch.")
@click.option("--noise-dir", type=INPUT, help="A folder of noise without speech, to add in training.")
@click.option("--rir-dir", type=INPUT, help="A folder of room impulse responses, to apply in training.")
@click.option(
    "--topology", metavar="NAME|FILE", help=f"A file, or one of {', '.join(TOPOLOGIES)}.  [default: hmm2, or --init's]"
)
@click.option("--init", metavar="MODEL", help="Start from a model dir, or from a Hugging Face CTC model.")
@click.option(
    "--config", type=click.Choice(list(CONFIGS)), default="small", help="Sets other defaults; large is for GPUs."
)
@click.option("--check", is_flag=True, help="Only report the hours, missing words and utterances too short or long.")
@click.option(
    "--checkpoint-seconds", type=click.FloatRange(0), default=30.0, help="The least time between checkpoints."
)
@click.option(
    "--workers",
    type=click.IntRange(0, 64),
    help="Processes that make batches ahead.  [default: on a GPU, the spare cores up to 8; on a CPU, 0]",
)
@_setting_options
def command(
    lang: Path,
    feats: Path,
    model: Path,
    dev: Path | None,
    noise_dir: Path | None,
    rir_dir: Path | None,
    topology: str | None,
    init: str | None,
    config: str,
    check: bool,
    checkpoint_seconds: float,
    workers: int | None,
    **changes: Any,
) -> None:
    """Train an acoustic model on the features FEATS with the lang dir LANG, into the folder MODEL.

    It uses a GPU where there is one. If it is stopped, the same command goes on from the last checkpoint, and so
    does one with more --epochs. After any change, the earlier model is kept as MODEL.1, MODEL.2 and so on.
    """
    given = {name: value for name, value in changes.items() if value is not None}
    if init and Path(init).resolve() == model.resolve():
        raise click.UsageError("--init is the folder that would be written; copy it first, or train into another")
    from asr_fst.train.inputs import Inputs

    inputs = Inputs(lang, feats, dev, noise_dir, rir_dir, init)
    shape = get_topology(topology) if topology else inputs.start.topology
    settings = inputs.start.settings(config, given, inputs.lang.num_tokens)
    if check:
        inputs.examples(inputs.first_info(shape, *settings))
        return
    from asr_fst.train.training import train_model

    train_model(inputs, model, shape, *settings, checkpoint_seconds, [*given, "init"], workers)
