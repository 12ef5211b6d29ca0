import json
import math
from pathlib import Path

import kaldifst
import numpy as np
import pytest
import sentencepiece

from asr_fst.fst.k2_files import read_k2
from asr_fst.fst.openfst import write_openfst
from asr_fst.fst.symbols import SymbolTable
from asr_fst.lang.lang import Lang
from asr_fst.lang.normalize import normalize_texts
from asr_fst.lang.spelling import token_text

LEXICON = "SEE s i\nSEA s i\nSEAT s i t\nTEA 0.5 t i\nTEA t e\nEH e\n!SIL SIL\n"


@pytest.fixture
def prepare(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(text, *options, source="--lexicon", fails=False):
        Path("source").write_text(text, encoding="utf-8")
        printed = cli("prepare-lang", source, "source", *options, "lang", fails=fails)
        return printed if fails else Lang.load("lang")

    return run


def spelled(lang, word):
    ids = lang.spell(word)
    return ids and " ".join(lang.tokens[token] for token in ids)


def paths(fst, most):
    """{(tokens, words): cost} of the paths with at most this many tokens."""
    found, stack = {}, [(0, (), (), 0.0)]
    while stack:
        state, tokens, words, cost = stack.pop()
        if fst.final[state] < math.inf:
            found[tokens, words] = min(found.get((tokens, words), math.inf), cost + fst.final[state])
        for ilabel, olabel, step, dst in fst.arcs[fst.offsets[state] : fst.offsets[state + 1]].tolist():
            if len(tokens) + bool(ilabel) <= most:
                stack.append((dst, tokens + (ilabel,) * bool(ilabel), words + (olabel,) * bool(olabel), cost + step))
    return found


@pytest.mark.parametrize("sil_prob", [0, 0.2])
def test_l_holds_exactly_the_lexicon(prepare, sil_prob):
    lang = prepare(LEXICON, "--sil-prob", sil_prob)
    rows = [line.split() for line in LEXICON.splitlines()]
    prons = [(row[0], row[2:], math.log(2)) if row[1] == "0.5" else (row[0], row[1:], 0) for row in rows]
    pauses = [([], -math.log(1 - sil_prob)), *([(["SIL"], -math.log(sil_prob))] if sil_prob else [])]
    expected, stack = {}, [(pause, [], cost) for pause, cost in pauses]
    while stack:
        tokens, words, cost = stack.pop()
        if len(tokens) <= 4:
            key = tuple(map(lang.tokens.ids.get, tokens)), tuple(map(lang.words.ids.get, words))
            expected[key] = min(expected.get(key, math.inf), cost)
            stack += [(tokens + t + p, [*words, w], cost + c + d) for w, t, c in prons for p, d in pauses]
    assert paths(read_k2("lang/L.pt"), 4) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("sil_prob", [0, 0.5])
def test_l_disambig_gives_one_reading_of_any_tokens(prepare, sil_prob):
    lang = prepare(LEXICON, "--sil-prob", sil_prob)
    fst = read_k2("lang/L_disambig.pt")
    readings = paths(fst, 5)
    assert len({tokens for tokens, _ in readings}) == len(readings)
    assert any(words == (lang.words.ids["#0"], lang.words.ids["SEA"]) for _, words in readings)
    write_openfst(fst, "L.fst")
    theirs = kaldifst.StdVectorFst.read("L.fst")
    kaldifst.determinize_star(theirs)
    assert theirs.num_states > 0


def test_tables_and_silence(prepare):
    lang = prepare(LEXICON)
    assert lang.tokens.symbols == ("<blk>", "SIL", "e", "i", "s", "t", "#0", "#1", "#2", "#3")
    assert lang.words.symbols == ("<eps>", "!SIL", "<unk>", "EH", "SEA", "SEAT", "SEE", "TEA", "#0", "<s>", "</s>")
    assert (lang.num_tokens, lang.silence, lang.sil_prob, lang.unknown, lang.unit) == (6, 1, 0.5, 2, "phone")
    assert (spelled(lang, "TEA"), spelled(lang, "NEW")) == ("t e", None)
    assert prepare("SEE s i\n").silence == 0
    assert (lang := prepare("SEE s i\n", "--sil-prob", 0.1)).tokens[lang.silence] == "SIL"
    assert (lang := prepare("SEE s i\n", "--silence", "sp")).tokens[lang.silence] == "sp"


@pytest.mark.parametrize(
    ("tokens", "options", "message"),
    [
        ("s 0\ni 1\n", (), "SEE uses the token s, which is the blank"),
        ("s 0\ni 1\n<blk> 2\n", (), "the blank must have id 0"),
        ("<blk> 0\ns 1\n#0 2\ni 3\n", (), "must come last"),
        ("<blk> 0\ns 1\ni 2\n", ("--sil-prob", 0.5), "silence token SIL is not among"),
        ("<blk> 0\ns 1\ni 2\nSIL 3\n", ("--sil-prob", 1), "below 1"),
    ],
)
def test_refusals(prepare, tokens, options, message):
    Path("tokens").write_text(tokens)
    assert message in prepare("SEE s i\n", "--tokens", "tokens", *options, fails=True)
    assert not Path("lang").exists()


def test_case_and_the_unknown_words_token(prepare):
    lang = prepare("us a s\nUs a s\nUS u s\n<s> s\n", "--case", "upper", "--unknown-token", "SPN")
    assert Path("lang/lexicon.txt").read_text() == "US a s\nUS u s\n<unk> SPN\n"
    assert lang.tokens.symbols[: lang.num_tokens] == ("<blk>", "a", "s", "u", "SPN")
    prepare("US a s\n<UNK> n\n", "--case", "lower", "--unknown-token", "SPN")
    assert Path("lang/lexicon.txt").read_text() == "us a s\n<UNK> n\n"


def test_letters(prepare):
    lang = prepare("u1 C# 1ST <unk>\nu2 naïve (2)\n", "--clean-text", "false", source="--transcripts")
    assert lang.unit == "char" and "u1" not in lang.words
    assert [spelled(lang, word) for word in ("C#", "1ST", "even", "cst", "Z")] == [
        "C # |",
        "1 S T |",
        "e v e n |",
        "C S T |",
        None,
    ]
    Path("lang/lang.bin").unlink()
    assert np.array_equal(Lang.load("lang").prons.tokens, lang.prons.tokens)
    assert spelled(prepare("你好 世界\n", source="--text"), "世好") == "世 好"


def test_a_spelled_lexicon_spells_new_words(prepare):
    assert spelled(prepare("WE W E |\nGO G O |\n<UNK> SPN\n"), "ego") == "E G O |"


def test_bpe(prepare):
    lang = prepare(
        "lower lowest newer newest wider low new\n" * 3, "--unit", "bpe", "--vocab-size", 20, source="--text"
    )
    model = sentencepiece.SentencePieceProcessor("lang/bpe.model")
    assert (lang.unit, lang.num_tokens, lang.tokens[0]) == ("bpe", 20, "<blk>")
    for word in ("lowest", "widest"):
        assert lang.spell(word) == model.encode(word)
        assert "".join(token_text(lang.tokens[token]) for token in lang.spell(word)) == word
    assert lang.spell("zoo") is None
    assert prepare("a b\n", "--unit", "bpe", source="--text").num_tokens < 10
    assert "at least 9" in prepare("abcdef\n", "--unit", "bpe", "--vocab-size", 5, source="--text", fails=True)


def test_edits_count_and_validation_finds_them(prepare, cli):
    prepare(LEXICON)
    assert "is sound: 6 words, 7 pronunciations" in cli("validate-lang", "lang")
    with open("lang/lexicon.txt", "a") as lexicon, open("lang/words.txt", "a") as words:
        lexicon.write("EAT i t\n")
        words.write("MUTE 11\n")
    assert spelled(Lang.load("lang"), "EAT") == "i t"
    message = cli("validate-lang", "lang", fails=True)
    assert "no pronunciation: MUTE" in message and "not in words.txt: EAT" in message and "L.pt: it was not" in message


def test_a_lang_dir_is_made_again_from_its_own_lexicon_but_loses_no_other_input(prepare, cli):
    words = prepare(LEXICON).words
    cli("prepare-lang", "--lexicon", "lang/lexicon.txt", "--tokens", "lang/tokens.txt", "lang")
    assert Lang.load("lang").words == words
    Path("lang/mine").write_text(LEXICON)
    assert "would replace its input" in cli("prepare-lang", "--lexicon", "lang/mine", "lang", fails=True)


def test_a_later_format_and_a_damaged_copy(prepare, cli):
    lang = prepare(LEXICON)
    data = Path("lang/lang.bin").read_bytes()
    Path("lang/cut").write_bytes(data[:-70])
    Path("lang/cut").replace("lang/lang.bin")
    assert Lang.load("lang").words == lang.words
    Path("lang/lang.json").write_text(json.dumps({"version": 2}))
    assert "version 2 needs a newer" in cli("validate-lang", "lang", fails=True)


@pytest.mark.parametrize(
    ("tokens", "lexicon", "unit", "silence", "new"),
    [
        ("<eps> SIL SPN N OW #0 #1", "!SIL SIL\n<UNK> SPN\nNO N OW\n", "phone", 1, None),
        ("<blk> <sos/eos> <unk> ▁ ▁NO O N #0 #1", "<UNK> ▁ <unk>\nNO ▁NO\n", "bpe", 0, "▁NO O N"),
    ],
)
def test_icefall_lang_dirs(cli, tmp_path, tokens, lexicon, unit, silence, new):
    SymbolTable(tokens.split()).write(tmp_path / "tokens.txt")
    SymbolTable(["<eps>", "!SIL", "<SPOKEN_NOISE>", "<UNK>", "NO", "#0", "<s>", "</s>"]).write(tmp_path / "words.txt")
    (tmp_path / "lexicon.txt").write_text(lexicon, encoding="utf-8")
    lang = Lang.load(tmp_path)
    assert (lang.unit, lang.silence, lang.unknown, spelled(lang, "NOON")) == (unit, silence, 3, new)
    assert lang.num_tokens == len(tokens.split()) - 2
    assert "states" in cli("compile-hlg", tmp_path, tmp_path / "graph")


def test_prose_takes_a_models_alphabet(tmp_path):
    prose = "“It’s a well-known café,” said Mr. O'Neil. 'Twas 1984 — really!\n\n‘Yes’ … 'no'?\n"
    (tmp_path / "prose").write_text(prose, encoding="utf-8")
    normalize_texts(
        [tmp_path / "prose"], SymbolTable(["<blk>", "<unk>", "|", *"ABCDEFGHIJKLMNOPQRSTUVWXYZ'"]), tmp_path / "out"
    )
    expected = ["IT'S A WELL KNOWN CAFE SAID MR O'NEIL", "'TWAS <unk> REALLY", "YES NO"]
    assert (tmp_path / "out").read_text().splitlines() == expected
