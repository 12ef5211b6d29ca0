"""The one beam search: begin, step, end."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import frozen
from asr_fst.graph.graph import Graph
from asr_fst.hmm.labels import ENTERS, TRANSITION, weighted_tables
from asr_fst.jit import kernel_over
from asr_fst.lang.spelling import token_text
from asr_fst.lattice.hypothesis import Hypothesis
from asr_fst.search.frames import (
    CANDIDATE,
    COLLECT,
    ENDPOINT,
    FULL,
    NODE,
    NOT_A_NUMBER,
    STATUS,
    TOKEN,
    Workspace,
    advance,
)
from asr_fst.search.settings import RESTART_COST, SearchSettings
from asr_fst.search.trace import Trace, last_shared_begin, prune_nodes, trace_words

if TYPE_CHECKING:
    from asr_fst.lattice.lattice import Lattice

MAX_FRAMES = 1 << 30
_FIRST_COLLECTION = 1 << 15  # nodes
_NODE_BUDGET = (1 << 18, 100)  # live nodes, and more for each frame; past it, the lattice beam narrows


def _row(dtype: np.dtype, **fields: Any) -> tuple[Any, ...]:
    """A record whose other fields are 0."""
    return tuple([fields.get(name, 0) for name in dtype.names or ()])


_START_TOKEN, _START_NODE = _row(TOKEN, end=-1), _row(NODE, alternative=-1, begin=-1, end=-1)


class Search:
    """Decodes one utterance at a time. The result does not depend on how its frames are cut into chunks.

        search.begin()
        for chunk in chunks:
            search.step(chunk)
            print(search.partial().text)
        best = search.end()

    A search belongs to one thread; any number may share a graph. With `sentences`, an utterance may hold any number
    of the graph's sentences, and not exactly one.
    """

    def __init__(self, graph: Graph, settings: SearchSettings | None = None, *, sentences: bool = False) -> None:
        self.graph, self.settings = graph, (settings := settings or SearchSettings())
        self._advance, self._columns = kernel_over(advance, graph.view), graph.num_columns
        weights = settings.transition_weight, settings.word_penalty
        transitions, outputs = weighted_tables(graph.transitions, graph.outputs, *weights)
        entry_costs = np.full(self._columns, np.inf, np.float32)
        entries = transitions[transitions["flags"] & ENTERS != 0]
        np.minimum.at(entry_costs, entries["column"], entries["cost"])
        transitions[0] = _row(TRANSITION, column=self._columns)

        self._initial = np.zeros(1, STATUS)
        for name in ("lm_weight", "word_penalty", "min_active", "max_active"):
            self._initial[name] = getattr(settings, name)
        self._initial["beam"] = self._initial["adaptive_beam"] = min(settings.beam, 1e20)
        self._initial["lattice_beam"] = min(settings.lattice_beam, 1e20) if settings.lattices else -1
        self._initial["restart"] = RESTART_COST if sentences else np.inf
        self._initial["least_output"] = min(outputs["cost"].min(), 0)
        self._initial[["count", "nodes", "collect_at"]] = (1, 1, _FIRST_COLLECTION)
        self._initial[["marks_words", "complete"]] = (graph.marks_words, True)
        tables = (frozen(transitions), frozen(outputs), frozen(entry_costs), np.empty(self._columns + 1, np.float32))
        misfits, nodes = np.empty(0, np.float32), np.empty(1 << 16, NODE)
        self._work = Workspace(self._initial.copy(), *tables, misfits, nodes, **_buffers(1 << 10))
        self._status = self._work.status[0]
        self._no_frames = frozen(np.empty((0, self._columns), np.float32))
        self.begin()

    @property
    def frames(self) -> int:
        """How many frames of this utterance have been read."""
        return int(self._status["frame"])

    def reweight(self, lm_weight: float) -> None:
        """Changes the LM weight, and starts an utterance."""
        self.settings, self._initial["lm_weight"] = replace(self.settings, lm_weight=lm_weight), lm_weight
        self.begin()

    def listen(self, pause: int = 0, longest: int = 0) -> None:
        """Starts an utterance, and keeps `misfits` from now on. Frames must then be relative to a `FreeLoop`.

        With `pause`, `step` reads no further once it is `at_endpoint`: after so many frames without a word, or after
        fewer once the utterance has `longest` frames. That needs `sentences`.
        """
        self._initial[["pause", "longest"]] = (pause, longest or MAX_FRAMES // 2)
        self._work = self._work._replace(misfits=np.empty(1, np.float32))
        self.begin()

    @property
    def misfits(self) -> np.ndarray:
        """How much worse than the free loop each frame fits the best path; after `end`, one more for the ending."""
        return self._work.misfits[: self.frames + self._ended]

    def begin(self) -> None:
        """Starts an utterance."""
        self._work.status[:] = self._initial
        self._work.tokens[0] = _START_TOKEN
        self._work.nodes[0] = _START_NODE
        self._ended = self.at_endpoint = False

    def step(self, log_probs: np.ndarray) -> None:
        """Reads frames x columns of log-probabilities. Logits give the same words."""
        self._run(self._checked(log_probs), closing=False)

    def partial(self) -> Hypothesis:
        """The words that have ended on the best path so far. Later frames may change them."""
        status, nodes = self._status, self._work.nodes
        if self._ended:
            return self._best(status["nodes"], bool(status["complete"]))
        token = self._work.tokens[status["best"]]
        path = {"cost": status["offset"], "previous": token["node"], "end": token["end"], "lm": token["lm"]}
        nodes[status["nodes"]] = _row(NODE, alternative=-1, begin=-1, **path)
        return self._best(status["nodes"] + 1, complete=False)

    def settled_frame(self) -> int:
        """The words of `partial` that start before this frame will not change."""
        return last_shared_begin(self._work.nodes, self._tokens()["node"].copy(), np.zeros(self._status["nodes"], bool))

    def end(self) -> Hypothesis:
        """Ends the utterance, and gives its best words: those so far, if no path reached a final state."""
        if not self._ended:
            self._run(self._no_frames, closing=True)
        return self.partial()

    def decode(self, log_probs: np.ndarray) -> Hypothesis:
        """A whole utterance at once."""
        self.begin()
        self._run(self._checked(log_probs), closing=True)
        return self.partial()

    def best_arcs(self) -> np.ndarray:
        """After `end`, the best path as `Trace.arcs`. An arc's costs include the first frame of the next word."""
        return self._trace(self._status["nodes"], -1.0, True).arcs

    def lattice(self) -> "Lattice":
        """After `end`, every word sequence within the lattice beam of the best."""
        from asr_fst.lattice.lattice import Lattice

        if not (self._ended and self.settings.lattices):
            raise InputError("a lattice needs the setting `lattices`, and comes after `end`")
        complete = bool(self._status["complete"])
        trace = self._trace(self._status["nodes"], float(self._status["lattice_beam"]), complete)
        arcs, settings = trace.arcs, self.settings
        keys, labels = np.unique(trace.word_keys(), return_inverse=True)
        names = [self._name(trace, key) for key in keys.tolist()]
        cost = arcs["cost"] - settings.lm_weight * arcs["lm"] - settings.word_penalty * (keys[labels] != 0)
        columns = {name: arcs[name] for name in ("src", "dst", "lm", "spelling", "start", "end")} | {"acoustic": cost}
        weights = settings.lm_weight, settings.word_penalty
        lattice = Lattice.from_columns(columns | {"word": labels}, names, int(arcs["dst"][-1]) + 1, *weights, complete)
        return replace(lattice, unknown_cost=self.graph.unknown_cost)

    def _checked(self, log_probs: np.ndarray) -> np.ndarray:
        array = np.asarray(log_probs)
        if self._ended:
            raise InputError("the utterance has ended; call `begin` for the next")
        if array.ndim != 2 or array.dtype.kind != "f":
            raise InputError(f"expected frames x columns of floats, found {array.dtype} of shape {array.shape}")
        frames, columns = array.shape
        # Another tool's graph need not use its model's last columns.
        if frames and (columns < self._columns or (columns > self._columns and self.graph.hmms)):
            hint = "they seem transposed" if frames == self._columns else "use the graph of the model that made them"
            raise InputError(f"the emissions have {columns} columns, and the graph {self._columns}; {hint}")
        if self.frames + frames > MAX_FRAMES:
            raise InputError(f"the utterance is past the limit of {MAX_FRAMES:,} frames")
        return frozen(array, np.float32)

    def _run(self, log_probs: np.ndarray, closing: bool) -> None:
        first, rest, misfits = self.frames, log_probs, self._work.misfits
        if 0 < len(misfits) <= first + len(log_probs):
            self._work = self._work._replace(misfits=np.resize(misfits, 2 * (first + len(log_probs))))
        while stop := self._advance(self.graph.view, self._work, rest, closing):
            rest = log_probs[self.frames - first :]
            if stop == ENDPOINT:
                self.at_endpoint = True
                break
            if stop == FULL:
                self._grow()
            elif stop == COLLECT:
                self._collect()
            elif stop == NOT_A_NUMBER:
                column = int(np.argmin(rest[0] < np.inf))
                value = "NaN" if np.isnan(rest[0, column]) else "an infinite value (+inf)"
                raise InputError(f"frame {self.frames}, column {column} (counted from 0) holds {value}")
        self._ended = closing

    def _tokens(self) -> np.ndarray:
        return self._work.tokens[self._status["first"] : self._status["first"] + self._status["count"]]

    def _grow(self) -> None:
        work, status, tokens = self._work, self._status, self._tokens()
        size = len(work.candidates)
        if len(work.nodes) > status["nodes"] + 8 * size:  # then it was the candidates that did not fit
            size *= 2
        nodes = np.empty(max(len(work.nodes), 2 * status["nodes"] + 16 * size), NODE)
        nodes[: status["nodes"]] = work.nodes[: status["nodes"]]
        self._work = work._replace(nodes=nodes, **_buffers(size))
        self._work.tokens[: len(tokens)] = tokens
        status["best"] -= status["first"]
        status["first"] = 0

    def _collect(self) -> None:
        status, tokens, nodes = self._status, self._tokens(), self._work.nodes
        roots, budget = tokens["node"].copy(), _NODE_BUDGET[0] + _NODE_BUDGET[1] * self.frames
        while True:
            status["nodes"] = len(prune_nodes(nodes[: status["nodes"]], roots, float(status["lattice_beam"]), nodes))
            if status["nodes"] <= budget or status["lattice_beam"] < 0.5:
                break
            status["lattice_beam"] = 0.75 * min(status["lattice_beam"], 100)
        tokens["node"] = roots
        status["collect_at"] = _FIRST_COLLECTION + 2 * status["nodes"]

    def _trace(self, count: int, beam: float, complete: bool) -> Trace:
        return trace_words(self._work.nodes[:count], beam, keep_unended=complete or not self._initial["marks_words"][0])

    def _name(self, trace: Trace, key: int) -> str:
        if key >= 0 or self.graph.tokens is None:
            return self.graph.words.symbols[key] if key else ""
        return "".join(token_text(self.graph.tokens[token]) for token in trace.tokens(-key))

    def _best(self, count: int, complete: bool) -> Hypothesis:
        trace = self._trace(count, -1.0, complete)
        arcs = zip(trace.word_keys().tolist(), trace.arcs["start"].tolist(), trace.arcs["end"].tolist(), strict=True)
        named = [(name, start, end) for key, start, end in arcs if (name := self._name(trace, key))]
        words, starts, ends = zip(*named, strict=True) if named else ((), (), ())
        return Hypothesis(list(words), list(starts), list(ends), float(self._work.nodes[count - 1]["cost"]), complete)


def _buffers(size: int) -> dict[str, np.ndarray]:
    """The workspace's arrays that grow with the number of candidates, a power of two."""
    arrays = {name: np.empty(size, CANDIDATE) for name in ("candidates", "epsilons")}
    arrays |= {name: np.empty(4 * size, np.int32) for name in ("table", "slot_tokens")}
    arrays |= {"active": np.empty(size, np.int32), "active_costs": np.empty(size, np.float32)}
    return arrays | {"tokens": np.empty(2 * size, TOKEN)}
