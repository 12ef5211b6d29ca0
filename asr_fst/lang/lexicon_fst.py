"""L, the transducer from tokens to words, for tools that compose it with G."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from asr_fst.fst.core import EPSILON, Fst
from asr_fst.lang.lang import Lang
from asr_fst.lang.reserved import BACKOFF


def disambiguation_numbers(prons: Sequence[tuple]) -> list[int]:
    """For each pronunciation, N of the `#N` that tells it from its homophones and from longer ones; 0 for none."""
    ordered = sorted(prons)
    ambiguous = {a for a, b in zip(ordered, ordered[1:], strict=False) if b[: len(a)] == a}
    used: Counter[tuple] = Counter()
    numbers = []
    for pron in prons:
        if pron in ambiguous:
            used[pron] += 1
        numbers.append(used[pron])
    return numbers


def lexicon_fst(lang: Lang, numbers: Sequence[int] | None = None) -> Fst:
    """L, with each word and its cost on the first arc of its pronunciation.

    With `numbers` it is L_disambig: they end the pronunciations, the next number follows optional silence,
    and `#0` passes through between words.
    """
    word, offsets, tokens, cost = lang.prons
    if numbers is not None:
        first, marks = lang.tokens.ids[BACKOFF], np.asarray(numbers)
        tokens = np.insert(tokens, offsets[1:][marks > 0], first + marks[marks > 0])
        offsets = offsets + np.append(0, np.cumsum(marks > 0))

    # States: the start; with silence, also between words, before silence and (for L_disambig) after it.
    loop, pause, after = (1, 2, 3) if lang.silence else (0, 0, 0)
    fixed = 1 + (pause if numbers is None else after)
    starts, ends = offsets[:-1], offsets[1:] - 1
    dst = fixed + np.arange(len(tokens)) - np.repeat(np.arange(len(word)), np.diff(offsets))
    src = dst - 1
    src[starts], dst[ends] = loop, loop
    olabel, weight = np.zeros(len(tokens), np.int32), np.zeros(len(tokens))
    olabel[starts], weight[starts] = word, cost
    parts: list[Sequence] = [(src, dst, tokens, olabel, weight)]

    if lang.silence:
        take, skip = -math.log(lang.sil_prob), -math.log1p(-lang.sil_prob)
        parts.append((src[ends], np.full(len(ends), pause), tokens[ends], olabel[ends], weight[ends] + take))
        weight[ends] += skip
        parts += [(0, loop, EPSILON, EPSILON, skip), (0, pause, EPSILON, EPSILON, take)]
        parts.append((pause, loop if numbers is None else after, lang.silence, EPSILON, 0))
        if numbers is not None:
            parts.append((after, loop, first + max(numbers) + 1, EPSILON, 0))
    if numbers is not None:
        parts.append((loop, loop, first, lang.words.ids[BACKOFF], 0))

    final = np.full(fixed + len(tokens) - len(word), np.inf)
    final[loop] = 0
    src, dst, tokens, olabel, weight = (np.hstack(column) for column in zip(*parts, strict=True))
    order = np.argsort(olabel, kind="stable")
    return Fst.from_arcs(src[order], dst[order], tokens[order], olabel[order], weight[order], final)
