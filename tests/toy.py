"""Tiny random lexicons and LMs, and what they mean, worked out by brute force."""

import functools
import itertools
import math

import numpy as np

from asr_fst.hmm.topology import OUTSIDE

LN10 = math.log(10)


class ToyLm:
    """An ARPA model with random, unnormalised weights, so that backing off is often cheaper than an n-gram."""

    def __init__(self, rng, words, order):
        self.order, self.grams = order, {(w,): -rng.uniform(0.2, 1.5) for w in (*words, "</s>")} | {("<s>",): -99.0}
        for n in range(2, order + 1):
            for history in [gram for gram in self.grams if len(gram) == n - 1 and gram[-1] != "</s>"]:
                for word in (*words, "</s>"):
                    if rng.random() < 0.45 and (*history[1:], word) in self.grams:
                        self.grams[(*history, word)] = -rng.uniform(0.1, 2)
        self.backoffs = {g: -rng.uniform(0, 0.8) for g in self.grams if len(g) < order and g[-1] != "</s>"}

    def write(self, path):
        levels = [[gram for gram in self.grams if len(gram) == n] for n in range(1, self.order + 1)]
        lines = ["\\data\\", *(f"ngram {n}={len(level)}" for n, level in enumerate(levels, 1))]
        for n, level in enumerate(levels, 1):
            lines += ["", f"\\{n}-grams:"]
            lines += [f"{self.grams[g]}\t{' '.join(g)}\t{self.backoffs.get(g, '')}".strip() for g in level]
        path.write_text("\n".join([*lines, "", "\\end\\", ""]))
        return path

    def cost(self, words, free_backoff=False):
        """-ln P of a sentence; with `free_backoff`, of its cheapest path through G."""

        @functools.cache
        def rest(history, at):
            while history and history not in self.backoffs:
                history = history[1:]
            if at > len(words):
                return 0.0
            gram, options = (*history, (*words, "</s>")[at]), []
            if gram in self.grams:
                options.append(-LN10 * self.grams[gram] + rest(gram, at + 1))
            if history and (free_backoff or not options):
                options.append(-LN10 * self.backoffs[history] + rest(history[1:], at))
            return min(options, default=math.inf)

        return rest(("<s>",), 0)


class Toy:
    """A lang dir with homophones, prefixes, weighted variants and perhaps optional silence, and a 3-gram."""

    def __init__(self, seed, folder, cli, sil_prob=None):
        self.rng = rng = np.random.default_rng(seed)
        self.sil_prob = [0, 0.3][seed % 2] if sil_prob is None else sil_prob
        self.tokens = ["<blk>", "a", "b", "c", "SIL"]
        self.prons = {f"W{i}": {self._pron(): 1.0} for i in range(4)}
        self.prons["W1"].setdefault(next(iter(self.prons["W0"])), 0.6)
        self.prons["W2"].setdefault((*next(iter(self.prons["W0"])), 2), 0.25)
        lines = [
            f"{word} {p} {' '.join(self.tokens[t] for t in pron)}\n"
            for word, prons in self.prons.items()
            for pron, p in prons.items()
        ]
        (folder / "lexicon.txt").write_text("".join(lines))
        (folder / "tokens.txt").write_text("".join(f"{token} {i}\n" for i, token in enumerate(self.tokens)))
        self.lang, self.lm = folder / "lang", ToyLm(rng, list(self.prons), 3)
        files = "--lexicon", folder / "lexicon.txt", "--tokens", folder / "tokens.txt"
        cli("prepare-lang", *files, "--sil-prob", self.sil_prob, self.lang)
        self.arpa = self.lm.write(folder / "lm.arpa")

    def _pron(self):
        return tuple(self.rng.integers(1, 4, self.rng.integers(1, 4)).tolist())

    def emissions(self, frames, columns, sharpness=2.0):
        logits = sharpness * self.rng.standard_normal((frames, columns))
        return (logits - np.log(np.exp(logits).sum(1, keepdims=True))).astype(np.float32)

    def sayings(self, longest):
        """Every (words, units, cost of pronunciations and silences) with at most this many units."""
        pauses = [((), -math.log1p(-self.sil_prob))] + ([((4,), -math.log(self.sil_prob))] if self.sil_prob else [])
        stack = [((), units, cost) for units, cost in pauses]
        while stack:
            words, units, cost = stack.pop()
            if len(units) <= longest:
                yield words, units, cost
                for word, prons in self.prons.items():
                    for (pron, p), (pause, extra) in itertools.product(prons.items(), pauses):
                        stack.append(((*words, word), units + pron + pause, cost - math.log(p) + extra))

    def acoustic_costs(self, hmms, log_probs, transition_weight=1.0):
        """For each word sequence, the cost of its best alignment, all but the LM's."""
        align, best = functools.cache(lambda units: alignment_cost(units, hmms, log_probs, transition_weight)), {}
        for words, units, cost in self.sayings(len(log_probs) // hmms.topology.min_frames):
            if (total := cost + align(units)) < best.get(words, math.inf):
                best[words] = total
        return best


def alignment_cost(units, hmms, log_probs, transition_weight):
    """Viterbi over the topology's own arcs, with no graph."""
    topology = hmms.topology

    @functools.cache
    def rest(frame, index, state, after_blank):
        """In `state` of unit `index`; or, if that is OUTSIDE, before that unit."""
        options = [0.0] if (frame, index, state) == (len(log_probs), len(units), OUTSIDE) else []
        if state == OUTSIDE and topology.blank and frame < len(log_probs):
            options.append(rest(frame + 1, index, OUTSIDE, True) - log_probs[frame, 0])
        repeated = state == OUTSIDE and 0 < index < len(units) and units[index] == units[index - 1]
        if index < len(units) and not (repeated and topology.repeat_needs_blank and not after_blank):
            for arc, (src, dst, _) in enumerate(topology.arcs):
                cost = transition_weight * float(hmms.costs[units[index], arc])
                if src == state and dst == OUTSIDE:
                    options.append(cost + rest(frame, index + 1, OUTSIDE, False))
                elif src == state and frame < len(log_probs):
                    heard = log_probs[frame, hmms.columns[units[index], dst]]
                    options.append(cost - heard + rest(frame + 1, index, dst, False))
        return min(options, default=math.inf)

    return float(rest(0, 0, OUTSIDE, True))
