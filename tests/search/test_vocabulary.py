"""Open vocabulary and hotwords."""

import math
import string

import numpy as np
import pytest

from asr_fst.errors import InputError
from asr_fst.fst.distance import total_score
from asr_fst.graph.compile import compile_graph
from asr_fst.graph.hotwords import read_hotwords, with_hotwords
from asr_fst.graph.lg import sort_lexicon
from asr_fst.graph.speller import build_speller, estimate_unknown_cost
from asr_fst.lang.lang import Lang
from asr_fst.lattice.rescore import Rescorer
from asr_fst.lm.model import load_lm, map_ngrams
from asr_fst.lm.scorer import unigram_state
from asr_fst.search.search import Search
from asr_fst.search.settings import SearchSettings

TEXT = "WE GO UP\nWE SEE THE CAT\nTHE CAT SAT\nWE SEE THE CAT\nGO SEE THE BAT\nTHE QUICK FOX RAN MILD ZANY JIVES\n"


@pytest.fixture(params=["letters", "bpe"])
def lang(request, tmp_path, cli):
    (tmp_path / "text").write_text(TEXT)
    tokens = tmp_path / "tokens.txt"
    tokens.write_text("".join(f"{t} {i}\n" for i, t in enumerate(["<blk>", "|", *string.ascii_uppercase])))
    units = ("--tokens", tokens) if request.param == "letters" else ("--unit", "bpe", "--vocab-size", 36)
    cli("prepare-lang", "--text", tmp_path / "text", *units, tmp_path / "lang")
    cli("train-lm", tmp_path / "text", tmp_path / "lm.arpa", "--order", 2)
    return Lang.load(tmp_path / "lang")


def say(lang, *readings):
    """Emissions with a frame for each token and a blank after it; equally good for readings of one length."""
    rows = [[c for word in words.split() for token in lang.spell(word) for c in (token, 0)] for words in readings]
    log_probs = np.full((len(rows[0]), lang.num_tokens), -40.0)
    for row in rows:
        log_probs[np.arange(len(row)), row] = 0
    return log_probs


def test_an_unknown_word_is_spelled_and_rescored(lang, tmp_path, cli):
    log_probs, settings = say(lang, "WE SEE CATS GO"), SearchSettings(beam=60, lattices=True)
    assert (
        Search(compile_graph(tmp_path / "lang", tmp_path / "lm.arpa"), settings).decode(log_probs).text
        != "WE SEE CATS GO"
    )
    graph = compile_graph(tmp_path / "lang", tmp_path / "lm.arpa", open_vocabulary=True)
    search = Search(graph, settings)
    best = search.decode(log_probs)
    start = 2 * sum(len(lang.spell(word)) for word in ("WE", "SEE"))
    assert (best.text, best.starts[2], best.ends[2]) == (
        "WE SEE CATS GO",
        start,
        start + 2 * len(lang.spell("CATS")) - 1,
    )

    # Under the same LM the spelling's cost survives; under one that knows the word, only that LM counts.
    same = Rescorer(map_ngrams(tmp_path / "lm.arpa"), graph.unknown_cost)(search.lattice()).best()
    assert (same.text, same.cost) == (best.text, pytest.approx(best.cost, abs=1e-3))
    unigrams = "".join(f"-1 {word}\n" for word in ("<s>", "</s>", "WE", "SEE", "CATS", "GO"))
    (tmp_path / "big.arpa").write_text(f"\\data\\\nngram 1=6\n\\1-grams:\n{unigrams}\\end\\\n")
    knowing = Rescorer(map_ngrams(tmp_path / "big.arpa"), graph.unknown_cost)(search.lattice()).best()
    assert (knowing.text, knowing.cost) == (best.text, pytest.approx(5 * math.log(10), abs=1e-3))

    dearer = compile_graph(
        tmp_path / "lang", tmp_path / "lm.arpa", open_vocabulary=True, unknown_cost=graph.unknown_cost + 2
    )
    assert Search(dearer, settings).decode(log_probs).cost == pytest.approx(best.cost + 2, abs=1e-3)


def test_the_speller_is_a_distribution_over_words(lang):
    assert total_score(build_speller(lang, sort_lexicon(lang)[0], 1)) == pytest.approx(0, abs=1e-3)


def test_phones_cannot_spell(tmp_path, cli):
    (tmp_path / "lexicon.txt").write_text("WE W IY\nGO G OW\n")
    cli("prepare-lang", "--lexicon", tmp_path / "lexicon.txt", tmp_path / "lang")
    assert "letter or BPE" in cli("compile-hlg", tmp_path / "lang", tmp_path / "graph", "--open-vocabulary", fails=True)


@pytest.mark.parametrize("lang", ["letters"], indirect=True)
@pytest.mark.parametrize(
    ("phrase", "rival"),
    [("BAT", "WE SEE THE BAT"), ("the bat", "WE SEE THE BAT"), ("RAT", "WE SEE THE RAT"), ("ME SEA", "ME SEA THE CAT")],
)
def test_a_hotword_wins_a_tie_and_keeps_its_boost(phrase, rival, lang, tmp_path):
    graph, settings = compile_graph(tmp_path / "lang", tmp_path / "lm.arpa"), SearchSettings(beam=60, lattices=True)
    log_probs = say(lang, "WE SEE THE CAT", rival)
    assert Search(graph, settings).decode(log_probs).text == "WE SEE THE CAT"
    hot = Search(with_hotwords(graph, {phrase: 18}), settings)
    assert hot.decode(log_probs).text == rival
    assert Rescorer(map_ngrams(tmp_path / "lm.arpa"))(hot.lattice()).best().text == rival
    assert hot.decode(say(lang, "WE GO UP")) == Search(graph, settings).decode(say(lang, "WE GO UP"))
    costs = [Search(with_hotwords(graph, {phrase: boost}), settings).decode(log_probs).cost for boost in (18, 19)]
    assert costs[0] - costs[1] == pytest.approx(len(phrase.split()), abs=1e-3)


def test_a_new_hotword_in_phones_that_cannot_be_guessed_needs_its_pronunciation(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lexicon.txt").write_text("WE W IY\nGO G OW\n!SIL SIL\n")
    (tmp_path / "new.txt").write_text("WOH W OW\n")
    (tmp_path / "hot.txt").write_text("GO\nWE WOH :9\n")
    cli("prepare-lang", "--lexicon", "lexicon.txt", "lang")
    cli("compile-hlg", "lang", "graph")
    tokens = Lang.load("lang")
    frames = [tokens.tokens.ids[token] for token in ("W", "IY", "SIL", "W", "OW", "SIL", "G", "OW")]
    np.savez("emissions.npz", u=np.where(np.eye(tokens.num_tokens)[frames], 0.0, -30.0))
    command = "decode", "graph", "emissions.npz", "out", "--hotwords", "hot.txt"
    assert "hot.txt, line 2: WOH is not in the lexicon" in cli(*command, fails=True)
    cli(*command, "--hotword-lexicon", "new.txt")
    assert [word for word in (tmp_path / "out/text").read_text().split() if word != "!SIL"] == ["u", "WE", "WOH", "GO"]


def test_the_hotword_file(tmp_path):
    path = tmp_path / "hot.txt"
    path.write_bytes("\ufeffNEW  YORK\t:2.5\r\n\r\nZINC : 3\r\nA:B\r\nLEAD:1.5\r\n".encode())
    expected = [(["NEW", "YORK"], 2.5), (["ZINC"], 3), (["A:B"], 7), (["LEAD"], 1.5)]
    assert [hotword[:2] for hotword in read_hotwords(path, 7)] == expected
    path.write_text("ZINC :high\n")
    with pytest.raises(InputError, match="line 1"):
        read_hotwords(path, 7)


@pytest.mark.parametrize("words", [500, 5000, 50_000])
def test_the_cost_of_an_unknown_word_is_estimated_from_the_lm(words, tmp_path, cli):
    said = [f"w{rank}" for rank in np.random.default_rng(0).zipf(1.3, words + 5000)]
    (tmp_path / "text").write_text("".join(" ".join(said[at : at + 10]) + "\n" for at in range(0, words, 10)))
    cli("train-lm", tmp_path / "text", tmp_path / "lm.arpa")
    g, known = load_lm(tmp_path / "lm.arpa").fst, set(said[:words])
    true = -np.log(np.mean([word not in known for word in said[words:]]))
    assert estimate_unknown_cost(g, unigram_state(g)) == pytest.approx(true, abs=0.7)
