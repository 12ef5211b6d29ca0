"""Builds the parts of the factored layout from a lexicon and G, without composing them. factored.py reads them."""

from dataclasses import dataclass

import numpy as np

from asr_fst.blob.bits import pack
from asr_fst.blob.container import Parts
from asr_fst.blob.factored import MAX_KEY_BITS, is_last, key_bits
from asr_fst.blob.packer import pack_graph
from asr_fst.errors import InputError
from asr_fst.fst.core import ARC, Fst, offsets_of
from asr_fst.graph.lg import SortedLexicon, reduce_g


@dataclass(frozen=True)
class Spelling:
    """An open vocabulary: arcs of `word` lead into `speller`, and its words to state `after` of G."""

    word: int
    speller: Fst
    after: int


def _pronounced(lexicon: SortedLexicon, g: Fst, spelled: int) -> tuple[Fst, np.ndarray]:
    """The useful part of G with an arc for each pronunciation, and the new number of each old state.

    An epsilon arc has the label after the last pronunciation's; one into the speller leads past the last state.
    """
    reduced = reduce_g(lexicon, g, spelled)[0]
    kept, src = reduced.reached, g.src
    number = (kept.cumsum(dtype=np.int32) - 1)[reduced.stand_in]
    useful = kept[src] & (g.cost < np.inf)
    src, arcs = src[useful], g.arcs[useful]
    words = arcs["ilabel"]
    arcs["cost"] += reduced.bypass_cost[arcs["dst"]]
    arcs["dst"] = np.where((words == spelled) & (words != 0), kept.sum(), number[arcs["dst"]])
    epsilon = (words == 0) | (words == spelled)
    counts = np.where(epsilon, 1, np.diff(lexicon.word_offsets)[words])
    firsts = np.where(epsilon, len(lexicon.by_word), lexicon.word_offsets[words])
    arcs, places = arcs.repeat(counts), np.arange(counts.sum()) + (firsts - offsets_of(counts)[:-1]).repeat(counts)
    arcs["ilabel"] = np.append(lexicon.by_word, len(lexicon.by_word))[places]
    return Fst(offsets_of(np.bincount(src, counts, g.num_states)[kept].astype(np.int64)), arcs, g.final[kept]), number


def _tree_order(g: Fst, labels: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Each state's arcs in the depth-first order of their prefix tree, the cheapest branch first.

    They begin sorted by cost. Each round then gathers, behind the cheapest of them, those with one more label alike.
    """
    runs = g.src.astype(np.int64)
    order = np.lexsort((g.ilabel, g.cost, runs))
    places, at, last = np.arange(len(order)), starts[g.ilabel[order]], is_last(labels)
    kinds = int(labels.max()) + 1
    while len(places):
        keys = np.where(last[at], -1 - places, runs * kinds + labels[at])
        _, first, group, sizes = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        moved = first[group].argsort(kind="stable")
        order[places] = order[places[moved]]
        unsettled = sizes[group[moved]] > 1
        places, at, runs = places[unsettled], at[moved][unsettled] + 1, group[moved][unsettled]
    return order


def _targets(g: Fst) -> tuple[np.ndarray, np.ndarray]:
    """An arc for each distinct pair of pronunciation and next state, the commonest first; and each arc's pair."""
    keys = g.ilabel.astype(np.int64) << 32 | g.dst
    _, first, pair, uses = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    order = np.argsort(-uses, kind="stable")
    return g.arcs[first[order]], order.argsort()[pair]


def factor(lexicon: SortedLexicon, g: Fst, spelling: Spelling | None, place_bits: int, cost_bits: int) -> Parts:
    """The sections and numbers of the factored layout. `place_bits` is what the topology adds to a key."""
    g, number = _pronounced(lexicon, g, spelling.word if spelling else 0)
    if not np.isfinite(g.final).any() or not g.num_arcs:
        raise InputError("no sentence of the LM can be pronounced with this lexicon")
    labels = np.append(lexicon.labels, 0)
    g = Fst(g.offsets, g.arcs[_tree_order(g, labels, lexicon.starts)], g.final)
    arcs = np.zeros(g.num_arcs, ARC)
    targets, arcs["ilabel"] = _targets(g)
    arcs["cost"], arcs["dst"] = g.cost, g.src

    arc_bits, depth_bits = ((int(np.diff(ends).max()) - 1).bit_length() for ends in (g.offsets, lexicon.starts))
    speller_states = spelling.speller.num_states if spelling else 0
    if (bits := key_bits(g.num_states, arc_bits, depth_bits, len(targets), speller_states) + place_bits) > MAX_KEY_BITS:
        raise InputError(f"a search state would need {bits} bits, past the limit of {MAX_KEY_BITS}; prune the LM")
    parts = pack_graph(Fst(g.offsets, arcs, g.final), cost_bits)
    parts |= {
        "lexicon.labels": pack(labels),
        "targets.start": pack(lexicon.starts[targets["ilabel"]]),
        "targets.olabel": pack(np.append(lexicon.olabels, 0)[targets["ilabel"]]),
        "targets.next": pack(targets["dst"]),
        "silence": lexicon.silence,
        "silence_olabel": lexicon.silence_olabel,
        "arc_bits": arc_bits,
        "depth_bits": depth_bits,
    }
    if spelling:
        parts |= pack_graph(spelling.speller, cost_bits, "speller") | {"after_speller": int(number[spelling.after])}
    return parts
