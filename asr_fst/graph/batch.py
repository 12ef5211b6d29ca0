"""The expanded graphs of a batch of utterances, as the loss and the aligner read them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import ARC, Fst
from asr_fst.graph.expand import expand_batch
from asr_fst.hmm.hmms import Hmms

MAX_CELLS = 1 << 30  # frames x states of one utterance


@dataclass(frozen=True, eq=False)
class GraphBatch:
    """Utterance `i` has the states of `fst` from `spans[i, 0]`, its start, up to `spans[i, 1]`.

    Input labels are the transition ids of `hmms`. All arcs into one state read one column, or all are epsilon.
    """

    fst: Fst
    spans: np.ndarray
    hmms: Hmms

    @classmethod
    def from_joined(cls, tokens: Fst, starts: np.ndarray, hmms: Hmms) -> "GraphBatch":
        """Expands disjoint token graphs, given as one `Fst` and their start states. No two epsilons may adjoin."""
        if not tokens.ilabel.all():
            epsilon = tokens.ilabel == 0
            if np.isin(tokens.dst[epsilon], tokens.src[epsilon]).any():
                raise InputError("in a graph for the loss, an epsilon arc may not follow another")
        fst, first = expand_batch(tokens, hmms, starts)
        spans = np.empty((len(first), 2), np.int64)
        spans[:, 0], spans[:-1, 1], spans[-1, 1] = first, first[1:], fst.num_states
        return cls(fst, spans, hmms)

    @classmethod
    def expand(cls, graphs: Sequence[Fst], hmms: Hmms) -> "GraphBatch":
        """Expands one token graph for each utterance."""
        states = np.cumsum([0, *(graph.num_states for graph in graphs)])
        sizes = np.array([graph.num_arcs for graph in graphs])
        arcs = np.frombuffer(bytearray().join(graph.arcs.data for graph in graphs), ARC)
        arcs["dst"] += np.repeat(states[:-1], sizes)
        ends = [graph.offsets[1:] + shift for graph, shift in zip(graphs, sizes.cumsum() - sizes, strict=True)]
        joined = Fst(np.concatenate([[0], *ends]), arcs, np.concatenate([graph.final for graph in graphs]))
        return cls.from_joined(joined, states[:-1], hmms)

    @property
    def sizes(self) -> np.ndarray:
        """The number of states of each graph."""
        return self.spans[:, 1] - self.spans[:, 0]

    def repeated(self, count: int) -> "GraphBatch":
        """A batch of one graph, as that graph for each of `count` utterances."""
        return replace(self, spans=self.spans.repeat(count, axis=0))

    def check(self, shape: Sequence[int], lengths: np.ndarray) -> None:
        """Refuses emissions (frames x batch x columns) that a kernel could not safely read with these graphs."""
        check_lengths(shape, lengths, self.sizes)
        if shape[2] < self.hmms.num_columns:
            raise InputError(f"the graphs read {self.hmms.num_columns} columns, and the emissions have {shape[2]}")


def check_lengths(shape: Sequence[int], lengths: np.ndarray, states: np.ndarray) -> None:
    """Refuses lengths that do not fit emissions of this shape, or graphs with so many states."""
    frames, count, _ = shape
    if lengths.shape != (count,) or count != len(states):
        raise InputError(f"there are {count} utterances, {lengths.size} lengths and {len(states)} graphs")
    if min(listed := lengths.tolist()) < 0 or max(listed) > frames:
        raise InputError(f"the input lengths must lie between 0 and the {frames} frames given")
    if max((lengths * states).tolist()) > MAX_CELLS:
        raise InputError(f"an utterance's frames times its states pass the limit of {MAX_CELLS:,}; split it")
