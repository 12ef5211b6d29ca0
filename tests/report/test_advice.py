"""Each fault, as the figures show it, leads to its own step."""

from dataclasses import replace

import pytest

from asr_fst.lattice.tuning import choose, grid_edges
from asr_fst.report.advice import next_steps
from asr_fst.report.causes import Causes, Missing, Perplexities, Search, Training
from asr_fst.train.fit_dir import TOO_SHORT

MISSING = Missing([], 0, 0, 0, spelled=True, open_vocabulary=False)
SEARCH = Search(0.2, 100, 100, 0, beam=20, max_active=10_000)
TRAINING = Training(2.5, 200, 0.1, 0, {}, checked=500, utterances=500, epochs=30)
GOOD = Causes(3, 4, False, 0.3, 700, {}, MISSING, Perplexities(5, 7), SEARCH, [], TRAINING)
POOR = replace(GOOD, rate=60, first_pass_rate=62, training=replace(TRAINING, rate=58))


def lacking(*words, **more):
    return replace(POOR, missing=replace(MISSING, words=list(words), share=30, lost=30, **more))


@pytest.mark.parametrize(
    ("causes", "setting"),
    [
        (replace(POOR, training=TRAINING), "more speech"),
        (replace(POOR, training=replace(POOR.training, misfit=25, epochs=20)), "--epochs 80"),
        (replace(POOR, training=replace(TRAINING, misfit=15)), "more speech"),  # as after MMI
        (replace(POOR, training=replace(TRAINING, misfit=15), hours=0.02), "--epochs 120"),
        (replace(POOR, training=None), "--stage 6"),
        (replace(POOR, training=None, pretrained=True, search=replace(SEARCH, rate=50)), "--pretrained NAME"),
        (replace(POOR, perplexity=Perplexities(300, 7)), '--lm-text ""'),
        (replace(POOR, perplexity=Perplexities(300, 300)), "more text"),
        (lacking("rose"), "--open-vocabulary"),
        (lacking("rose", spelled=False), "--lexicon"),
        (lacking("rose", only_lm_lacks=1), "The given LM lacks"),
        (lacking("12", "1984"), "--language"),
        (lacking("rose,", "Cake?"), "--clean-text true"),
        (replace(POOR, search=replace(SEARCH, rate=58, beam=4)), "--beam 20"),
        (replace(POOR, search=replace(SEARCH, rate=58, unfinished=30)), "--beam 30"),
        (replace(POOR, search=replace(SEARCH, rate=58, max_active=20)), "--max-active 10000"),
        (replace(GOOD, edges=[{"name": "lm_weight", "value": 3, "gain": 2, "next": [3, 4]}]), "--lm-weights=3,4"),
        (replace(GOOD, training=replace(TRAINING, suspects=90)), "exp/fit/suspects.txt"),
        (replace(GOOD, training=replace(TRAINING, left_out={TOO_SHORT: 90})), "--subsampling"),
        (replace(GOOD, skipped={"no such file": 300}), "data/skipped.txt"),
        (replace(POOR, hours=0.02), "1.2 minutes now"),
        (POOR, "No figure stands out"),
    ],
)
def test_the_first_step_names_the_mend(causes, setting):
    steps = next_steps(causes)
    assert setting in steps[0].text and len(steps) <= 2


def test_trifles_raise_no_alarm():
    trifles = {
        "missing": replace(MISSING, words=["rose"], share=0.3, lost=0.3),
        "edges": [{"name": "word_penalty", "value": 1, "gain": 0.1, "next": [1, 2]}],
        "training": replace(TRAINING, rate=0, suspects=4, left_out={TOO_SHORT: 1}),
        "skipped": {"no such file": 2},
        "perplexity": Perplexities(100, 100),
    }
    assert next_steps(replace(GOOD, **trifles)) == []


@pytest.mark.parametrize(
    ("weights", "errors", "following"),
    [
        ([1, 2, 3], [9, 7, 4], [2, 3, 4, 5, 7]),
        ([3, 1, 2], [9, 4, 7], [0.2, 0.4, 0.7, 1, 2]),
        ([1, 2, 3], [9, 4, 7], None),
        ([1, 2, 3], [9, 4, 4], None),
        ([0, 1], [4, 7], None),
        ([1], [4], None),
    ],
)
def test_edges_of_a_grid(weights, errors, following):
    edges = grid_edges(choose([(weight, 0) for weight in weights], [(count, 100) for count in errors]))
    assert [(edge["name"], edge["gain"], edge["next"]) for edge in edges] == [("lm_weight", 3, following)] * bool(
        following
    )
