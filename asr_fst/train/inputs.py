"""What a training run starts from, read and checked. It needs no torch, so the check before training is quick."""

from dataclasses import replace
from pathlib import Path

from asr_fst.errors import InputError
from asr_fst.features.fbank import Fbank
from asr_fst.features.feature_dir import Features
from asr_fst.features.frozen import Frontend
from asr_fst.features.sounds import read_noises, read_rooms
from asr_fst.fst.symbols import SymbolTable
from asr_fst.graph.training import TranscriptGraphs
from asr_fst.hmm.context_tree import MAX_TOKENS
from asr_fst.hmm.hmms import Hmms
from asr_fst.hmm.topology import Topology
from asr_fst.lang.lang import Lang
from asr_fst.nn.model_dir import ModelInfo
from asr_fst.nn.settings import NetworkSettings
from asr_fst.train.examples import Examples
from asr_fst.train.scenes import Surroundings
from asr_fst.train.settings import TrainSettings
from asr_fst.train.start import MANY_TOKENS, Start

_BLOCK_SHIFT = 0.04  # seconds between the frames of the blocks on a pretrained encoder


def _with_frame_rates(network: NetworkSettings, frontend: Frontend, room: int, tokens: int) -> NetworkSettings:
    """Fills in those that were left open. The topology has `room` for frames of so many hundredths of a second."""
    if isinstance(frontend, Fbank):
        return replace(network, subsampling=network.subsampling or room)
    if not network.layers:
        return replace(network, subsampling=1, upsampling=1)
    room *= 2 if tokens > MANY_TOKENS else 1
    stacked = network.subsampling or max(round(_BLOCK_SHIFT / frontend.frame_shift), 1)
    fitting = next((n for n in (1, 2, 4) if round(100 * stacked * frontend.frame_shift) <= n * room), 8)
    return replace(network, subsampling=stacked, upsampling=network.upsampling or fitting)


class Inputs:
    """A lang dir, the features of a training set and perhaps a dev set, and any noise, rooms and first model."""

    def __init__(
        self,
        lang_dir: Path,
        train_dir: Path,
        dev_dir: Path | None,
        noises: Path | None = None,
        rooms: Path | None = None,
        init: str | None = None,
    ) -> None:
        self.lang = Lang.load(lang_dir)
        self.graphs = TranscriptGraphs(self.lang)
        self.sets = [(str(path), self._cleaned(path, path == train_dir)) for path in (train_dir, dev_dir) if path]
        self.features = self.sets[0][1]
        if self.sets[-1][1].frontend != self.features.frontend:
            raise InputError("the dev features are of another filterbank or encoder than the training set's", dev_dir)
        self.start, fbank = Start.of(self.features.frontend, init), self.features.frontend
        if not isinstance(fbank, Fbank):
            if sounds := noises or rooms:
                raise InputError("this can be added to filterbanks, but not to a pretrained encoder's features", sounds)
            fbank = Fbank()
        self.surroundings = Surroundings(
            fbank, read_noises(noises, fbank) if noises else (), read_rooms(rooms, fbank) if rooms else ()
        )

    def _cleaned(self, path: Path, tell: bool) -> Features:
        features = Features.load(path).with_current_texts()
        if not self.lang.cleaner:
            return features
        if tell:
            self.lang.cleaner.log_changes(features.originals.words.counts(), path)
        clean = features.utterances.transcripts.cleaned(self.lang.cleaner)
        return Features(features.frontend, replace(features.utterances, transcripts=clean))

    def first_info(self, topology: Topology, network: NetworkSettings, settings: TrainSettings) -> ModelInfo:
        """The model of single tokens."""
        lang, features = self.lang, self.features
        if not topology.blank and not lang.silence:
            raise InputError(f"topology {topology.name} has no blank, so the lang dir needs a silence token")
        if settings.context != "mono" and lang.num_tokens > MAX_TOKENS:
            raise InputError(f"--context works with up to {MAX_TOKENS} tokens, and the lang dir has {lang.num_tokens}")
        network = _with_frame_rates(network, features.frontend, max(4 - topology.min_frames, 1), lang.num_tokens)
        tokens, hmms = SymbolTable(lang.tokens.symbols[: lang.num_tokens]), Hmms.for_tokens(topology, lang.num_tokens)
        return ModelInfo(tokens, hmms, None, features.frontend, network, settings.normalise, settings.mmi_order > 0)

    def examples(self, info: ModelInfo) -> tuple[Examples, Examples | None]:
        """The training and dev utterances that this model can align. Reports the others."""
        graphs = TranscriptGraphs(self.lang, info.tree) if info.tree else self.graphs
        train, *dev = (Examples(name, part, graphs, info) for name, part in self.sets)
        return train, dev[0] if dev else None
