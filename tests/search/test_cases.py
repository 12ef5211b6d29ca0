"""Small inputs of the kinds that hurt users of decoders."""

from pathlib import Path

import pytest

from asr_fst.textio import read_transcripts


@pytest.fixture
def prepared(case, cli):
    def prepare(name):
        case(name)
        cli("prepare-lang", "--lexicon", "lexicon.txt", "--tokens", "tokens.txt", "--sil-prob", 0, "LANG")
        cli("compile-hlg", "LANG", "lm.arpa", "GRAPH", "--topology", "ctc")

    return prepare


def text(folder):
    return {name: " ".join(words) for name, words in read_transcripts(f"{folder}/text").items()}


def test_rescoring_backs_off_only_where_the_ngram_is_absent(prepared, cli):
    prepared("backoff-cheaper-than-ngram")
    cli("decode", "GRAPH", "emissions.npz", "OUT", "--lattices")
    cli("rescore", "OUT", "big.arpa", "OUT2")
    assert (text("OUT"), text("OUT2")) == ({"u1": "WE SEA"}, {"u1": "WE SEE"})


def test_nan_and_infinity(prepared, cli):
    prepared("emissions-nan")
    for file, facts in (
        ("emissions.npz", ("broken", "NaN", "frame 4")),
        ("plus_inf.npz", ("overflow", "inf", "frame 7")),
    ):
        message = cli("decode", "GRAPH", file, "OUT", fails=True)
        assert all(fact in message for fact in facts) and not Path("OUT").exists()
    cli("decode", "GRAPH", "minus_inf.npz", "OUT")
    assert text("OUT") == {"u1": "WE GO UP"}


def test_an_unfinished_word_is_not_guessed(prepared, cli):
    prepared("ends-mid-word")
    warning = cli("decode", "GRAPH", "emissions.npz", "OUT", "--lattices")
    cli("rescore", "OUT", "lm.arpa", "OUT2")
    assert text("OUT") == text("OUT2") == {"cut_soft": "WE GO", "cut_hard": "WE GO", "whole": "WE GO BASIC"}
    assert "cut_hard" in warning and "whole" not in warning


def test_a_rare_word_survives_its_lm_cost(prepared, cli):
    prepared("lm-deletes-rare-word")
    cli("decode", "GRAPH", "emissions.npz", "OUT")
    assert text("OUT") == {"clear": "WE ZINC GO", "faint": "WE GO"}
    cli("decode", "GRAPH", "emissions.npz", "OUT", "--lm-weight", 0.25)
    assert text("OUT")["faint"] == "WE ZINC GO"


def test_equal_tokens_need_a_blank(prepared, cli):
    prepared("repeated-token")
    cli("decode", "GRAPH", "emissions.npz", "OUT")
    assert text("OUT") == {"held": "TO", "double": "TOO", "across": "NO ON", "merged": "NON"}


def test_silence_and_no_frames(prepared, cli):
    prepared("silence-and-zero-frames")
    cli("decode", "GRAPH", "emissions.npz", "OUT", "--lattices", "--frame-shift", 0.02)
    cli("rescore", "OUT", "lm.arpa", "OUT2")
    assert text("OUT") == text("OUT2") == {"a_zero": "", "b_speech": "WE GO UP", "c_silent": "", "d_one": ""}
    assert [line.split()[0] for line in Path("OUT/ctm").read_text().splitlines()] == ["b_speech"] * 3
    assert "%WER 25.00 [ 1 / 4, 0 ins, 1 del, 0 sub ]" in cli("score", "ref.txt", "OUT/text")


@pytest.mark.parametrize("folder", ["OUT", "OUT2"])
def test_word_times(folder, prepared, cli):
    prepared("word-times")
    cli("decode", "GRAPH", "emissions.npz", "OUT", "--frame-shift", 0.02, "--lattices")
    cli("rescore", "OUT", "lm.arpa", "OUT2")
    assert [line.rsplit(" ", 1)[0] for line in Path(folder, "ctm").read_text().splitlines()] == [
        "u1 1 0.100 0.060 WE",
        "u1 1 0.240 0.080 GO",
        "u1 1 0.320 0.160 NORTH",
        "u2 1 0.000 0.040 GO",
        "u2 1 0.080 0.040 WE",
    ]
