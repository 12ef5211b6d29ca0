"""The aligner on made-up emissions, for any topology, learned transitions and context trees."""

from dataclasses import replace

import numpy as np
import pytest

from asr_fst.align.aligner import NO_TEXT, Aligner
from asr_fst.align.words import word_spans
from asr_fst.hmm.context_tree import ContextTree
from asr_fst.hmm.hmms import Hmms
from asr_fst.hmm.labels import token_labels
from asr_fst.hmm.topology import TOPOLOGIES

TOKENS, SILENCE = 20, 1


def ways(tokens):
    return [(token_labels(np.array(tokens), np.array([0, len(tokens)])).tolist(), 0.0)]


@pytest.mark.parametrize("context", [False, True])
@pytest.mark.parametrize("name", ["ctc", "hmm2", "lr2", "lr3-sil"])
def test_words_are_found_where_they_were_put(name, context):
    rng = np.random.default_rng(0)
    tree = None
    if context:  # Each token but silence has a second unit, before an odd token.
        _, middle, right = np.indices((TOKENS,) * 3)
        tree = ContextTree((middle + (TOKENS - 2) * (right % 2) * (middle > SILENCE)).astype(np.int32))
    hmms = Hmms.for_tokens(TOPOLOGIES[name], tree.num_units if tree else TOKENS)
    hmms = replace(hmms, costs=rng.uniform(0, 1.5, hmms.costs.shape).astype(np.float32))
    words = [rng.choice(np.arange(2, TOKENS), 4, replace=False).tolist() for _ in range(420)]
    tokens = [0, *(token for word in words[:400] for token in (*word, SILENCE)), 0]
    units = [tree.units[t] if tree else t[1] for t in zip(tokens, tokens[1:], tokens[2:], strict=False)]
    columns = hmms.columns[units].ravel().repeat(1 if name == "hmm2" else 3)
    log_probs = np.where(np.eye(hmms.num_columns, dtype=bool)[columns], 0, -9).astype(np.float32)
    aligner, length = Aligner(hmms, tree, 0.02, SILENCE, 0.5), len(columns) // 400

    found = aligner.follow(list(map(ways, words[:400])), log_probs)
    first, _, scores = word_spans(found, 400)
    assert found["start"][first].tolist() == list(range(0, len(columns), length)) and scores.min() > 0.5

    text = words[:100] + words[130:300] + words[400:] + words[300:400]
    found = aligner.align(list(map(ways, text)), log_probs)
    first, last, _ = word_spans(found, len(text))
    assert np.flatnonzero(first == last).tolist() == list(range(270, 290))
    assert (found["start"][first[first < last]] / length).tolist() == [*range(100), *range(130, 400)]
    filled = found[found["word"] == NO_TEXT]
    assert (filled["start"][0] / length, filled["end"][-1] / length) == pytest.approx((100, 130), abs=0.3)
