"""The utterances that can be trained on, and their batches."""

import logging
from collections import Counter
from collections.abc import Iterable

import numpy as np

from asr_fst.errors import InputError
from asr_fst.features.feature_dir import Features
from asr_fst.features.frozen import FrozenLayers
from asr_fst.features.utterances import Utterances
from asr_fst.graph.batch import GraphBatch
from asr_fst.graph.training import TranscriptGraphs
from asr_fst.hmm.hmms import Hmms
from asr_fst.lang.reserved import some
from asr_fst.nn.model_dir import ModelInfo
from asr_fst.train.fit_dir import NO_PRONUNCIATION, TOO_LONG, TOO_SHORT
from asr_fst.train.lengths import needed_frames

logger = logging.getLogger(__name__)
_MAX_SECONDS, _MAX_SECONDS_WITH_ATTENTION = 600, 90
_MAX_CELLS = 1 << 28  # output frames x states, which the loss holds in 2 GB
_SAFE_SECONDS = 60  # A shorter utterance that fits its transcript is far below that.


class Examples:
    """The utterances of a feature folder that can be aligned. The others are named, and `left_out` says why."""

    def __init__(self, name: str, features: Features, graphs: TranscriptGraphs, info: ModelInfo) -> None:
        self.name, self.features, self.graphs = name, features, graphs
        everything = features.originals
        pronounced = self._pronounced(everything)
        fewest, most = self._frame_limits(everything, pronounced, info)
        short = pronounced & (everything.lengths < fewest)
        long = pronounced & (everything.lengths > most) & ~short
        faults = {NO_PRONUNCIATION: ~pronounced, TOO_LONG: long, TOO_SHORT: short}
        names = {cause: everything.take(mask).names() for cause, mask in faults.items()}
        self.left_out = {name: cause for cause, some_names in names.items() for name in some_names}
        kept = pronounced & ~short & ~long
        self.usable, self._fewest, self._most = everything.take(kept), fewest[kept], most[kept]
        self._report_lengths(names[TOO_SHORT], names[TOO_LONG], info)
        hours = self.usable.lengths.sum() * features.frontend.frame_shift / 3600
        logger.info(
            "%s: %d of %d utterances can be aligned, %.2f hours", name, len(self.usable), len(everything), hours
        )

    def _pronounced(self, utterances: Utterances) -> np.ndarray:
        counts = (transcripts := utterances.words).counts()
        missing = Counter({word: count for word, count in counts.items() if not self.graphs.known(word)})
        kept = transcripts.sums(lambda word: word in missing and not self.graphs.pronunciations(word)) == 0
        if missing:
            fault = f"{len(missing)} words have no pronunciation ({some([word for word, _ in missing.most_common()])})"
            mend = "add them to the lexicon, or give <unk> a pronunciation there"
            recased = sum(n for w, n in missing.items() if self.graphs.known(w.lower()) or self.graphs.known(w.upper()))
            if 2 * recased > counts.total():
                raise InputError(f"{fault}: the lexicon has them, but in another case", self.name)
            if not kept.any():
                raise InputError(f"no utterance is left, since {fault}; {mend}", self.name)
            lost = utterances.take(~kept).names()
            effect = f"{len(lost)} utterances are left out ({some(lost)}); {mend}"
            logger.warning("%s: %s, so %s", self.name, fault, effect if lost else "they count as the unknown word")
        if not kept.any():
            raise InputError("there is no utterance here", self.name)
        return kept

    def _frame_limits(self, table: Utterances, wanted: np.ndarray, info: ModelInfo) -> tuple[np.ndarray, np.ndarray]:
        """The frames that each transcript needs, and the most that the loss has the memory for."""
        frontend, step, outputs, words = info.frontend, info.network.subsampling, info.network.upsampling, table.words
        attends = isinstance(frontend, FrozenLayers) and frontend.frozen < frontend.layers
        longest = round((_MAX_SECONDS_WITH_ATTENTION if attends else _MAX_SECONDS) / frontend.frame_shift)
        fewest = (needed_frames(words, self.graphs, info.hmms.topology) - 1).clip(0) // outputs * step + 1
        most, lengths = np.full(len(table), longest), table.lengths
        for index in np.flatnonzero(wanted & (lengths * frontend.frame_shift > _SAFE_SECONDS) & (lengths <= longest)):
            states = self.expand([words[int(index)]], info.hmms).sizes[0]
            most[index] = min(_MAX_CELLS // states // outputs * step, longest)
        return fewest, most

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

    def expand(self, transcripts: Iterable[tuple[str, ...]], hmms: Hmms) -> GraphBatch:
        return GraphBatch.expand(list(map(self.graphs.graph, transcripts)), hmms)

    def draw(self, rng: np.random.Generator | None = None, stretch: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """A row of the features for each usable utterance, and its frames; with `rng`, at a random speed and tempo."""
        every, names = self.features.utterances.rows, self.usable.rows["name"]
        rows = np.flatnonzero(every["length"] > 0 if rng else every["speed"] == 1)
        first, end = every["name"][rows].searchsorted([names, names + 1])
        rows = rows[first + (rng.integers(end - first) if rng else 0)]
        factors = rng.uniform(1 - stretch, 1 + stretch, len(rows)) if rng else 1
        return rows, np.rint(factors * every["length"][rows]).clip(self._fewest, self._most).astype(np.int64)
