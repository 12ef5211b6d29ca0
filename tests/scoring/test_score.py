import json
import random
import re
import shutil
import subprocess
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from asr_fst.scoring.errors import ErrorCounts, count_errors
from asr_fst.scoring.statistics import interval, p_value


def test_case_chinese_scoring(case, cli):
    case("chinese-scoring")
    assert "%CER 18.18 [ 2 / 11, 0 ins, 1 del, 1 sub ]" in cli("score", "ref_zh.txt", "hyp_zh.txt", "--unit", "char")
    assert "%CER 11.11 [ 2 / 18, 1 ins, 0 del, 1 sub ]" in cli("score", "ref.txt", "hyp.txt", "--unit", "char")


def test_counts_agree_with_sclite(need, tmp_path):
    need(shutil.which("sctk"), "sctk")
    rng = random.Random(0)
    refs, hyps = ({f"s_{i}": rng.choices("abcdefg", k=rng.randint(0, 12)) for i in range(3000)} for _ in range(2))
    for name, transcripts in (("ref", refs), ("hyp", hyps)):
        (tmp_path / name).write_text("".join(f"{' '.join(words)} ({key})\n" for key, words in transcripts.items()))
    command = ["sctk", "sclite", "-r", "ref", "trn", "-h", "hyp", "trn", "-i", "rm", "-o", "pralign", "stdout"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    theirs = re.findall(r"id: \((\w+)\)\nScores: \(#C #S #D #I\) \d+ (\d+) (\d+) (\d+)", output)
    assert len(theirs) == len(refs)
    for name, *counts in theirs:
        ours = count_errors({name: refs[name]}, hyps)
        assert [ours.substitutions, ours.deletions, ours.insertions] == list(map(int, counts)), name


def test_interval_matches_the_normal_approximation():
    errors = np.random.default_rng(1).poisson(1, 2000)
    half = 196 * errors.std() / len(errors) ** 0.5 / 10
    expected = (10 * errors.mean() - half, 10 * errors.mean() + half)
    assert interval(errors, [10] * len(errors)) == pytest.approx(expected, abs=0.04)


def test_p_value_matches_enumeration():
    first, second = [3, 2, 0, 1, 4, 1, 2, 0, 2], [1, 1, 1, 0, 1, 1, 0, 0, 1]
    gaps = np.subtract(first, second)
    exact = np.mean([abs(gaps @ signs) >= gaps.sum() for signs in product((1, -1), repeat=len(gaps))])
    found = p_value(*([ErrorCounts(substitutions=n) for n in errors] for errors in (first, second)))
    assert found == pytest.approx(exact, abs=0.01)


def test_speakers_alignments_and_comparison(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    Path("ref").write_text("".join(f"u{i} the café\n" for i in range(10)))
    Path("utt2spk").write_text("".join(f"u{i} {'ann' if i < 8 else 'bob'}\n" for i in range(10)))
    Path("hyp").write_text("".join(f"u{i} The cafe\u0301\r\n" for i in range(9)) + "other x\n")
    output = cli("score", "ref", "hyp", "--aligned", "--by-speaker", "--compare", "ref")
    assert "%WER 55.00 [ 11 / 20, 0 ins, 2 del, 9 sub ]" in output and "%SER 100.00" in output
    assert "u9\nref  the  café\nhyp  ***  ***\n     D    D\n" in output
    assert re.search(r"bob +2 +4 +1 +2 +0 +75.00", output) and "the second system is significantly better" in output
    assert all(warning in output for warning in ("scored as empty: u9", "not scored: other", "only in case"))
    assert "%WER 10.00" in cli("score", "ref", "hyp", "--ignore-case")
    perfect = json.loads(cli("score", "ref", "ref", "--json", "--compare", "ref"))
    assert perfect["interval"] == [0, 16.11] and perfect["comparison"]["p_value"] == 1
    Path("plain").write_text("the café\n")
    assert "no line starts with an utterance id" in cli("score", "ref", "plain", fails=True)


@pytest.mark.parametrize("hypotheses", [["a x"], ["a b"], ["a x", "a b", "x x"], ["a x"] * 20])
def test_no_interval_is_given_that_cannot_be_known(hypotheses, cli, tmp_path):
    (tmp_path / "ref").write_text("".join(f"u{index} a b\n" for index in range(len(hypotheses))))
    (tmp_path / "hyp").write_text("".join(f"u{index} {words}\n" for index, words in enumerate(hypotheses)))
    arguments = "score", tmp_path / "ref", tmp_path / "hyp", "--compare", tmp_path / "ref"
    assert cli(*arguments).split("\n")[0].endswith("95% interval unknown")
    results = json.loads(cli(*arguments, "--json"))
    assert results["interval"] is None and results["comparison"]["interval"] is None


def test_case_score_turkish_case(case, cli):
    case("score-turkish-case")
    assert "[ 0 / 8," in cli("score", "ref.txt", "hyp.txt", "--ignore-case")
    assert "3 of the errors differ only in case" in cli("score", "ref.txt", "hyp.txt")


def test_case_score_trn(case, cli):
    case("score-trn")
    assert "[ 1 / 7, 0 ins, 0 del, 1 sub ]" in cli("score", "ref.trn", "hyp.trn")


def test_trn_files_are_told_by_their_content(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ref").write_bytes(b"\xef\xbb\xbf;; a comment\r\n<s> go (uh) on </s> (a-1)\r\n\r\n (a-2)\r\ngo\tup(b-1) \r\n")
    Path("sphinx").write_text("go up (b-1 -4021)\ngo (uh) on (a-1 -77)\nno (a-2 -3)\n")
    Path("kaldi").write_text("a-1 go (uh) on\na-2 no\nb-1 go up\n")
    for hypothesis in ("sphinx", "kaldi"):
        assert "[ 1 / 5, 1 ins," in cli("score", "ref", hypothesis)
    Path("asides").write_text("u1 yes (laughs)\nu2 no (sighs)\nu3 so (laughs)\n")
    assert "[ 0 / 6," in cli("score", "asides", "asides")
    Path("cut.trn").write_text("go on (a-1)\ngo\n")
    assert "cut.trn:2: this is a trn file" in cli("score", "ref", "cut.trn", fails=True).replace(", line ", ":")
