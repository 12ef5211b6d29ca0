"""The settings of training. Each field is an option of `asr-fst train`."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from asr_fst.errors import InputError
from asr_fst.nn.settings import NetworkSettings
from asr_fst.settings import check_limits, choice, number, option_name


@dataclass(frozen=True)
class TrainSettings:
    epochs: int = number(40, 1, 100_000, "Passes over the utterances, each at one of its speeds.")
    seed: int = number(0, 0, 2**31, "Decides the first weights, the batches and the augmentation.")
    batch_seconds: float = number(60.0, 0.1, 100_000, "Audio in one process's batch, padding included.")
    learning_rate: float = number(0.006, 0, 1, "The peak learning rate.")
    weight_decay: float = number(0.1, 0, 10, "Decoupled weight decay.")
    average: float = number(0.1, 0, 1, "The model is the mean of the weights over this last share of the run.")
    precision: str = choice(
        "auto", "float32", "bfloat16", text="auto: bfloat16 where the hardware has it, and int8 if frozen."
    )
    engine: str = choice("native", "k2", text="What sums over the paths of the loss; k2 must be installed.")
    normalise: str = choice("utterance", "speaker", text="Whose mean frame is taken off the features.")
    stretch: float = number(0.1, 0, 0.5, "Augmentation: the largest change of tempo.")
    warp: float = number(2.0, 0, 10, "Augmentation: the largest shift of formants, in mel bins.")
    noise: float = number(0.3, 0, 1, "Augmentation: the share of utterances that get noise.")
    time_mask: float = number(0.1, 0, 0.5, "SpecAugment: the share of frames masked.")
    bin_mask: float = number(0.2, 0, 0.5, "SpecAugment: the share of mel bins masked.")
    mmi_order: int = number(0, 0, 5, "Order of the token n-gram of lattice-free MMI; 0 for the topology alone.")
    mmi_histories: int = number(1000, 0, 100_000, "Its most histories of two or more tokens; each costs time.")
    anchor: float = number(-1.0, -1, 1, "Weight of Gaussians that tie alignments to the audio; -1 suits the topology.")
    transitions: str = choice("fixed", "learned", text="learned re-estimates each unit's by Baum-Welch.")
    prior: str = choice("dirichlet", "additive", text="How learned transitions are smoothed.")
    prior_strength: float = number(10.0, 0, 1e9, "The prior's counts: for each state, or (additive) each arc.")
    context: str = choice("mono", "biphone", "triphone", text="The neighbours that a unit depends on.")
    leaves: int = number(200, 1, 100_000, "The most tied units, with --context.")
    leaf_count: int = number(50, 1, 1e9, "The fewest examples of a tied unit.")
    column_prior: float = number(0.3, 0, 1, "Posteriors are divided by their column's prior to this power.")
    join: float = number(0.5, 0, 1, "Augmentation: the share of utterances that are joined to others.")
    pauses: float = number(0.3, 0, 1, "Augmentation: the chance of silence or noise at each end of an utterance.")
    gain: float = number(20.0, 0, 60, "Augmentation: the largest change of gain, in dB.")

    def __post_init__(self) -> None:
        check_limits(self)
        if self.context != "mono" and self.epochs < 2:
            raise InputError("--context needs at least 2 epochs: one before the tree is grown, and one after")


SETTING_NAMES = [item.name for item in fields(NetworkSettings) + fields(TrainSettings)]

# What each --config changes from the defaults above.
CONFIGS: dict[str, dict[str, Any]] = {
    "small": {},
    "medium": {
        "width": 256,
        "layers": 8,
        "kernel": 9,
        "adapt": "utterance",
        "batch_seconds": 120.0,
        "learning_rate": 0.004,
        "dropout": 0.05,
    },
    "large": {
        "front_channels": 128,
        "width": 512,
        "layers": 18,
        "kernel": 15,
        "expansion": 4,
        "heads": 8,
        "batch_seconds": 600.0,
        "learning_rate": 0.001,
        "weight_decay": 0.05,
    },
}

# What the start of a run changes: features of a pretrained encoder; its own head too; one of our models.
ON_ENCODER: dict[str, Any] = {
    "width": 256,
    "layers": 3,
    "upsampling": 0,
    "rank": 32,
    "top_rate": 0.3,
    "epochs": 10,
    "batch_seconds": 40.0,
    "learning_rate": 0.003,
    "dropout": 0.3,
    "time_mask": 0.2,
    "mmi_order": 3,
    "mmi_histories": 400,
}
WITH_ITS_HEAD: dict[str, Any] = {
    "epochs": 4,
    "learning_rate": 0.0002,
    "top_rate": 5.0,
    "weight_decay": 0.0,
    "time_mask": 0.1,
    "bin_mask": 0.1,
    "mmi_order": 0,
    "column_prior": 0.0,
    "pauses": 0.0,
}
FROM_OUR_MODEL: dict[str, Any] = {"learning_rate": 0.002}

# A speaker's mean is that of the stored utterances, with all their frames and no others.
_WITH_SPEAKER_MEANS: dict[str, Any] = {"mean_of": "all", "join": 0.0, "pauses": 0.0}
_STREAMING: dict[str, Any] = {"heads": 0, "mean_of": "speech", "normalise": "utterance"}


def make_settings(
    config: str = "small", usual: Mapping[str, Any] = {}, fixed: Mapping[str, Mapping[str, Any]] = {}, **changes: Any
) -> tuple[NetworkSettings, TrainSettings]:
    """The `usual` values, then a named configuration, then `changes`. `fixed` has values by what fixes them."""
    if changes.get("normalise") == "speaker":
        fixed = {**fixed, "--normalise speaker": _WITH_SPEAKER_MEANS}
    if changes.get("streaming") or any(needed.get("streaming") for needed in fixed.values()):
        fixed = {"--streaming true": _STREAMING, **fixed}
    values = {**usual, **CONFIGS[config], **changes}
    for cause, needed in fixed.items():
        if odd := [name for name, value in needed.items() if changes.get(name, value) != value]:
            raise InputError(f"{cause} needs {option_name(odd[0])} {needed[odd[0]]}")
        values |= needed
    network = {item.name: values.pop(item.name) for item in fields(NetworkSettings) if item.name in values}
    return NetworkSettings(**network), TrainSettings(**values)
