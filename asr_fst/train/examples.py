"""The utterances that can be trained on, and their batches."""

import logging
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from asr_fst.errors import InputError
from asr_fst.features.feature_dir import Features, Utterance
from asr_fst.features.frozen import FrozenLayers
from asr_fst.graph.batch import GraphBatch
from asr_fst.graph.training import TranscriptGraphs
from asr_fst.hmm.hmms import Hmms
from asr_fst.lang.reserved import some
from asr_fst.nn.model_dir import ModelInfo
from asr_fst.train.fit_dir import NO_PRONUNCIATION, TOO_LONG, TOO_SHORT
from asr_fst.train.scenes import Scene

logger = logging.getLogger(__name__)
_CHUNK = 256  # graphs expanded at a time, to find their shortest paths
_MAX_SECONDS, _MAX_SECONDS_WITH_ATTENTION = 600, 90
_MAX_CELLS = 1 << 28  # output frames x states, which the loss holds in 2 GB


class Examples:
    """The utterances of a feature folder that can be aligned. The others are named, and `left_out` says why."""

    def __init__(self, name: str, features: Features, graphs: TranscriptGraphs, info: ModelInfo) -> None:
        self.name, self.features, self.graphs = name, features, graphs
        everything = features.originals
        pronounced = self._pronounced(everything)
        self._limits = self._frame_limits(pronounced, info)
        short = [u.id for u in pronounced if len(u.frames) < self._limits[u.id][0]]
        long = [u.id for u in pronounced if len(u.frames) > self._limits[u.id][1]]
        self.left_out = {u.id: NO_PRONUNCIATION for u in everything if u.id not in self._limits}
        self.left_out |= dict.fromkeys(long, TOO_LONG) | dict.fromkeys(short, TOO_SHORT)
        self.usable = [u for u in everything if u.id not in self.left_out]
        self._report_lengths(short, long, info)
        copies = {key: list(group) for key, group in groupby(features.utterances, lambda u: u.id)}
        self._copies = [[copy for copy in copies[u.id] if len(copy.frames)] for u in self.usable]
        hours = sum(len(u.frames) for u in self.usable) * features.frontend.frame_shift / 3600
        logger.info(
            "%s: %d of %d utterances can be aligned, %.2f hours", name, len(self.usable), len(everything), hours
        )

    def _pronounced(self, utterances: list[Utterance]) -> list[Utterance]:
        missing = Counter(word for u in utterances for word in u.words if not self.graphs.known(word))
        kept = [u for u in utterances if all(map(self.graphs.pronunciations, u.words))]
        if missing:
            fault = f"{len(missing)} words have no pronunciation ({some([word for word, _ in missing.most_common()])})"
            mend = "add them to the lexicon, or give <unk> a pronunciation there"
            recased = sum(n for w, n in missing.items() if self.graphs.known(w.lower()) or self.graphs.known(w.upper()))
            if 2 * recased > sum(len(u.words) for u in utterances):
                raise InputError(f"{fault}: the lexicon has them, but in another case", self.name)
            if not kept:
                raise InputError(f"no utterance is left, since {fault}; {mend}", self.name)
            lost = sorted({u.id for u in utterances} - {u.id for u in kept})
            effect = f"{len(lost)} utterances are left out ({some(lost)}); {mend}"
            logger.warning("%s: %s, so %s", self.name, fault, effect if lost else "they count as the unknown word")
        if not kept:
            raise InputError("there is no utterance here", self.name)
        return kept

    def _frame_limits(self, utterances: list[Utterance], info: ModelInfo) -> dict[str, tuple[int, int]]:
        """The fewest frames that each transcript needs, and the most that the loss has the memory for."""
        limits, frontend, step, outputs = {}, info.frontend, info.network.subsampling, info.network.upsampling
        attends = isinstance(frontend, FrozenLayers) and frontend.frozen < frontend.layers
        longest = round((_MAX_SECONDS_WITH_ATTENTION if attends else _MAX_SECONDS) / frontend.frame_shift)
        for start in range(0, len(utterances), _CHUNK):
            graphs = self.expand(chunk := utterances[start : start + _CHUNK], info.hmms)
            for u, fewest, states in zip(chunk, graphs.min_frames().tolist(), graphs.sizes.tolist(), strict=True):
                most = min(_MAX_CELLS // states // outputs * step, longest)
                limits[u.id] = max(fewest - 1, 0) // outputs * step + 1, most
        return limits

    def _report_lengths(self, short: list[str], long: list[str], info: ModelInfo) -> None:
        fault = f"{len(long)} utterances are too long to train on ({some(long)})"
        if long and not self.usable:
            raise InputError(f"{fault}; cut them into sentences", self.name)
        if long:
            logger.warning("%s: %s, so they are left out; cut them into sentences", self.name, fault)
        topology = info.hmms.topology
        rate = f"topology {topology.name} needs {topology.min_frames * info.frame_shift:g} s for each token"
        fault = f"{len(short)} utterances are too short for their transcripts ({some(short)}): {rate}"
        if len(short) > len(self.usable):
            raise InputError(f"{fault}; lower --subsampling, or use a shorter topology or longer units", self.name)
        if short:
            logger.warning("%s: %s; they are left out", self.name, fault)

    def expand(self, utterances: Sequence[Utterance | Scene], hmms: Hmms) -> GraphBatch:
        return GraphBatch.expand([self.graphs.graph(utterance.words) for utterance in utterances], hmms)

    def scenes(self, rng: np.random.Generator | None = None, stretch: float = 0.0) -> list[Scene]:
        """Each utterance by itself. With `rng`, it has a random one of its speeds and a random tempo."""
        chosen, factors = self.usable, np.ones(len(self.usable))
        if rng:
            picks = rng.integers([len(copies) for copies in self._copies])
            chosen = [copies[pick] for copies, pick in zip(self._copies, picks, strict=True)]
            factors = rng.uniform(1 - stretch, 1 + stretch, len(chosen))
        fewest, most = np.array([self._limits[u.id] for u in chosen]).T
        lengths = np.rint(factors * [len(u.frames) for u in chosen]).clip(fewest, most).astype(np.int64)
        return [Scene([utterance], [length]) for utterance, length in zip(chosen, lengths.tolist(), strict=True)]
