"""Checkpoints of version 1 name their run by one hash. This finds the description that a hash stands for."""

import hashlib
from dataclasses import asdict
from typing import Any

from asr_fst.hmm.topology import Topology
from asr_fst.nn.settings import NetworkSettings
from asr_fst.train.checkpoints import Description
from asr_fst.train.inputs import Inputs
from asr_fst.train.settings import TrainSettings

_NETWORK = "subsampling front_channels front_layers width layers kernel expansion heads adapt dropout"
_TRAINING = (
    "epochs seed batch_seconds learning_rate weight_decay average precision engine normalise stretch warp noise "
    "time_mask bin_mask mmi_order anchor transitions prior prior_strength context leaves leaf_count"
)
_LACKED_AT_FIRST = {"front_layers", "adapt", "anchor"}


def describe_version_1(
    state: dict[str, Any],
    now: Description,
    inputs: Inputs,
    asked: tuple[Topology, NetworkSettings, TrainSettings],
    processes: int,
) -> Description | None:
    """The checkpoint's description, if its run is the one `asked` for and described by `now`, but for fewer epochs."""
    (topology, network, settings), lang = asked, inputs.lang
    if inputs.surroundings.noises or inputs.surroundings.rooms or inputs.start.init:
        return None
    rows = [
        repr((u.id, u.speaker, u.words, len(u.frames))).encode() + u.frames[::500].tobytes()
        for u in inputs.features.utterances
    ]
    data = b"".join([*(array.tobytes() for array in lang.prons), *rows])
    tokens, rest = lang.tokens.symbols[: lang.num_tokens], f"{lang.words.symbols!r}, {lang.silence}, {lang.sil_prob}"
    for epochs in range(settings.epochs, max(state["progress"]["epoch"], 1) - 1, -1):
        values = asdict(network) | asdict(settings) | {"epochs": epochs}
        for lacked in (set(), _LACKED_AT_FIRST):
            first, second = (
                ", ".join(f"{name}={values[name]!r}" for name in names.split() if name not in lacked)
                for names in (_NETWORK, _TRAINING)
            )
            text = (
                f"(({tokens!r}, {topology!r}, NetworkSettings({first}), TrainSettings({second}), {processes}), {rest})"
            )
            if hashlib.sha256(text.encode() + data).hexdigest() == state["identity"][-1]:
                known = {*_NETWORK.split(), *_TRAINING.split()} - lacked
                run = {name: value for name, value in now.items() if name in known or name not in values}
                return run | {"epochs": epochs, "column_prior": "not recorded"}
    return None
