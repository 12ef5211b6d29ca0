"""How many frames a transcript needs, found for millions of them without making their graphs."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from asr_fst.graph.training import TranscriptGraphs
from asr_fst.hmm.labels import LABELS_PER_UNIT
from asr_fst.hmm.topology import Topology
from asr_fst.jit import hot_kernel, u64
from asr_fst.lang.transcripts import Transcripts


@hot_kernel
def _add_up(fields: np.ndarray, spans: np.ndarray, ways: np.ndarray, blank: int, out: np.ndarray) -> None:
    """A row of `ways` is a field's frames, its first token and its last; the tokens are 0 if it has none."""
    for line in range(len(spans)):
        frames, last = 0, -1
        for at in range(spans[line, 0], spans[line, 1]):
            field = u64(fields[at])
            if ways[field, 1]:
                frames, last = frames + ways[field, 0] + blank * (ways[field, 1] == last), ways[field, 2]
        out[line] = frames


def needed_frames(transcripts: Transcripts, graphs: TranscriptGraphs, topology: Topology) -> np.ndarray:
    """For each transcript, the output frames of the path that says each word in its quickest way."""
    each, blank = topology.min_frames, int(topology.repeat_needs_blank)

    def frames(tokens: list[int]) -> int:
        return each * len(tokens) + (blank and sum(a == b for a, b in pairwise(tokens)))

    def quickest(word: str) -> list[int]:
        ways = ([label // LABELS_PER_UNIT for label in labels] for labels, _ in graphs.pronunciations(word))
        return min(ways, key=frames, default=[])

    def way(words: Iterable[str]) -> tuple[int, int, int]:
        tokens = [token for word in words for token in quickest(word)]
        return (frames(tokens), tokens[0], tokens[-1]) if tokens else (0, 0, 0)

    ways, out = np.array(list(map(way, transcripts.meanings)), np.int32).reshape(-1, 3), np.empty(len(transcripts), int)
    _add_up(transcripts.fields, transcripts.spans, ways, blank, out)
    return out
