"""The traceback: turns the nodes that a search leaves into its best words, or into the arcs of a lattice.

Nodes point only to earlier ones, so each pass is one sweep. The backward pass is lattice pruning: it finds each
node's *slack*, how much more than the best path the best one through it costs, and drops the nodes beyond the
lattice beam. The forward pass makes a lattice state of each node at which a word begins. Paths may recombine inside
a word, so every node has a list of *open words*, which have begun but not ended there. A list is sorted by the state
that its words left, and holds each word once for each such state. Where the next word begins, they become arcs.
"""

from typing import Any, NamedTuple

import numpy as np

from asr_fst.fst.buffers import growing, mix
from asr_fst.fst.core import MAX_SIZE
from asr_fst.jit import hot_kernel, inline
from asr_fst.search.frames import NODE

_WORD = [
    ("src", "<i4"),
    ("word", "<i4"),  # its id; 0 for a spelled word, and for none
    ("last_piece", "<i4"),  # of a spelled word, in `Trace.pieces`; otherwise 0
    ("start", "<i4"),
    ("end", "<i4"),
    ("lm", "<f4"),
    ("spelling", "<f4"),
]
# `excess` is what its path costs above the best one to the same node, and `hash` covers the word or all its pieces.
_OPEN_WORD = np.dtype([("excess", "<f8"), ("hash", "<u8"), ("first_node", "<i4"), *_WORD], align=True)
_WORD_ARC = np.dtype([("cost", "<f8"), ("dst", "<i4"), *_WORD], align=True)
_PIECE = np.dtype([("previous", "<i4"), ("token", "<i4")], align=True)
_MAX_OPEN_WORDS = 1 << 22  # plus a few for each node; past it, the lattice beam narrows


class Trace(NamedTuple):
    """Word arcs in the order of their destinations; state 0 is the start, and the last state the end."""

    arcs: np.ndarray
    pieces: np.ndarray  # the tokens of spelled words, each linked to the one before it, or to 0

    def word_keys(self) -> np.ndarray:
        """For each arc, its word's id, or minus its last piece, or 0."""
        return self.arcs["word"] - self.arcs["last_piece"]

    def tokens(self, piece: int) -> list[int]:
        """The tokens of the spelled word that ends with this piece."""
        tokens = []
        while piece:
            piece, token = self.pieces[piece].tolist()
            tokens.append(token)
        return tokens[::-1]


@hot_kernel
def _prune(
    nodes: np.ndarray, roots: np.ndarray, beam: float, kept: np.ndarray, slack: np.ndarray, numbers: np.ndarray
) -> int:
    for index in range(len(nodes)):
        slack[index] = np.inf
    for root in roots:
        slack[root] = 0
    for index in range(len(nodes) - 1, 0, -1):
        if slack[index] < np.inf:
            node = nodes[index]
            slack[node.previous] = min(slack[node.previous], slack[index])
            if node.alternative >= 0:
                behind = slack[index] + nodes[node.alternative].cost - node.cost
                if behind <= beam:
                    slack[node.alternative] = min(slack[node.alternative], behind)
    size = 0
    for index in range(len(nodes)):
        numbers[index] = -1
        if slack[index] < np.inf:
            kept[size] = nodes[index]
            node, numbers[index], slack[size] = kept[size], size, slack[index]
            node.previous = numbers[node.previous]
            node.alternative = numbers[node.alternative] if node.alternative >= 0 else -1
            size += 1
    for index in range(len(roots)):
        roots[index] = numbers[roots[index]]
    return size


def prune_nodes(nodes: np.ndarray, roots: np.ndarray, beam: float, kept: np.ndarray) -> np.ndarray:
    """Copies to `kept`, which may be `nodes`, those within `beam` of a best path to a root, and renumbers the roots.

    Returns the slack of each kept node.
    """
    slack = np.empty(len(nodes), np.float32)
    return slack[: _prune(nodes, roots, beam, kept, slack, np.empty(len(nodes), np.int32))]


@hot_kernel
def last_shared_begin(nodes: np.ndarray, roots: np.ndarray, on_path: np.ndarray) -> int:
    """The latest frame at which a word begins on the best paths to all roots. `on_path` is False for each node."""
    paths = 0
    for root in roots:
        paths += not on_path[root]
        on_path[root] = True
    for index in range(len(on_path) - 1, 0, -1):
        if on_path[index]:
            if paths == 1 and nodes[index].begin >= 0:
                return nodes[index].begin
            paths -= on_path[nodes[index].previous]
            on_path[nodes[index].previous] = True
    return 0


@inline
def _open(word: Any, state: int, node: int, frame: int) -> None:
    word.src, word.first_node, word.start, word.end = state, node, frame, -1
    word.excess, word.hash, word.word, word.last_piece, word.lm, word.spelling = 0, 0, 0, 0, 0, 0


@inline
def _close(word: Any, arc: Any, dst: int, cost: float, named: bool) -> None:
    arc.src, arc.dst, arc.cost, arc.lm, arc.spelling = word.src, dst, word.excess + cost, word.lm, word.spelling
    arc.word, arc.last_piece = word.word if named else 0, word.last_piece if named else 0
    arc.start, arc.end = word.start, max(word.end, word.start + (arc.word != 0 or arc.last_piece != 0))


@inline
def _merge(words: np.ndarray, own: int, top: int, other: int, other_end: int, behind: float, margin: float) -> int:
    """Writes at `top` the union of the lists `own:top` and `other:other_end`, the second `behind` the first."""
    out = top
    while own < top or other < other_end:
        if other == other_end or (own < top and words[own].src <= words[other].src):
            words[out] = words[own]
            own += 1
        else:
            words[out] = words[other]
            words[out].excess += behind
            other += 1
        new, same = words[out], out - 1
        while same >= top and words[same].src == new.src and words[same].hash != new.hash:
            same -= 1
        if same >= top and words[same].src == new.src:
            if new.excess < words[same].excess:
                words[same] = new
        elif new.excess <= margin:
            out += 1
    return out


@hot_kernel
def _write_arcs(
    nodes: np.ndarray, slack: np.ndarray, beam: float, keep_unended: bool, lists: tuple[np.ndarray, ...], out: Trace
) -> int:
    """Returns the number of arcs, or 0 if out of room. Node `n` has the open words `words[starts[n]:ends[n]]`."""
    words, starts, ends = lists
    _open(words[0], 0, 0, 0)
    starts[0], ends[0], top, num_arcs, num_states, num_pieces = 0, 1, 1, 0, 1, 1
    for index in range(1, len(nodes)):
        node, own, margin = nodes[index], top, beam - slack[index] + 1e-3
        first, last = starts[node.previous], ends[node.previous]
        other, other_end = (starts[node.alternative], ends[node.alternative]) if node.alternative >= 0 else (0, 0)
        if max(top, num_arcs, num_pieces) + 2 * (last - first) + other_end - other + 1 > len(words):
            return 0
        for at in range(first, last):
            if words[at].excess <= margin:
                words[top] = words[at]
                words[top].lm += node.lm
                words[top].end = node.end if node.end >= 0 else words[top].end
                top += 1
        if node.begin >= 0 or index == len(nodes) - 1:
            for word in words[own:top]:
                named = word.end >= 0 or node.begin >= 0 or keep_unended
                _close(word, out.arcs[num_arcs], num_states, node.cost - nodes[word.first_node].cost, named)
                num_arcs += 1
            _open(words[own], num_states, index, node.begin)
            top, num_states = own + 1, num_states + 1
        for at in range(own, top if node.word else own):
            word = words[at]
            word.hash, word.spelling = mix(word.hash, node.word), word.spelling + node.spelling
            if node.word > 0:
                word.word, word.last_piece = node.word, 0
            else:
                out.pieces[num_pieces].previous, out.pieces[num_pieces].token = word.last_piece, -node.word
                word.word, word.last_piece, num_pieces = 0, num_pieces, num_pieces + 1
        if node.alternative >= 0:
            behind = max(nodes[node.alternative].cost - node.cost, 0)
            own, top = top, _merge(words, own, top, other, other_end, behind, margin)
        starts[index], ends[index] = own, top
    return num_arcs


def trace_words(nodes: np.ndarray, beam: float, keep_unended: bool) -> Trace:
    """The words on the paths to the last node that are within `beam` of the best; only the best if it is negative.

    Without `keep_unended`, a last word that has not reached its last unit is left out.
    """
    kept = np.empty(len(nodes), NODE)
    slack = prune_nodes(nodes, np.array([len(nodes) - 1], np.int32), beam, kept)
    kept, beam = kept[: len(slack)], max(beam, 0.0)
    for room in growing(8 * len(kept) + 8, _MAX_OPEN_WORDS + 8 * len(kept) if beam > 0.01 else MAX_SIZE):
        out, spans = Trace(np.empty(room, _WORD_ARC), np.empty(room, _PIECE)), np.empty((2, len(kept)), np.int64)
        if count := _write_arcs(kept, slack, beam, keep_unended, (np.empty(room, _OPEN_WORD), spans[0], spans[1]), out):
            return Trace(out.arcs[:count], out.pieces)
    return trace_words(kept, min(beam, float(slack.max())) * 0.75, keep_unended)
