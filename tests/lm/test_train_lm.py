import itertools
import math
from collections import Counter

import numpy as np
import pytest
from lm.lm_oracle import kneser_ney, log10_word, parse_arpa, sentence_cost

from asr_fst.lm.arpa import read_arpa
from asr_fst.lm.kneser_ney import train_lm
from asr_fst.lm.perplexity import perplexity
from asr_fst.lm.text import Sentences


def discounts(counts):
    n = Counter(counts)
    if all(n[k] for k in (1, 2, 3, 4)):
        found = [k - (k + 1) * n[1] / (n[1] + 2 * n[2]) * n[k + 1] / n[k] for k in (1, 2, 3)]
        if min(found) > 0:
            return found
    return 0.5, 1, 1.5


def random_text(path, size, seed=0):
    rng = np.random.default_rng(seed)
    sentences = [[f"wörd-number-{min(w, 150)}" for w in rng.zipf(1.5, rng.integers(1, 9))] for _ in range(size)]
    path.write_text("".join(" ".join(words) + "\n" for words in sentences), encoding="utf-8")
    return sentences


@pytest.mark.parametrize("size", [1, 5, 400])
@pytest.mark.parametrize("prune", [(0,), (0, 0), (0, 0, 0), (0, 1, 1), (1, 1, 2), (0, 0, 1, 1, 3)])
@pytest.mark.parametrize("part", [50, 1 << 20])
def test_agrees_with_the_textbook_and_sums_to_one(cli, tmp_path, monkeypatch, size, prune, part):
    monkeypatch.setattr("asr_fst.lm.kneser_ney._PART", part)
    monkeypatch.setattr("asr_fst.textio.BLOCK", 40 * part)
    sentences, order = random_text(tmp_path / "text", size), len(prune)
    cli("train-lm", tmp_path / "text", tmp_path / "lm.arpa", "--order", order, "--prune", ",".join(map(str, prune)))
    ngrams, found_order = parse_arpa(tmp_path / "lm.arpa")
    expected = kneser_ney(sentences, order, prune, discounts)
    words = [ngram[0] for ngram in ngrams if len(ngram) == 1 and ngram != ("<s>",)]
    assert found_order == order
    for sentence in sentences[:5]:
        for end in range(1, len(sentence) + 2):
            history = ("<s>", *sentence)[max(0, end - order + 1) : end]
            found = [10 ** log10_word(ngrams, history, word) for word in words]
            assert found == pytest.approx([expected(history, word) for word in words], rel=1e-4)
            assert sum(found) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (b"\xef\xbb\xbfA  B\r\n\r\n\tB A A \r\nC", ()),
        (b"<s> A B </s>\n<s> B A A </s> <s> C </s>\n", ()),
        (b"u1 A B\nu2\n  u3\tB A A\nA C\n", ("--utterance-ids",)),
    ],
)
def test_other_forms_of_a_text(cli, tmp_path, text, options):
    (tmp_path / "plain").write_text("A B\nB A A\nC\n")
    (tmp_path / "other").write_bytes(text)
    cli("train-lm", tmp_path / "plain", tmp_path / "plain.arpa")
    cli("train-lm", tmp_path / "other", tmp_path / "other.arpa.gz", *options)
    assert parse_arpa(tmp_path / "other.arpa.gz") == parse_arpa(tmp_path / "plain.arpa")


def test_any_text_is_split_as_python_splits_it(tmp_path):
    rng = np.random.default_rng(0)
    pieces = ["a", "a", "é", "12345678", "\x01", " ", " ", "\t", "\n", "\r\n"]
    for skip in (0, 1) * 100:
        text = "".join(rng.choice(pieces, 40)) + "\nid word"
        (tmp_path / "text").write_bytes(text.encode())
        reader = Sentences(tmp_path / "text", bool(skip))
        ids, lines = np.concatenate(list(reader)), [line.split()[skip:] for line in text.splitlines()]
        assert np.array(reader.words)[ids].tolist() == [w for line in lines if line for w in ("<s>", *line, "</s>")]


def test_many_short_and_many_different_words(tmp_path):
    (tmp_path / "text").write_text("a\n" * 50_000 + " ".join(f"same-beginning-{i}" for i in range(20_000)))
    assert train_lm(tmp_path / "text", 2).counts == [20_004, 20_003]


def test_words_of_the_lang_dir_get_a_probability(cli, tmp_path):
    (tmp_path / "lexicon").write_text("A a\nRARE r\n<UNK> spn\n")
    (tmp_path / "text").write_text("A A B\n")
    cli("prepare-lang", "--lexicon", tmp_path / "lexicon", tmp_path / "lang")
    cli("train-lm", tmp_path / "text", tmp_path / "lm.arpa", "--lang", tmp_path / "lang", "--order", 1)
    probabilities = {ngram[0]: 10**value for ngram, (value, _) in parse_arpa(tmp_path / "lm.arpa")[0].items()}
    assert set(probabilities) == {"<s>", "</s>", "<unk>", "A", "B", "RARE"}
    assert probabilities["RARE"] > 0.05 and sum(probabilities.values()) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("\n \n", (), "no words"),
        ("A\n", ("--prune", "0,2,1"), "none below the one before"),
        ("A\n", ("--prune", "0,0,0,1"), "at most 3 counts"),
        ("A\n", ("--prune", "some"), "whole numbers"),
        ("A A A\n", ("--memory", "100M"), "needs --memory 201M at least"),
        ("A\n", ("--memory", "1000"), "such as 500M"),
        ("A\n", ("--order", "33"), "from 1 to 32"),
        ("A\n" + "x" * 1001, (), "line 2: a word is longer"),
    ],
)
def test_refusals(cli, tmp_path, text, options, message):
    (tmp_path / "text").write_text(text)
    assert message in cli("train-lm", tmp_path / "text", tmp_path / "lm.arpa", *options, fails=True)
    assert not (tmp_path / "lm.arpa").exists()


def test_perplexity(cli, tmp_path):
    sentences = random_text(tmp_path / "text", 300)
    cli("train-lm", tmp_path / "text", tmp_path / "lm.arpa", "--order", 4, "--prune", "0,0,1")
    ngrams, _ = parse_arpa(tmp_path / "lm.arpa")
    held_out = [[*a[:2], *b[1:]] for a, b in itertools.pairwise(sentences[:50])]
    (tmp_path / "test").write_text("".join(f"id {' '.join(words)}\n" for words in held_out), encoding="utf-8")
    cost = sum(sentence_cost(ngrams, 4, words) for words in held_out) / sum(len(words) + 1 for words in held_out)
    printed = cli("perplexity", tmp_path / "lm.arpa", tmp_path / "test", "--utterance-ids")
    assert float(printed.split()[1]) == pytest.approx(math.exp(cost), abs=0.01)
    with_ids = perplexity(read_arpa(tmp_path / "lm.arpa"), tmp_path / "test")
    assert (with_ids.sentences, with_ids.unknown) == (49, 49)


def test_perplexity_is_that_of_kenlm(shared_data):
    bench = shared_data("bench")
    ours, kenlm = train_lm(bench / "lm_text.txt", 3, (0, 1, 1)), read_arpa(bench / "3gram.arpa")
    assert ours.counts == kenlm.counts
    for text in ("dev-clean.text", "test-other.text"):
        values = [perplexity(model, bench / text, utterance_ids=True).value for model in (ours, kenlm)]
        assert values[0] == pytest.approx(values[1], rel=0.005)


@pytest.mark.parametrize("ids", [False, True])
def test_each_excluded_transcript_takes_one_equal_line_out(ids, cli, tmp_path):
    texts = {"leaky": ["a b", "rare  word\t", "a b", "b c a", "a b c"], "clean": ["a b", "b c a", "a b c"]}
    for name, lines in texts.items():
        (tmp_path / name).write_text("".join(f"{f'u{k} ' * ids}{line}\r\n" for k, line in enumerate(lines)))
    (tmp_path / "dev").write_text("\ufeffx rare word\r\ny\ta b\n\nz b c\nsilent\n")
    options = ["--utterance-ids"] * ids
    output = cli("train-lm", tmp_path / "leaky", tmp_path / "1.arpa", "--exclude", tmp_path / "dev", *options)
    cli("train-lm", tmp_path / "clean", tmp_path / "2.arpa", *options)
    assert "left out 2 of the 4" in output
    assert (tmp_path / "1.arpa").read_text() == (tmp_path / "2.arpa").read_text()
