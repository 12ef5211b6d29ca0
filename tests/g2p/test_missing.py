"""Lang dirs and hotwords with words that the lexicon lacks."""

import itertools
from pathlib import Path

import numpy as np
import pytest

from asr_fst.lang.lang import Lang

SOUNDS = {"B": "b", "D": "d", "X": "k s", "A": "aa", "O": "ow"}


def line(word):
    return " ".join([word, *(SOUNDS[letter] for letter in word)]) + "\n"


@pytest.fixture(autouse=True)
def _lexicon(tmp_path, monkeypatch):
    """Twelve words, so an LM's text may add three."""
    monkeypatch.chdir(tmp_path)
    words = [*map("".join, itertools.product("BDX", "AO")), *map("".join, itertools.product("AO", "BDX"))]
    Path("lexicon").write_text("".join(map(line, words)))


def test_texts_are_cleaned_and_their_new_words_guessed(cli):
    Path("text").write_text("Ba, box! Zoo 42 [noise]\n")
    Path("transcripts").write_text("dab “Dodo” OX.\n")
    output = cli("prepare-lang", "lang", "--lexicon", "lexicon", "--text", "text", "--transcripts", "transcripts")
    assert Path("lang/guessed.txt").read_text() == line("BOX") + line("DODO")
    assert Path("lang/lexicon.txt").read_text() == Path("lexicon").read_text() + line("BOX") + line("DODO")
    assert all(part in output for part in ("2 word(s) that the lexicon lacks", "ZOO", "42", "[noise]"))
    cli("validate-lang", "lang")


def test_a_mended_guess_stays_mended(cli):
    Path("text").write_text("BOX\n")
    cli(*(command := ("prepare-lang", "lang", "--lexicon", "lexicon", "--text", "text")))
    (path := Path("lang/lexicon.txt")).write_text(path.read_text().replace(line("BOX"), "BOX b aa k s\n"))
    Path("text").write_text("BOX DAD\n")
    cli(*command)
    assert path.read_text().endswith("BOX b aa k s\n" + line("DAD"))


def test_an_lm_text_adds_only_its_commonest_words(cli):
    Path("text").write_text("BOB BOB DAD\nDAD BOX\nDODO\n" + "ODD\n" * 2)
    command = "prepare-lang", "lang", "--lexicon", "lexicon", "--lm-text", "text"
    assert "left out 2 new word(s) seen at most 1 time(s)" in cli(*command)
    assert Path("lang/guessed.txt").read_text() == "".join(map(line, ["BOB", "DAD", "ODD"]))
    Path("dev").write_text("u1 Odd.\nu2 Odd!\nu3 dodo\nu4 BOB\n")
    cli(*command, "--exclude", "dev")
    assert Path("lang/guessed.txt").read_text() == "".join(map(line, ["BOB", "BOX", "DAD"]))


def test_a_lexicon_of_letters_spells(cli):
    Path("lexicon").write_text("GO G O |\nWE W E |\n")
    Path("text").write_text("WOE ZOO\n")
    assert "ZOO" in cli("prepare-lang", "lang", "--lexicon", "lexicon", "--text", "text")
    assert Path("lang/guessed.txt").read_text() == "WOE W O E |\n"


def test_a_hotword_is_guessed_and_recognised(cli):
    cli("prepare-lang", "lang", "--lexicon", "lexicon")
    cli("compile-hlg", "lang", "graph")
    lang = Lang.load("lang")
    frames = [lang.tokens.ids[phone] for phone in ("d", "ow", "b", "aa", "k", "s", "d")]
    np.savez("emissions.npz", u=np.where(np.eye(lang.num_tokens)[frames], 0.0, -30.0))
    Path("hot").write_text("Baxd\n")
    assert "BAXD as b aa k s d" in cli("decode", "graph", "emissions.npz", "out", "--hotwords", "hot")
    assert Path("out/text").read_text() == "u DO BAXD\n"
