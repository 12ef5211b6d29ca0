"""The shared cases about lexicons, symbol tables and ARPA files."""

from pathlib import Path

import pytest
from lm.lm_oracle import cheapest_cost

from asr_fst.fst.openfst import read_openfst
from asr_fst.fst.symbols import SymbolTable

PREPARE = ("prepare-lang", "--lexicon", "lexicon.txt", "--tokens", "tokens.txt", "--sil-prob", "0", "LANG")
CONVERT = ("arpa-to-fst", "LANG", "lm.arpa", "G.fst")
COMPILE = ("compile-hlg", "LANG", "lm.arpa", "GRAPH", "--topology", "ctc")


def costs(*sentences):
    words = SymbolTable.read("LANG/words.txt")
    found = [cheapest_cost(read_openfst("G.fst"), [words.ids[word] for word in s.split()]) for s in sentences]
    return pytest.approx(found, abs=1e-3)


def decoded(cli, graph="GRAPH"):
    cli("decode", graph, "emissions.npz", "OUT")
    return sorted(Path("OUT/text").read_text().splitlines())


def both_refuse(cli, *parts):
    for command in (CONVERT, COMPILE):
        message = cli(*command, fails=True)
        assert all(part in message for part in parts), message
    assert not Path("G.fst").exists() and not Path("GRAPH").exists()


def test_arpa_crlf(case, cli):
    case("arpa-crlf")
    cli(*PREPARE)
    assert "Warning" not in cli(*CONVERT) + cli(*COMPILE)
    cli("arpa-to-fst", "LANG", "lm_plain.arpa", "G_plain.fst")
    assert Path("G.fst").read_bytes() == Path("G_plain.fst").read_bytes()
    assert costs("WE GO UP", "NOW WE") == [1.7838, 6.5023]
    assert decoded(cli) == ["u1 WE GO UP"]


def test_arpa_missing_history(case, cli):
    case("arpa-missing-history")
    cli(*PREPARE)
    assert "WE GO SEE on line 19" in cli(*CONVERT)
    assert costs("WE GO SEE", "WE GO SEA") == [4.0864, 5.2658]
    cli(*COMPILE)
    assert decoded(cli) == ["u1 WE GO SEE", "u2 GO SEA"]


def test_arpa_no_eos(case, cli):
    case("arpa-no-eos")
    cli(*PREPARE)
    both_refuse(cli, "lm.arpa", "</s> is missing")


def test_arpa_truncated(case, cli):
    case("arpa-truncated")
    cli(*PREPARE)
    both_refuse(cli, "lm.arpa", "ends early", "3 of the 5 declared 2-grams")
    assert "lm_midline.arpa, line 17" in cli("arpa-to-fst", "LANG", "lm_midline.arpa", "G2.fst", fails=True)
    assert not Path("G2.fst").exists()


def test_lexicon_unknown_token(case, cli):
    case("lexicon-unknown-token")
    assert "lexicon.txt, line 3: ZONE uses the token Z" in cli(*PREPARE, fails=True)
    assert not Path("LANG").exists()


def test_lm_case_mismatch(case, cli):
    case("lm-case-mismatch")
    cli(*PREPARE)
    both_refuse(cli, "lm.arpa", "none of its 4 words is in the lexicon", "differ only in case (we, WE)")


def test_lm_unk_spelling(case, cli):
    case("lm-unk-spelling")
    cli(*PREPARE)
    for command in (CONVERT, COMPILE):
        assert "<unk> and the lexicon's <UNK> are treated as one word" in cli(*command)
    assert costs("WE <UNK> GO") == [3.6119]
    assert decoded(cli) == ["u1 WE <UNK> GO", "u2 WE GO"]


def test_word_added_after_disambig(case, cli):
    case("word-added-after-disambig")
    cli(*PREPARE)
    words = Path("LANG/words.txt").read_text()
    Path("LANG/words.txt").write_text(f"{words}NOW {len(words.splitlines())}\n")
    cli(*CONVERT)
    assert costs("WE GO NOW", "WE GO") == [3.6809, 3.5756]
    assert any("no pronunciation" in line and "NOW" in line for line in cli(*COMPILE).splitlines())
    cli("prepare-lang", "--lexicon", "lexicon_full.txt", "--tokens", "tokens.txt", "--sil-prob", "0", "LANG2")
    cli("compile-hlg", "LANG2", "lm.arpa", "GRAPH2", "--topology", "ctc")
    assert decoded(cli, "GRAPH2") == ["u1 WE GO NOW"]


def test_words_duplicate_id(case, cli):
    case("words-duplicate-id")
    cli(*PREPARE)
    shared = SymbolTable.read("LANG/words.txt").ids["GO"]
    with open("LANG/words.txt", "a") as file:
        file.write(f"DOWN {shared}\n")
    both_refuse(cli, "words.txt", f"GO and DOWN share id {shared}")
    message = cli("prepare-lang", "--lexicon", "lexicon.txt", "--tokens", "tokens_duplicate.txt", "LANG2", fails=True)
    assert "tokens_duplicate.txt" in message and "P and N share id 6" in message
