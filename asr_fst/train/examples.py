"""The utterances that can be trained on, and their batches."""

import logging
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from asr_fst.errors import InputError
from asr_fst.features.feature_dir import Features, Utterance
from asr_fst.features.padding import pad_frames
from asr_fst.graph.batch import GraphBatch
from asr_fst.graph.training import TranscriptGraphs
from asr_fst.lang.reserved import some
from asr_fst.nn.model_dir import ModelInfo
from asr_fst.train.batches import plan_batches

logger = logging.getLogger(__name__)
_CHUNK = 256  # graphs expanded at a time, to find their shortest paths


class Planned(NamedTuple):
    """The utterances of one batch, and the number of frames that each is stretched to."""

    utterances: list[Utterance]
    lengths: np.ndarray

    def frames(self) -> np.ndarray:
        return pad_frames([utterance.frames for utterance in self.utterances], self.lengths)


class Examples:
    """The utterances of a feature folder that can be aligned. The others are counted, named and left out."""

    def __init__(self, name: str, features: Features, graphs: TranscriptGraphs, info: ModelInfo) -> None:
        self.name, self.features, self.graphs = name, features, graphs
        everything = features.originals
        pronounced = self._pronounced(everything)
        chunks = (pronounced[start : start + _CHUNK] for start in range(0, len(pronounced), _CHUNK))
        fewest = [n for chunk in chunks for n in self.expand(chunk, info).min_frames().tolist()]
        needs = {u.id: max(n - 1, 0) * info.network.subsampling + 1 for u, n in zip(pronounced, fewest, strict=True)}
        self.usable = [u for u in pronounced if len(u.frames) >= needs[u.id]]
        self._report_short([u.id for u in pronounced if len(u.frames) < needs[u.id]], info)
        copies = {key: list(group) for key, group in groupby(features.utterances, lambda u: u.id)}
        self._copies = [[copy for copy in copies[u.id] if len(copy.frames)] for u in self.usable]
        self._needs = np.array([needs[u.id] for u in self.usable])
        hours = sum(len(u.frames) for u in self.usable) * features.fbank.frame_shift / 3600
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

    def _report_short(self, short: list[str], info: ModelInfo) -> None:
        topology = info.hmms.topology
        rate = f"topology {topology.name} needs {topology.min_frames * info.frame_shift:g} s for each token"
        fault = f"{len(short)} utterances are too short for their transcripts ({some(short)}): {rate}"
        if len(short) > len(self.usable):
            raise InputError(f"{fault}; lower --subsampling, or use a shorter topology or longer units", self.name)
        if short:
            logger.warning("%s: %s; they are left out", self.name, fault)

    def expand(self, utterances: Sequence[Utterance], info: ModelInfo) -> GraphBatch:
        return GraphBatch.expand([self.graphs.graph(utterance.words) for utterance in utterances], info.hmms)

    def plan(self, seconds: float, rng: np.random.Generator | None = None, stretch: float = 0.0) -> list[Planned]:
        """An epoch's batches. With `rng`, each utterance has a random one of its speeds and a random tempo."""
        chosen, factors = self.usable, np.ones(len(self.usable))
        if rng:
            picks = rng.integers([len(copies) for copies in self._copies])
            chosen = [copies[pick] for copies, pick in zip(self._copies, picks, strict=True)]
            factors = rng.uniform(1 - stretch, 1 + stretch, len(chosen))
        lengths = np.maximum(np.rint(factors * [len(u.frames) for u in chosen]), self._needs).astype(np.int64)
        batches = plan_batches(lengths, round(seconds / self.features.fbank.frame_shift), rng)
        return [Planned([chosen[index] for index in batch], lengths[batch]) for batch in batches]
