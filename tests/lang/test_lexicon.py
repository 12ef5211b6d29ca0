import random

import pytest

from asr_fst.errors import InputError
from asr_fst.lang.lang import Lang
from asr_fst.lang.lexicon import read_lexicon
from asr_fst.lang.prepare import LangBuilder


def shown(entries):
    return [(entry.word, " ".join(entry.tokens), entry.probability) for entry in entries]


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "lexicon").write_text(text, encoding="utf-8")
        return tmp_path / "lexicon"

    return save


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\ufeffA\tAH\r\n\r\n A(2)  EY \r\nA AH", [("A", "AH", 1), ("A", "EY", 1)]),
        (
            ";;; a note\n# more\n#\nA AH # the article\nB B #2\nC S #note",
            [("A", "AH", 1), ("B", "B", 1), ("C", "S", 1)],
        ),
        ("HASH HH\n#HASH HH\nC# C # |", [("HASH", "HH", 1), ("#HASH", "HH", 1), ("C#", "C # |", 1)]),
        ("A 1 AH\nA 0.25 EY\nA .5 EY\nB 1e-05 B", [("A", "AH", 1), ("A", "EY", 0.5), ("B", "B", 1e-5)]),
        ("A\t0.5\t0.07\t1\t1.04\tAH\nB\tB", [("A", "AH", 0.5), ("B", "B", 1)]),
        ("A 1 0 1 1 AH\nB 0.5 0.5 1 1 B", [("A", "AH", 1), ("B", "B", 0.5)]),
        ("A 1 AH\nB B\nC 0.5 S", [("A", "AH", 1), ("B", "B", 1), ("C", "S", 0.5)]),
        ("A 0,5 AH\nB ０．５ B", [("A", "AH", 0.5), ("B", "B", 0.5)]),
        ("1ST 1 S T\nA A\n12 1 2", [("1ST", "1 S T", 1), ("A", "A", 1), ("12", "1 2", 1)]),
        ("A 1 7\nB 12 1 7", [("A", "1 7", 1), ("B", "12 1 7", 1)]),
        ("<s> SIL\nA AH", [("A", "AH", 1)]),
        ("a\u00a0b x\u3000y z\n你好 n i3", [("a\u00a0b", "x\u3000y z", 1), ("你好", "n i3", 1)]),
        ("itch\t/ˈɪt͡ʃ/, /iː.tʰ/", [("itch", "ɪ t͡ʃ", 1), ("itch", "iː tʰ", 1)]),
    ],
)
def test_forms(saved, tmp_path, text, expected):
    assert shown(read_lexicon(saved(text))) == expected
    (tmp_path / "lang").mkdir()
    lang = LangBuilder.from_lexicon(saved(text)).write(tmp_path / "lang")
    assert shown(read_lexicon(tmp_path / "lang" / "lexicon.txt", lang.tokens)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A AH\nB\n", "line 2: B has no pronunciation"),
        ("WE,W IY\nGO;G OW\n", "line 1: this looks like CSV"),
        ('"WE"\t"W IY"\n', "line 1: this looks like CSV"),
        ("A 0.5 AH\nB NaN B\n", "line 2: the probability of B is NaN"),
        ("A 0.5\n", "line 1: A has no pronunciation"),
        ("A AH\nB -0.7 B\n", "line 2: the probability of B is -0.7"),
        ("A 0.0 AH\n", "line 1: the probability of A is 0.0"),
        ("A 0.5 0.5 AH\n", "line 1: A has 2 numbers"),
        ("A 3 AH\nB 12 B\n", "line 1: the probability of A is 3"),
        ("A\tAH\nNEW YORK\tN UW\nB\tB\n", "line 2: the word 'NEW YORK' has a space"),
        ("A" + " AH" * 1001, "limit of 1000 tokens"),
        ("# nothing\n", "no words"),
    ],
)
def test_refusals(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_lexicon(saved(text))


@pytest.mark.parametrize(
    ("name", "tokens", "word", "prons"),
    [
        ("an4.dic", 33, "AND", [("AE N D", 1), ("AH N D", 1)]),
        ("cmudict.dict", 69, "aalborg", [("AO1 L B AO0 R G", 1), ("AA1 L B AO0 R G", 1)]),
        ("ipa_dict_en_US.txt", 35, "a", [("e ɪ", 1), ("ə", 1)]),
        ("kaldi_chime1_lexicon.txt", 34, "BIN", [("B IH N", 1)]),
        ("kaldi_yesno_lexiconp.txt", 3, "<SIL>", [("SIL", 1)]),
        ("mfa_chinese_pinyin.txt", 95, "shou3zhu2", [("sh ou3 zh u2", 1)]),
        ("mfa_english_us_reduced.dict", 71, "'re", [("ɚ", 0.25), ("ɹ", 0.99)]),
        ("mfa_mixed_format.txt", 37, "this", [("dh ih s", 1)]),
    ],
)
def test_files_of_other_tools(shared_data, name, tokens, word, prons):
    entries = read_lexicon(shared_data("formats") / "lexicon" / name)
    used = {token for entry in entries for token in entry.tokens}
    assert shown(entry for entry in entries if entry.word == word) == [(word, *pron) for pron in prons]
    assert all(token[0].isalpha() for token in used) and len(used) == tokens
    assert not any(entry.word.endswith(")") for entry in entries)


def test_a_no_break_space_is_pointed_out(saved, caplog):
    read_lexicon(saved("WE W\u00a0IY\n"))
    assert "one symbol: 'W\\xa0IY'" in caplog.text


def test_any_lexicon_is_refused_or_survives_the_lang_dir(saved, tmp_path):
    rng, outcomes = random.Random(0), set()
    fields = [
        "A",
        "A",
        "b",
        "b",
        "1",
        "0.5",
        "7",
        "#",
        "#1",
        "#x",
        "//",
        "/a/",
        "A(2)",
        "A(2)(3)",
        ")",
        "<blk>",
        ";;;",
        "|",
    ]
    (folder := tmp_path / "lang").mkdir()
    for _ in range(250):
        text = "\n".join(rng.choice(" \t").join(rng.choices(fields, k=rng.randint(2, 4))) for _ in range(2))
        try:
            made = LangBuilder.from_lexicon(saved(text)).write(folder)
        except InputError:
            outcomes.add("refused")
            continue
        outcomes.add("read")
        (folder / "lang.bin").unlink()
        parsed = Lang.load(folder)
        assert parsed.words == made.words, text
        assert [part.tolist() for part in parsed.prons] == [part.tolist() for part in made.prons], text
    assert outcomes == {"read", "refused"}
