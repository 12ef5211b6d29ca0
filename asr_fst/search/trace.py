"""Turns the nodes that a search leaves into words: prunes them, and groups them into the arcs of a lattice."""

from typing import NamedTuple

import numpy as np

from asr_fst.jit import hot_kernel, inline
from asr_fst.search.frames import NODE

# A word between two nodes at which words begin. While it is being gathered, `dst` is unset and `cost` is what
# the path costs above the best one to the same node.
WORD_ARC = np.dtype(
    [
        ("cost", "<f8"),
        ("name", "<u8"),  # a hash of the word or of its pieces
        ("src", "<i4"),
        ("dst", "<i4"),
        ("word", "<i4"),  # 0 for none; for a spelled word, minus its last entry in `pieces`
        ("start", "<i4"),
        ("end", "<i4"),
        ("lm", "<f4"),
        ("spelling", "<f4"),
    ],
    align=True,
)
_MAX_OPEN_WORDS = 1 << 22  # plus a few for each node; past it, the lattice beam narrows


@hot_kernel
def _prune(nodes: np.ndarray, count: int, roots: np.ndarray, beam: float, kept: np.ndarray, slack: np.ndarray) -> int:
    """Copies to `kept` the nodes within `beam` of a best path to a root, and renumbers the roots.

    `slack` gets how far each kept node is from such a path. `kept` may be `nodes`.
    """
    numbers = slack.view(np.int32)[count:]
    for index in range(count):
        slack[index] = np.inf
    for root in roots:
        slack[root] = 0
    for index in range(count - 1, 0, -1):
        if slack[index] < np.inf:
            node = nodes[index]
            slack[node.previous] = min(slack[node.previous], slack[index])
            behind = slack[index] + nodes[max(node.rival, 0)].cost - node.cost
            if node.rival >= 0 and behind <= beam:
                slack[node.rival] = min(slack[node.rival], behind)
    size = 0
    for index in range(count):
        numbers[index] = -1
        if slack[index] < np.inf:
            kept[size] = nodes[index]
            node, numbers[index], slack[size] = kept[size], size, slack[index]
            node.previous = numbers[node.previous]
            node.rival = numbers[node.rival] if node.rival >= 0 else -1
            size += 1
    for index in range(len(roots)):
        roots[index] = numbers[roots[index]]
    return size


def drop_dead_nodes(nodes: np.ndarray, count: int, roots: np.ndarray, beam: float) -> int:
    """Prunes nodes in place, renumbers the roots, and returns how many nodes are left."""
    return _prune(nodes, count, roots, beam, nodes, np.empty(2 * count, np.float32))


@hot_kernel
def _settled_frame(nodes: np.ndarray, roots: np.ndarray, wanted: np.ndarray) -> int:
    paths = 0
    for root in roots:
        paths += not wanted[root]
        wanted[root] = True
    for index in range(len(wanted) - 1, 0, -1):
        if wanted[index]:
            if paths == 1 and nodes[index].begin >= 0:
                return nodes[index].begin
            paths -= wanted[nodes[index].previous]
            wanted[nodes[index].previous] = True
    return 0


def settled_frame(nodes: np.ndarray, count: int, roots: np.ndarray) -> int:
    """The frame before which the best paths to all roots have the same words."""
    return _settled_frame(nodes, roots, np.zeros(count, np.bool_))


@inline
def _merge(words: np.ndarray, own: int, top: int, rivals: int, last: int, behind: float, room: float) -> int:
    """Appends at `top` the union of the lists `own:top` and `rivals:last`, both sorted by `src`."""
    out, stop = top, top
    while own < stop or rivals < last:
        if rivals == last or (own < stop and words[own].src <= words[rivals].src):
            words[out] = words[own]
            own += 1
        else:
            words[out] = words[rivals]
            words[out].cost += behind
            rivals += 1
        new, same = words[out], out - 1
        while same >= top and words[same].src == new.src and words[same].name != new.name:
            same -= 1
        if same >= top and words[same].src == new.src:
            if new.cost < words[same].cost:
                words[same] = new
        elif new.cost <= room:
            out += 1
    return out


@hot_kernel
def _gather(
    nodes: np.ndarray,
    slack: np.ndarray,
    beam: float,
    keep_unended: bool,
    words: np.ndarray,
    lists: np.ndarray,
    arcs: np.ndarray,
    pieces: np.ndarray,
) -> tuple[int, int]:
    """Carries, from node to node, the list of open words that lead there. Returns the counts of arcs and states.

    The last node closes every word. Both counts are 0 if there was too little room.
    """
    first = words[0]
    first.cost, first.name, first.src, first.word, first.start, first.end, first.lm, first.spelling = (
        0,
        0,
        0,
        0,
        0,
        -1,
        0,
        0,
    )
    first.dst = 0  # the node at which the word began
    lists[0, 0], lists[0, 1] = 0, 1
    top, num_arcs, num_states, num_pieces = 1, 0, 1, 1
    for index in range(1, len(nodes)):
        node, own, room = nodes[index], top, beam - slack[index] + 1e-3
        low, high = lists[node.previous, 0], lists[node.previous, 1]
        rivals, last = (lists[node.rival, 0], lists[node.rival, 1]) if node.rival >= 0 else (0, 0)
        if max(top, num_arcs, num_pieces) + 2 * (high - low) + last - rivals + 1 > len(words):
            return 0, 0
        for at in range(low, high):
            if words[at].cost <= room:
                words[top] = words[at]
                words[top].lm += node.lm
                words[top].end = node.end if node.end >= 0 else words[top].end
                top += 1
        if node.begin >= 0 or index == len(nodes) - 1:
            for at in range(own, top):
                arcs[num_arcs] = words[at]
                arc = arcs[num_arcs]
                arc.cost += node.cost - nodes[arc.dst].cost
                arc.dst = num_states
                if arc.end < 0 and node.begin < 0 and not keep_unended:
                    arc.word = 0
                arc.end = max(arc.end, arc.start + (arc.word != 0))
                num_arcs += 1
            words[own] = first
            words[own].src, words[own].dst, words[own].start = num_states, index, node.begin
            top, num_states = own + 1, num_states + 1
        for at in range(own, top if node.word else own):
            word = words[at]
            word.name = (word.name + np.uint64(node.word)) * np.uint64(0x9E3779B97F4A7C15)
            word.spelling += node.spelling
            if node.word < 0:
                pieces[num_pieces, 0], pieces[num_pieces, 1] = max(-word.word, 0), -node.word
                num_pieces += 1
            word.word = node.word if node.word > 0 else 1 - num_pieces
        if node.rival >= 0:
            own, top = top, _merge(words, own, top, rivals, last, max(nodes[node.rival].cost - node.cost, 0), room)
        lists[index, 0], lists[index, 1] = own, top
    return num_arcs, num_states


class Trace(NamedTuple):
    """Word arcs in the order of their destinations; state 0 is the start, and the last state the end."""

    arcs: np.ndarray
    num_states: int
    pieces: np.ndarray  # rows of (the entry before, or 0; token)

    def tokens(self, word: int) -> list[int]:
        """The tokens of a spelled word."""
        tokens, entry = [], -word
        while entry:
            entry, token = self.pieces[entry].tolist()
            tokens.append(token)
        return tokens[::-1]


def trace_words(nodes: np.ndarray, count: int, beam: float, keep_unended: bool) -> Trace:
    """The words on the paths to the last node that are within `beam` of the best; only the best if it is negative.

    Without `keep_unended`, a last word that has not reached its last unit is left out.
    """
    kept, slack = np.empty(count, NODE), np.empty(2 * count, np.float32)
    kept = kept[: _prune(nodes, count, np.array([count - 1], np.int32), beam, kept, slack)]
    lists, room, beam = np.empty((len(kept), 2), np.int64), 8 * len(kept) + 8, max(beam, 0.0)
    while True:
        arcs, pieces = np.empty(room, WORD_ARC), np.empty((room, 2), np.int32)
        num_arcs, num_states = _gather(kept, slack, beam, keep_unended, np.empty(room, WORD_ARC), lists, arcs, pieces)
        if num_states:
            return Trace(arcs[:num_arcs], num_states, pieces)
        if room > _MAX_OPEN_WORDS + 8 * len(kept) and beam > 0.01:
            return trace_words(kept, len(kept), min(beam, float(slack[: len(kept)].max())) * 0.75, keep_unended)
        room *= 4
