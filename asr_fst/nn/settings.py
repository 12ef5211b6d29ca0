"""The settings of the network and of its training. Each field is an option of `asr-fst train`."""

from dataclasses import dataclass, field, fields
from typing import Any

from asr_fst.errors import InputError


def _number(default: float, low: float, high: float, text: str, after_training: bool = False) -> Any:
    """A checkpoint belongs to the `repr` of its settings, which leaves out those that act only after training."""
    return field(default=default, repr=not after_training, metadata={"range": (low, high), "help": text})


def _choice(*choices: str, text: str) -> Any:
    return field(default=choices[0], metadata={"choices": choices, "help": text})


def _check(settings: Any) -> None:
    for item in fields(settings):
        value, option = getattr(settings, item.name), "--" + item.name.replace("_", "-")
        if (choices := item.metadata.get("choices")) and value not in choices:
            raise InputError(f"{option} is {value}; it must be one of {', '.join(choices)}")
        if (bounds := item.metadata.get("range")) and not bounds[0] <= value <= bounds[1]:
            raise InputError(f"{option} is {value}; it must be from {bounds[0]:g} to {bounds[1]:g}")


@dataclass(frozen=True)
class NetworkSettings:
    subsampling: int = _number(0, 0, 8, "Feature frames to an output frame; 0 takes what the topology has room for.")
    front_channels: int = _number(32, 1, 1024, "Channels of the convolutions over time and frequency.")
    front_layers: int = _number(3, 2, 3, "Those convolutions; three have half, once and twice the channels.")
    width: int = _number(160, 8, 8192, "Channels of the residual blocks.")
    layers: int = _number(5, 1, 256, "Residual blocks.")
    kernel: int = _number(7, 1, 255, "Output frames that each block's convolution spans; an odd number.")
    expansion: int = _number(2, 1, 16, "Width of a feed-forward layer, in multiples of --width.")
    heads: int = _number(0, 0, 128, "Self-attention heads in each block; 0 for none.")
    adapt: str = _choice("none", "utterance", text="utterance: each block normalises its channels over time.")
    dropout: float = _number(0.1, 0, 0.9, "Share of the feed-forward channels dropped for each utterance.")

    def __post_init__(self) -> None:
        _check(self)
        if self.kernel % 2 == 0 or self.width % max(self.heads, 1):
            raise InputError("--kernel must be odd, and --width a multiple of --heads")


@dataclass(frozen=True)
class TrainSettings:
    epochs: int = _number(40, 1, 100_000, "Passes over the utterances, each at one of its speeds.")
    seed: int = _number(0, 0, 2**31, "Decides the first weights, the batches and the augmentation.")
    batch_seconds: float = _number(60.0, 0.1, 100_000, "Audio in one process's batch, padding included.")
    learning_rate: float = _number(0.006, 0, 1, "The peak learning rate.")
    weight_decay: float = _number(0.1, 0, 10, "Decoupled weight decay.")
    average: float = _number(0.1, 0, 1, "The model is the mean of the weights over this last share of the run.")
    precision: str = _choice("auto", "float32", "bfloat16", text="auto takes bfloat16 where the hardware has it.")
    engine: str = _choice("native", "k2", text="What sums over the paths of the loss; k2 must be installed.")
    normalise: str = _choice("utterance", "speaker", text="Whose mean frame is taken off the features.")
    stretch: float = _number(0.1, 0, 0.5, "Augmentation: the largest change of tempo.")
    warp: float = _number(2.0, 0, 10, "Augmentation: the largest shift of formants, in mel bins.")
    noise: float = _number(0.3, 0, 1, "Augmentation: the share of utterances that get noise.")
    time_mask: float = _number(0.1, 0, 0.5, "SpecAugment: the share of frames masked.")
    bin_mask: float = _number(0.2, 0, 0.5, "SpecAugment: the share of mel bins masked.")
    mmi_order: int = _number(0, 0, 5, "Order of the token n-gram of lattice-free MMI; 0 for the topology alone.")
    anchor: float = _number(-1.0, -1, 1, "Weight of Gaussians that tie alignments to the audio; -1 suits the topology.")
    transitions: str = _choice("fixed", "learned", text="learned re-estimates each unit's by Baum-Welch.")
    prior: str = _choice("dirichlet", "additive", text="How learned transitions are smoothed.")
    prior_strength: float = _number(10.0, 0, 1e9, "The prior's counts: for each state, or (additive) each arc.")
    context: str = _choice("mono", "biphone", "triphone", text="The neighbours that a unit depends on.")
    leaves: int = _number(200, 1, 100_000, "The most tied units, with --context.")
    leaf_count: int = _number(50, 1, 1e9, "The fewest examples of a tied unit.")
    column_prior: float = _number(
        0.3, 0, 1, "Posteriors are divided by their column's prior to this power.", after_training=True
    )

    def __post_init__(self) -> None:
        _check(self)
        if self.context != "mono" and self.epochs < 2:
            raise InputError("--context needs at least 2 epochs: one before the tree is grown, and one after")


# The network settings that version 1 of the model dir lacks, with the values that its networks have.
VERSION_1: dict[str, Any] = {"front_layers": 2, "adapt": "none"}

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


def make_settings(config: str = "small", **changes: Any) -> tuple[NetworkSettings, TrainSettings]:
    """A named configuration, with `changes` on top."""
    values = CONFIGS[config] | changes
    network = {item.name: values.pop(item.name) for item in fields(NetworkSettings) if item.name in values}
    return NetworkSettings(**network), TrainSettings(**values)
