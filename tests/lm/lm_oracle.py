"""Slow and plain answers about n-gram models, for the tests to compare with."""

import gzip
import math
from collections import Counter, defaultdict


def parse_arpa(path):
    """{ngram: (log10 probability, log10 backoff)} and the order, of a well-formed file."""
    data = path.read_bytes()
    text = (gzip.decompress(data) if path.suffix == ".gz" else data).decode()
    ngrams, order = {}, 0
    for line in text.rpartition("\\data\\")[2].split("\n"):
        fields = line.split()
        if fields and fields[0].endswith("-grams:"):
            order += 1
        elif order and len(fields) > order:
            ngrams[tuple(fields[1 : order + 1])] = float(fields[0]), float((*fields, 0)[order + 1])
    return ngrams, order


def log10_word(ngrams, history, word):
    if (*history, word) in ngrams:
        return ngrams[(*history, word)][0]
    return ngrams.get(history, (0, 0))[1] + log10_word(ngrams, history[1:], word) if history else -99


def sentence_cost(ngrams, order, sentence):
    words = ("<s>", *sentence, "</s>")
    steps = (log10_word(ngrams, words[max(0, at - order + 1) : at], words[at]) for at in range(1, len(words)))
    return -math.log(10) * sum(steps)


def exact_cost(model, sentence):
    """Walks a `LanguageModel`, backing off only where a word is absent."""
    fst, state, total = model.fst, 0, 0.0
    for label in [*(model.words.ids[word] for word in sentence), None]:
        while label or fst.final[state] == math.inf:
            arcs = fst.arcs[fst.offsets[state] : fst.offsets[state + 1]]
            found = arcs[arcs["ilabel"] == (label or -1)]
            if not len(taken := found if len(found) else arcs[arcs["ilabel"] == 0]):
                return math.inf
            state, total = taken["dst"][0], total + float(taken["cost"][0])
            if len(found):
                break
    return total + float(fst.final[state])


def cheapest_cost(fst, labels):
    """The cheapest path with these output labels, taking output epsilons freely."""
    arcs = list(zip(fst.src.tolist(), fst.olabel.tolist(), fst.cost.tolist(), fst.dst.tolist(), strict=True))

    def step(costs, label, reached):
        for src, own, cost, dst in arcs:
            if own == label and src in costs:
                reached[dst] = min(reached.get(dst, math.inf), costs[src] + cost)
        return reached

    def closed(costs):
        for _ in range(6):
            costs = step(costs, 0, dict(costs))
        return costs

    costs = closed({0: 0.0})
    for label in labels:
        costs = closed(step(costs, label, {}))
    return min((cost + fst.final[state] for state, cost in costs.items()), default=math.inf)


def kneser_ney(sentences, order, prune, discounts):
    """probability(history, word) by the textbook's recursion; `discounts(counts)` gives D1, D2 and D3+."""
    padded = [("<s>", *sentence, "</s>") for sentence in sentences]
    seen = Counter(s[i : i + n] for s in padded for n in range(1, order + 1) for i in range(len(s) - n + 1))
    del seen[("<s>",)]
    before = Counter(ngram[1:] for ngram in seen)
    adjusted = {g: seen[g] if len(g) == order or g[0] == "<s>" else before[g] for g in seen}
    taken = {n: discounts([c for g, c in adjusted.items() if len(g) == n]) for n in range(1, order + 1)}
    mass, totals = defaultdict(dict), Counter()
    for ngram, count in adjusted.items():
        totals[ngram[:-1]] += count
        if seen[ngram] > prune[len(ngram) - 1] or ngram == ("</s>",):
            mass[ngram[:-1]][ngram[-1]] = count - taken[len(ngram)][min(count, 3) - 1]

    def probability(history, word):
        lower = probability(history[1:], word) if history else 1 / (len(mass[()]) + 1)
        total = totals[history] or 1
        return mass[history].get(word, 0) / total + (1 - sum(mass[history].values()) / total) * lower

    return probability
