"""Every command that is given a lang dir cleans text by its rules."""

import gzip
import json
import random
from pathlib import Path

import numpy as np
import pytest
from prose import PARTS, sentence

from asr_fst.lang.lang import Lang
from asr_fst.lang.normalize import read_references


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, *lines):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def same(*paths):
    return len({Path(path).read_bytes() for path in paths}) == 1


@pytest.mark.parametrize("language", PARTS)
def test_prose_gives_the_lexicon_and_lm_of_the_words_that_are_said(cli, language):
    rng = random.Random(1)
    pairs = [sentence(language, rng) for _ in range(80)]
    write("written", *(f"u{n} {text}" for n, (text, _) in enumerate(pairs)), "empty …")
    write("said", *(f"u{n} {' '.join(words)}" for n, (_, words) in enumerate(pairs)))
    for name, options in (("written", ["--language", language]), ("said", ["--clean-text", "false"])):
        write(f"{name}.dev", *Path(name).read_text(encoding="utf-8").splitlines()[:5])
        printed = cli("prepare-lang", "--transcripts", name, *options, f"{name}.lang")
        assert ("cleaning changed" in printed) == (name == "written") and "Warning" not in printed
        common = ["--utterance-ids", "--lang", f"{name}.lang"]
        assert "left out 5 of the 5" in cli("train-lm", name, f"{name}.arpa", *common, "--exclude", f"{name}.dev")
    assert same("written.lang/lexicon.txt", "said.lang/lexicon.txt") and same("written.arpa", "said.arpa")
    assert read_references("written", Path("written.lang")) == read_references("said") | {"empty": []}
    plain = cli("perplexity", "said.arpa", "said", "--utterance-ids")
    assert cli("perplexity", "said.arpa", "written", "--utterance-ids", "--lang", "written.lang").endswith(plain)


def test_case_text_two_unicode_forms(case, cli):
    case("text-two-unicode-forms")
    assert "Unicode forms in 2" in cli("prepare-lang", "--text", "text.txt", "lang")
    assert [word for word in Lang.load("lang").words if word.startswith("caf")] == ["café"]


def test_clean_text_false_takes_text_as_it_is_written(cli):
    write("text", "u1 Rose, rose.")
    cli("prepare-lang", "--transcripts", "text", "lang")
    cli("prepare-lang", "--transcripts", "text", "--clean-text", "false", "lang")
    assert "Rose," in Lang.load("lang").words and read_references("text", Path("lang")) == {"u1": ["Rose,", "rose."]}


@pytest.mark.parametrize(("options", "advice"), [([], "--language spells"), (["--language", "bn"], "language bn")])
def test_digits_do_not_become_units_silently(cli, options, advice):
    write("text", "Room 101, please.")
    printed = cli("prepare-lang", "--text", "text", *options, "lang")
    assert "Warning: 1 word(s) have digits" in printed and advice in printed


def test_text_takes_the_case_and_words_of_a_given_lm(cli):
    write("corpus", "THE U.S. X-RAY")
    write("text", "The x-ray, in the U.S.!")
    cli("train-lm", "corpus", "lm.arpa")
    Path("lm.gz").write_bytes(gzip.compress(b"\xef\xbb\xbf" + Path("lm.arpa").read_bytes().replace(b"\n", b"\r\n")))
    cli("prepare-lang", "--text", "text", "--lm", "lm.gz", "lang")
    assert {"THE", "U.S.", "X-RAY", "IN"} == {word for word in Lang.load("lang").words if word[0].isalpha()}


def test_phrases_and_hotwords_are_cleaned(cli):
    write("text", "Çağır iki ırmak, İzmir’de.")
    write("phrases", "Çağır: 2 Irmak!", "—", "“İzmir’de”")
    write("hotwords", "IRMAKRA! :9")
    cli("prepare-lang", "--text", "text", "--language", "tr", "lang")
    cli("compile-hlg", "lang", "phrases", "phrase-graph")
    cli("train-lm", "text", "lm.arpa", "--lang", "lang")
    cli("compile-hlg", "lang", "lm.arpa", "graph")
    tokens = Lang.load("lang").tokens
    for graph, said, options in (
        ("phrase-graph", "çağır iki ırmak", []),
        ("graph", "ırmakra", ["--hotwords", "hotwords"]),
    ):
        columns = [tokens.ids[letter] for letter in said.replace(" ", "|") + "|"]
        np.savez("emissions.npz", u=np.log(np.eye(Lang.load("lang").num_tokens, dtype=np.float32)[columns] + 1e-4))
        cli("decode", graph, "emissions.npz", "out", *options)
        assert Path("out/text").read_text(encoding="utf-8") == f"u {said}\n"


def test_a_recipes_references_are_scored_by_its_rules(cli):
    write("data/test/text", "u1 Two cups, Ann!")
    write("hyp", "u1 two cups anne")
    write("prose", "u1 2 cups; Ann.")
    assert "1 of the errors differ only in punctuation" in cli("score", "data/test", "hyp")
    cli("prepare-lang", "--transcripts", "data/test/text", "--language", "en", "data/lang")
    assert "[ 1 / 3," in cli("score", "data/test", "hyp") and "[ 1 / 3," in cli("score", "data/test/text", "hyp")
    assert "[ 0 / 3," in cli("score", "data/test", "prose")
    assert "[ 1 / 3," in cli("score", "prose", "hyp", "--lang", "data/lang")


def test_a_pretrained_models_lang_dir_without_rules_still_has_its_alphabet():
    write("lang/model_tokens.txt", *(f"{token} {n}" for n, token in enumerate(["<blk>", "|", *"ACEFS'"])))
    write("text", "u1 Café’s [noise] 12")
    assert read_references("text", Path("lang")) == {"u1": ["CAFE'S", "12"]}


@pytest.mark.parametrize(("edit", "message"), [({"version": 2}, "needs a newer"), ({"marks": 1}, "damaged")])
def test_rules_of_a_later_format_or_damaged(cli, edit, message):
    write("text", "a b")
    cli("prepare-lang", "--text", "text", "lang")
    write("lang/cleaning.json", json.dumps(json.loads(Path("lang/cleaning.json").read_text()) | edit))
    assert message in cli("validate-lang", "lang", fails=True)
