import math
import subprocess
from pathlib import Path

import numpy as np
import pytest
from lm.lm_oracle import exact_cost, parse_arpa, sentence_cost

from asr_fst.errors import InputError
from asr_fst.fst.openfst import read_openfst, write_openfst
from asr_fst.fst.symbols import SymbolTable
from asr_fst.lang.lang import Lang
from asr_fst.lm.model import load_lm

WORDS = SymbolTable(["<eps>", "CALL", "HOME", "MUM", "NOW", "#0", "<s>", "</s>"])


@pytest.fixture
def trained(cli, tmp_path, monkeypatch):
    """A lang dir that lacks the word F of a 4-gram model; and some sentences."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(1)
    Path("text").write_text("".join(" ".join(rng.choice(list("ABCDEF"), 5)) + "\n" for _ in range(150)))
    Path("lexicon").write_text("".join(f"{word} {word.lower()}\n" for word in "ABCDE"))
    cli("prepare-lang", "--lexicon", "lexicon", "lang")
    cli("train-lm", "text", "lm.arpa", "--order", 4, "--prune", "0,0,1,1")
    return Lang.load("lang").words, [list(rng.choice(list("ABCDE"), size % 8)) for size in range(30)]


@pytest.mark.parametrize("order", [1, 2, 3, 9])
def test_max_order(cli, trained, order):
    words, sentences = trained
    assert "left out 1 of its 6 words" in cli("arpa-to-fst", "lang", "lm.arpa", "G.fst", "--max-order", order)
    model, ngrams = load_lm("G.fst", words), parse_arpa(Path("lm.arpa"))[0]
    for sentence in sentences:
        assert exact_cost(model, sentence) == pytest.approx(sentence_cost(ngrams, min(order, 4), sentence), abs=1e-3)


def test_arpa_binary_and_text_give_one_model(cli, trained):
    words, _ = trained
    cli("arpa-to-fst", "lang", "lm.arpa", "G.fst")
    write_openfst(read_openfst("G.fst"), "G.txt", "text")
    first, *others = (load_lm(name, words) for name in ("lm.arpa", "G.fst", "G.txt"))
    assert first.unknown == words.ids["<unk>"]
    assert (np.diff(first.fst.src.astype(np.int64) << 32 | first.fst.ilabel) > 0).all()
    for other in others:
        assert np.array_equal(first.fst.arcs, other.fst.arcs) and np.array_equal(first.fst.final, other.fst.final)


def test_the_cache_goes_by_content_and_repeats_its_notes(trained, monkeypatch, caplog):
    words, _ = trained
    first = load_lm("lm.arpa", words)
    Path("lm.arpa").rename("moved.arpa")
    monkeypatch.delattr(subprocess, "Popen")
    caplog.clear()
    assert np.array_equal(load_lm("moved.arpa", words).fst.arcs, first.fst.arcs)
    assert "moved.arpa: left out 1" in caplog.text
    monkeypatch.undo()


def test_a_g_for_other_words_is_refused(cli, trained):
    words, _ = trained
    cli("arpa-to-fst", "lang", "lm.arpa", "G.fst")
    assert load_lm("G.fst", SymbolTable([*words, "ADDED"])).fst.num_arcs
    with pytest.raises(InputError, match="another words.txt"):
        load_lm("G.fst", SymbolTable(["<eps>", "0", *words.symbols[1:]]))
    Path("G.fst.json").unlink()
    with pytest.raises(InputError, match="another lang dir"):
        load_lm("G.fst", SymbolTable(words.symbols[:3]))


def test_a_g_with_its_own_table_is_relabelled(cli, trained):
    words, sentences = trained
    cli("arpa-to-fst", "lang", "lm.arpa", "G.fst")
    write_openfst(read_openfst("G.fst", words, words), "named.fst", keep_symbols=True)
    plain, named = load_lm("G.fst", words), load_lm("named.fst", SymbolTable(["<eps>", *"EDCBA"]))
    assert [exact_cost(named, s) for s in sentences] == [exact_cost(plain, s) for s in sentences]


@pytest.mark.parametrize(
    ("text", "costs"),
    [
        (
            "CALL HOME\r\ncall mum now\n\nCALL HOME\nCALL\n",
            dict.fromkeys(["CALL HOME", "CALL MUM NOW", "CALL"], math.log(3)),
        ),
        ("0 1 CALL\n1 2 HOME 0.5\n1 2 MUM 1.5\n2 0.25\n", {"CALL HOME": 0.75, "CALL MUM": 1.75}),
        ("0 1 1 1\n1 2 2 2 0.5\n2\n", {"CALL HOME": 0.5}),
        ("5 1 CALL CALL 2\n5 2 CALL CALL 1\n1 3 HOME HOME\n2 3 MUM MUM\n3\n", {"CALL HOME": 2, "CALL MUM": 1}),
        ("0 1 CALL\n0 2 <eps> 1\n2 3 CALL\n3 4 HOME\n1 4 MUM\n4\n", {"CALL HOME": 1, "CALL MUM": 0}),
        ("0 1 <s>\n1 2 CALL\n2 3 </s> 0.5\n3\n", {"CALL": 0.5}),
    ],
)
def test_phrases_and_grammars(tmp_path, text, costs):
    (tmp_path / "lm").write_text(text)
    model = load_lm(tmp_path / "lm", WORDS)
    assert model.unknown == 0
    for sentence in ("", "CALL", "HOME", "CALL HOME", "CALL MUM", "CALL MUM NOW", "CALL HOME CALL HOME"):
        assert exact_cost(model, sentence.split()) == pytest.approx(costs.get(sentence, math.inf), abs=1e-3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("CALL HOME\nCALL DAD\n", "line 2: DAD is not in the lexicon"),
        ("0 1 CALL\n1 2 DAD\n2\n", "line 2: 'DAD' is not in the symbol table"),
        ("0 1 CALL\n1 2 HOME\n", "accepts no sentence"),
        ("0 1 CALL\n2\n", "accepts no sentence"),
        ("", "empty"),
        ("mmap lm http://kheafield.com/code format version 5\n\0", "binary KenLM"),
    ],
)
def test_refusals(tmp_path, text, message):
    (tmp_path / "lm").write_text(text)
    with pytest.raises(InputError, match=message):
        load_lm(tmp_path / "lm", WORDS)


def test_any_grammar_is_refused_or_has_the_promised_form(tmp_path):
    rng, outcomes = np.random.default_rng(0), set()
    labels = ["CALL", "HOME", "<eps>", "#0", "<s>", "</s>"]
    for _ in range(150):
        arcs = [f"{src} {rng.integers(src, 4)} {rng.choice(labels)}\n" for src in sorted([0, *rng.integers(0, 3, 4)])]
        (tmp_path / "lm").write_text("".join(arcs) + "3\n")
        try:
            fst = load_lm(tmp_path / "lm", WORDS).fst.validated(None, WORDS.ids["#0"], WORDS.ids["#0"])
        except InputError:
            outcomes.add("refused")
            continue
        outcomes.add("read")
        assert (np.diff(fst.src.astype(np.int64) << 32 | fst.ilabel) > 0).all()
    assert outcomes == {"read", "refused"}


def test_an_accent_matches_however_it_is_stored(tmp_path):
    (tmp_path / "lm.arpa").write_text(
        "\\data\\\nngram 1=2\n\\1-grams:\n-1 </s>\n-2 CAFE\u0301\n\\end\\\n", encoding="utf-8"
    )
    model = load_lm(tmp_path / "lm.arpa", SymbolTable(["<eps>", "CAF\u00c9"]))
    assert exact_cost(model, ["CAF\u00c9"]) == pytest.approx(3 * math.log(10))


def test_a_g_that_kaldi_made(shared_data):
    folder = shared_data("formats") / "fst" / "kaldi_yesno"
    model = load_lm(folder / "G.fst", SymbolTable.read(folder / "words.txt"))
    assert exact_cost(model, ["YES", "NO"]) == pytest.approx(3 * math.log(10), abs=1e-3)
