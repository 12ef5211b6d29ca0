"""What a run starts from: nothing, a pretrained encoder, or a whole model of ours or of Hugging Face's."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from asr_fst.errors import InputError
from asr_fst.features.fbank import Fbank
from asr_fst.features.frozen import Frontend, FrozenLayers
from asr_fst.hmm.hmms import Hmms
from asr_fst.hmm.topology import TOPOLOGIES, Topology
from asr_fst.hmm.units import Units, is_model_dir
from asr_fst.hub.ctc import CtcVocabulary
from asr_fst.hub.source import Source
from asr_fst.jobs.receipts import file_digest
from asr_fst.nn.model_dir import WEIGHTS_FILE, ModelInfo
from asr_fst.nn.settings import NetworkSettings
from asr_fst.train.settings import FROM_OUR_MODEL, ON_ENCODER, WITH_ITS_HEAD, TrainSettings, make_settings

if TYPE_CHECKING:
    from torch import Tensor

    from asr_fst.nn.trained import TrainedModel

_TOP_LAYERS = 4  # that train under a CTC model's own head, unless the user says otherwise
_OF_FILTERBANKS: dict[str, Any] = dict.fromkeys(("warp", "noise", "gain", "anchor"), 0.0)
_OF_FILTERBANKS |= {
    name: getattr(NetworkSettings, name) for name in ("front_channels", "front_layers", "adapt", "mean_of", "streaming")
}
_OF_FILTERBANKS |= {"normalise": "utterance"}
MANY_TOKENS = 200  # More are word pieces or syllables, which last longer, and for which MMI takes too long.
_FREE = ("dropout", "top_rate")  # the network's settings that its weights do not depend on


def choose_frontend(encoder: str | None, init: str | None, train_layers: int | None) -> Frontend:
    """The features that a run with these options needs."""
    if encoder and init:
        raise InputError("give --encoder or --init, not both")
    if init and is_model_dir(init):
        if train_layers is not None:
            raise InputError("--train-layers cannot change in a model dir; leave it out", init)
        return ModelInfo.load(init).frontend
    if init:
        CtcVocabulary(Source.find(init))  # What is no CTC model is refused now, and not after all features are made.
        return FrozenLayers.of(init, train_layers, _TOP_LAYERS)
    if encoder and is_model_dir(encoder):
        raise InputError("this is a model dir, and no Hugging Face encoder; start from it with --init", encoder)
    if encoder:
        return FrozenLayers.of(encoder, train_layers, 0)
    if train_layers is not None:
        raise InputError("--train-layers needs --encoder or --init")
    return Fbank()


@dataclass(frozen=True)
class Start:
    """`init` is the model whose weights come first. Its `units` are a whole `ModelInfo` if it is ours."""

    frontend: Frontend
    init: str = ""
    units: Units | None = None

    @classmethod
    def of(cls, frontend: Frontend, init: str | None) -> "Start":
        if not init:
            return cls(frontend)
        if is_model_dir(init):
            if not (Path(init) / WEIGHTS_FILE).exists():
                raise InputError(f"it has no {WEIGHTS_FILE}; --init needs a model dir, and no export", init)
            info = ModelInfo.load(init)
            start, fits = cls(frontend, init, info), info.frontend == frontend
        else:
            source = Source.find(init)
            tokens = CtcVocabulary(source).tokens
            start = cls(frontend, source.pinned, Units(tokens, Hmms.for_tokens(TOPOLOGIES["ctc"], len(tokens)), None))
            fits = isinstance(frontend, FrozenLayers) and frontend.encoder == source.pinned
        if not fits:
            raise InputError(f"the features are {frontend}; make this model's with `compute-fbank --init`", init)
        return start

    @property
    def topology(self) -> Topology:
        """The one to train with, unless another is named."""
        return self.units.hmms.topology if self.units else TOPOLOGIES["hmm2"]

    @property
    def identity(self) -> str:
        """It changes when the first weights do."""
        if isinstance(self.units, ModelInfo):
            return f"the weights {file_digest(Path(self.init) / WEIGHTS_FILE)[:8]}"
        return self.init or "nothing"

    def settings(self, config: str, given: dict[str, Any], tokens: int) -> tuple[NetworkSettings, TrainSettings]:
        usual: dict[str, Any] = {}
        fixed: dict[str, Any] = {"a network without --encoder": {"upsampling": 1, "rank": 0, "top_rate": 0.0}}
        if isinstance(self.frontend, FrozenLayers):
            usual, fixed = dict(ON_ENCODER), {"a pretrained encoder": _OF_FILTERBANKS}
            usual |= {"mmi_order": 0} if tokens > MANY_TOKENS else {}
        elif given.get("layers") == 0:
            raise InputError("--layers 0 needs --encoder")
        if isinstance(info := self.units, ModelInfo):
            network = asdict(info.network)
            usual |= {name: network.pop(name) for name in _FREE}
            usual |= FROM_OUR_MODEL if info.network.layers else WITH_ITS_HEAD
            fixed[f"--init {self.init}"], given = network, {"normalise": info.normalise} | given
        elif self.init:
            usual |= WITH_ITS_HEAD
            fixed["a CTC model's own head"] = {"layers": 0, "subsampling": 1, "upsampling": 1}
        return make_settings(config, usual, fixed, **given)

    def _tensors(self) -> "dict[str, Tensor]":
        from asr_fst.hub.encoders import load_base
        from asr_fst.nn.trained import load_tensors

        if isinstance(self.units, ModelInfo):
            return load_tensors(Path(self.init) / WEIGHTS_FILE)
        source = Source.find(self.init)
        head, columns = load_base(source, with_head=True).head, CtcVocabulary(source).columns
        return {"output.weight": head.weight[columns].flatten(1), "output.bias": head.bias[columns]}

    def copy_weights(self, model: "TrainedModel") -> None:
        """A column takes the weights of the same state of the same token, in either case. Others stay random."""
        if not self.units:
            return
        own, theirs = model.network.learned(), self._tensors()
        sources = _column_sources(model.info, self.units)
        known = np.flatnonzero(sources >= 0)
        try:
            for name in ("output.weight", "output.bias"):
                rows, theirs[name] = theirs[name][sources[known]], own[name].cpu().clone()
                theirs[name][known] = rows
            model.network.load_learned(own | theirs)
        except (ValueError, LookupError, RuntimeError):
            raise InputError("its weights do not fit its network", self.init) from None


def _column_sources(new: Units, old: Units) -> np.ndarray:
    """For each new column, the old one that stands for the same, or -1."""
    names = list(enumerate(old.unit_names))[::-1]
    units = {name.casefold(): unit for unit, name in names} | {name: unit for unit, name in names}
    sources, states = np.full(new.hmms.num_columns, -1), np.arange(new.hmms.columns.shape[1])
    for columns, name in zip(new.hmms.columns, new.unit_names, strict=True):
        if unit := units.get(name, units.get(name.casefold())):
            sources[columns] = old.hmms.columns[unit].take(states, mode="clip")
    if new.hmms.topology.blank and old.hmms.topology.blank:
        sources[0] = 0
    return sources
