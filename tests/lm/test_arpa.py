import gzip
import random

import numpy as np
import pytest
from lm.lm_oracle import exact_cost, log10_word, parse_arpa, sentence_cost

from asr_fst.errors import InputError
from asr_fst.lm.arpa import read_arpa
from asr_fst.lm.model import load_lm

ARPA = """\\data\\
ngram 1=4
ngram 2=3
ngram 3=1

\\1-grams:
-99\t<s>\t-0.25
-0.5\t</s>
-0.75\tWE\t-0.125
-1\tGO\t-1.5

\\2-grams:
-0.25\t<s> WE\t-0.5
-0.375\tWE GO\t0.25
-2\tGO </s>

\\3-grams:
-0.0625\t<s> WE GO

\\end\\
"""
FORMATS = [
    "cmu_sphinx_turtle_unigram.arpa", "cmuclmtk_100.arpa.gz", "cmuclmtk_an4.arpa", "flashlight_200k.arpa",
    "kaldi_input.arpa", "kaldi_missing_backoffs.arpa", "kaldi_missing_bos.arpa", "kaldi_rnnlm_3gram.arpa",
    "kaldi_unused_backoffs.arpa", "kaldi_yesno.arpa", "kaldilm_test.arpa", "mfa_test_lm.arpa",
    "pyctcdecode_bugs_bunny.arpa",
]  # fmt: skip


def values(model):
    found = {}
    for order, level in enumerate(model.levels, 1):
        rows = model.rows(order, np.arange(len(level.keys)))
        for row, prob, backoff in zip(rows, level.prob.tolist(), level.backoff.tolist(), strict=True):
            found[tuple(model.words[word] for word in row)] = prob, backoff
    return found


@pytest.fixture(params=[7, 1 << 20], ids=["small blocks", "one block"])
def saved(tmp_path, request, monkeypatch):
    monkeypatch.setattr("asr_fst.textio.BLOCK", request.param)

    def save(text):
        (tmp_path / "lm.arpa").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "lm.arpa"

    return save


@pytest.mark.parametrize(
    "text",
    [
        ARPA,
        "\ufeff" + ARPA.replace("\n", " \r\n"),
        ARPA.replace("\n", "\r"),
        ARPA.replace("\n", "\n  ").replace("\t", "   "),
        ARPA.replace("\n\n", "\n").rstrip(),
        ARPA.replace("\n", "\n\n"),
        gzip.compress(ARPA.encode()),
        "Made by a tool.\nThe mark is \\data\\\n\\1-grams:\np wd\n" + ARPA + "More words.\n",
        ARPA.replace("ngram 2=3", "ngram  2 =   3"),
        ARPA.replace("-0.375", "-3.75E-01").replace("\t0.25", "\t+.25").replace("-2\t", "-2.\t"),
        ARPA.replace("-99", "-inf"),
        ARPA.replace("<s> WE GO", "<s> WE GO\t-0.5"),
        ARPA.replace("-2\tGO </s>\n", "").replace("\\2-grams:\n", "\\2-grams:\n-2 GO </s>\n"),
        ARPA.replace("-2\tGO </s>\n", "-2\tGO </s>\n" * 2),
        ARPA.replace("-2\tGO </s>\n", "-2\tGO </s>\n-1 </s> <s> -1\n").replace("2=3", "2=4"),
        ARPA.replace("\\end\\\n", ""),
    ],
)
def test_forms_of_one_model(saved, text):
    expected = parse_arpa(saved(ARPA))[0]
    assert values(read_arpa(saved(text))) == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\data\\", "data", "no .data. line"),
        ("ngram 2=3\n", "", "for each order"),
        ("2=3", "2=three", "line 3: expected a line"),
        ("3=1", "3=1\nngram 99=1", "line 5: order 99 is past the limit"),
        ("2=3", "2=999999999999", "3 of the 999,999,999,999 declared 2-grams"),
        ("-0.375", "nan", "line 14: 'nan' is not a log10"),
        ("-0.375", "-0,375", "line 14: '-0,375' is not a log10"),
        ("\t0.25", "\tinf", "line 14: 'inf' is not a log10"),
        ("-0.375", "0.375", "line 14: WE GO has log10 probability 0.375"),
        ("WE GO\t0.25", "WE\t0.25", "line 14: a word is missing"),
        ("GO </s>", "GO", "line 15: expected a log10 probability, 2 word"),
        ("GO </s>", "GO WE </s>", "line 15: '</s>' is not a log10"),
        ("GO </s>", "WE GO", "line 15: WE GO is repeated from line 14"),
        ("GO </s>", "GO " + "x" * 1001, "line 15: a word is longer"),
        ("\\2-grams:", "\\3-grams:", "line 12: expected .2-grams:"),
        ("ngram 3=1\n", "", "line 16: expected .end."),
        ("GO\n\n\\end\\\n", "G", "ends early"),
        ("\\end\\\n", "\\end\\\n" + ARPA, "a second model"),
        ("</s>", "END", "</s> is missing"),
    ],
)
def test_broken_files_are_refused_with_line_and_cause(saved, old, new, message):
    with pytest.raises(InputError, match=message):
        read_arpa(saved(ARPA.replace(old, new)))


@pytest.mark.parametrize(
    "text",
    [
        ARPA.replace("3=1", "3=0").replace("-0.0625\t<s> WE GO\n", ""),
        ARPA.replace("2=3", "2=0").replace("-0.25\t<s> WE\t-0.5\n-0.375\tWE GO\t0.25\n-2\tGO </s>\n", ""),
        ARPA.replace("3=1", "3=1\nngram 4=1").replace("\\end", "\\4-grams:\n-0.01 GO GO WE WE\n\\end"),
        ARPA.replace("-0.375", "-99"),
        ARPA.replace("1=4", "1=3").replace("-1\tGO\t-1.5\n", ""),
    ],
    ids=["empty top order", "empty middle order", "two missing histories", "zero probability", "unlisted word"],
)
def test_odd_models_score_as_the_format_defines(saved, text):
    ngrams, order = parse_arpa(saved(text))
    model = load_lm(saved(text))
    for sentence in ("", "WE GO", "WE GO GO", "GO GO WE WE", "WE WE GO WE"):
        expected = sentence_cost(ngrams, order, sentence.split())
        assert exact_cost(model, sentence.split()) == pytest.approx(expected, abs=1e-3)


def test_a_restored_history_takes_its_backed_off_probability(saved):
    path = saved(ARPA.replace("<s> WE GO", "GO WE GO"))
    model = read_arpa(path)
    assert values(model)["GO", "WE"] == (log10_word(parse_arpa(path)[0], ("GO",), "WE"), 0)
    assert "GO WE GO on line 18" in model.notes[0]


@pytest.mark.parametrize("name", FORMATS)
def test_files_of_other_tools(shared_data, name):
    path = shared_data("formats") / "arpa" / name
    (ngrams, order), model, rng = parse_arpa(path), load_lm(path), random.Random(0)
    assert set(model.words) - {"<eps>"} == {word for ngram in ngrams for word in ngram} - {"<s>", "</s>"}
    pool = list(ngrams)
    for _ in range(30):
        chosen = rng.choices(pool, k=2) + rng.choices(pool[-100:], k=2)
        sentence = [word for ngram in rng.sample(chosen, 3) for word in ngram if word not in ("<s>", "</s>")]
        assert exact_cost(model, sentence) == pytest.approx(sentence_cost(ngrams, order, sentence), abs=2e-3)


def test_damaged_files_are_read_or_refused(saved):
    rng, outcomes = random.Random(0), set()
    pieces = [b"", b"\n", b" ", b"\\", b"-", b"9" * 30, b"e999", b"<s>", b"</s>", b"\xff", b"\0", b".", b"\\2-grams:\n"]
    for _ in range(1500):
        data = ARPA.encode()
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(data))
            data = data[:at] + rng.choice(pieces) + data[at + rng.choice((0, 1, 4, 20, 500)) :] + b"\n"[: not at]
        try:
            model = read_arpa(saved(data))
        except InputError:
            outcomes.add("refused")
            continue
        outcomes.add("read")
        assert all(np.isfinite(level.prob).all() and np.isfinite(level.backoff).all() for level in model.levels)
    assert outcomes == {"read", "refused"}
