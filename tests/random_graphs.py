"""Seeded random graphs, and their paths by enumeration."""

import math

import numpy as np

from asr_fst.fst.core import Fst


def random_fst(seed, acceptor=False, cyclic=False, epsilons=True, states=6, arcs=12, labels=3):
    """States are in no order. A cyclic graph's costs are high enough for its sum over paths to be finite."""
    rng = np.random.default_rng(seed)
    src, dst = rng.integers(states, size=(2, arcs))
    if not cyclic:
        src, dst = np.minimum(src, dst)[src != dst], np.maximum(src, dst)[src != dst]
    names = np.append(0, 1 + rng.permutation(states - 1))
    ilabel, olabel = rng.integers(0 if epsilons else 1, labels + 1, size=(2, len(src)))
    cost = rng.uniform(1.8, 3.5, len(src)) if cyclic else rng.uniform(-1, 2, len(src))
    final = np.where(rng.random(states) < 0.4, rng.uniform(0, 2, states), np.inf)
    final[names[-1]] = rng.uniform()
    return Fst.from_arcs(names[src], names[dst], ilabel, ilabel if acceptor else olabel, cost, final)


def paths(fst, state=0):
    """(inputs, outputs, cost) of every path of a graph without cycles."""
    if not fst.num_states:
        return []
    found = [((), (), float(fst.final[state]))] if fst.final[state] < np.inf else []
    for ilabel, olabel, cost, dst in fst.arcs[fst.offsets[state] : fst.offsets[state + 1]].tolist():
        head = (ilabel,) * (ilabel > 0), (olabel,) * (olabel > 0)
        found += [(head[0] + ins, head[1] + outs, cost + rest) for ins, outs, rest in paths(fst, dst)]
    return found


def language(found, semiring="log"):
    """The cost of each (inputs, outputs), from a graph or a list of paths."""
    costs = {}
    for ins, outs, cost in paths(found) if isinstance(found, Fst) else found:
        old = costs.get((ins, outs), math.inf)
        costs[ins, outs] = -np.logaddexp(-old, -cost) if semiring == "log" else min(old, cost)
    return costs


def is_deterministic(fst):
    return len(set(zip(fst.src.tolist(), fst.ilabel.tolist(), strict=True))) == fst.num_arcs
