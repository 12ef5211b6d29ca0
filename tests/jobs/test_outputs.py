"""No command destroys what it did not make."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from asr_fst.errors import InputError
from asr_fst.jobs.outputs import Kind, whole_dir, whole_file
from asr_fst.jobs.receipts import as_job, files_below
from asr_fst.lang.lang import Lang
from asr_fst.textio import read_transcripts


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.txt").write_text("a b\n")
    Path("b.txt").write_text("c d\n")
    Path("lexicon").write_text("ab a b\nba b a\n")


def write(files, folder="out"):
    with whole_dir(folder, "marker") as new:
        for name, text in ({"marker": "m"} | files).items():
            (new / name).parent.mkdir(exist_ok=True)
            (new / name).write_text(text)


def contents(folder="out"):
    return {name: Path(folder, name).read_text() for name in files_below(Path(folder)) if Path(name).name[0] != "."}


def test_a_users_file_is_refused_and_the_commands_own_is_replaced(cli):
    assert "not an ARPA model that asr-fst wrote" in cli("train-lm", "a.txt", "b.txt", fails=True)
    assert Path("b.txt").read_text() == "c d\n"
    for name in ("lm.arpa", "lm.gz"):
        cli("train-lm", "a.txt", name)
        first = Path(name).read_bytes()
        assert "Warning" not in cli("train-lm", "b.txt", name) and Path(name).read_bytes() != first
    assert not Path(".backup").exists()
    assert "not a copy" in cli("copy-file", "a.txt", "lm.arpa", fails=True)
    assert "device or pipe" in cli("train-lm", "a.txt", os.devnull, fails=True)


def test_an_edited_file_or_another_tools_moves_to_a_backup(cli):
    cli("train-lm", "a.txt", "lm.arpa")
    shutil.copy("lm.arpa", "theirs.arpa")
    Path("lm.arpa").write_text(edited := "a note\n" + Path("lm.arpa").read_text())
    assert ".backup/1" in cli("train-lm", "b.txt", "lm.arpa") and Path(".backup/1/lm.arpa").read_text() == edited
    assert ".backup/2" in cli("train-lm", "b.txt", "theirs.arpa") and Path(".backup/2/theirs.arpa").exists()


def test_a_job_keeps_what_was_made_by_hand_and_follows_no_link():
    write({"x": "by hand"})
    Path("link").symlink_to("b.txt")
    with as_job():
        write({"x": "1"})
        write({"x": "2"})
        with pytest.raises(InputError, match="delete it"), whole_file("link", Kind("a text")):
            pass
    assert contents() == {"marker": "m", "x": "2", ".backup/1/x": "by hand"}


def test_the_working_directory_as_an_output(cli, monkeypatch):
    Path("lang").mkdir()
    monkeypatch.chdir("lang")
    for _ in range(2):
        cli("prepare-lang", "--lexicon", "../lexicon", ".")
        assert "words.txt" in os.listdir(".")


def test_a_foreign_folder_is_refused():
    Path("out").mkdir()
    Path("out/x").write_text("mine")
    for target in ("out", "a.txt", "."):
        with pytest.raises(InputError, match="not an earlier output"):
            write({"x": "new"}, target)
    assert contents() == {"x": "mine"}


@pytest.mark.parametrize("seed", range(20))
def test_nothing_of_a_users_is_lost_however_runs_are_cut_short(seed, monkeypatch):
    """Runs, edits and kills in a random order."""
    rng, names, theirs, replace = np.random.default_rng(seed), ["a", "b", "1/a", "1/b", "2/a"], {}, os.replace
    write({})
    for turn in range(8):
        name = str(rng.choice(names))
        Path("out", name).parent.mkdir(exist_ok=True)
        if Path("out", name).exists():
            theirs.pop(Path("out", name).read_text(), None)  # The user's own overwriting is no loss.
        Path("out", name).write_text(f"user {turn}")
        theirs[f"user {turn}"] = name
        files, lives = {str(n): f"run {turn}" for n in rng.choice(names, 3)}, iter(range(rng.integers(8)))

        def mortal(source, target, lives=lives):
            if next(lives, None) is None:
                raise KeyboardInterrupt
            replace(source, target)

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", mortal)
            try:
                write(files)
            except KeyboardInterrupt:
                files = None
        found = contents()
        assert theirs.keys() <= set(found.values())
        assert not any(text.startswith("run") for name, text in found.items() if name.startswith(".backup"))
        if "marker" in found:
            assert len({text for text in found.values() if text.startswith("run")}) <= 1
        if files:
            assert {name: text for name, text in found.items() if text.startswith("run")} == files


def corpus(**texts):
    for name in texts:
        soundfile.write(f"{name}.wav", np.zeros(800), 8000)
    Path("c.csv").write_text("".join(f"{name}.wav,{text}\n" for name, text in texts.items()))


@pytest.mark.parametrize("released", [False, True])
def test_edits_of_transcripts_carry_over(cli, released):
    corpus(u="one", v="two", w="three", x="four")
    cli("prepare-data", "c.csv", "d")
    if released:
        Path("d/.text.generated").unlink()
        Path("d/.made").write_text("\0".join(path.name for path in Path("d").glob("[!.]*")))
    Path("d/text").write_bytes(edited := b"\xef\xbb\xbfw three\r\nu  mended\r\nv both\r\n")
    corpus(u="one", v="changed", w="three", x="four", y="new")
    assert "edits of 2 entries carry over" in cli("prepare-data", "c.csv", "d")
    for _ in range(2):
        assert Path("d/text").read_text() == "u mended\nv changed\nw three\ny new\n"
        cli("prepare-data", "c.csv", "d")
    assert Path("d/.backup/1/text").read_bytes() == edited and os.listdir("d/.backup") == ["1"]
    assert "4 utterances" in cli("validate-data-dir", "d")
    Path("d/text").unlink()
    cli("prepare-data", "c.csv", "d")
    assert read_transcripts("d/text")["u"] == ["one"] and "x" in read_transcripts("d/text")


def test_edits_outlast_fix_data_dir_and_what_it_dropped_comes_back(cli):
    corpus(u="one", v="two", w="three")
    cli("prepare-data", "c.csv", "d")
    Path("d/text").write_text("u mended\nw three\n")
    Path("w.wav").rename("away")
    cli("fix-data-dir", "d")
    assert Path("d/text").read_text() == "u mended\n" and Path("d/.backup/1/text").read_text() == "u mended\nw three\n"
    Path("away").rename("w.wav")
    cli("prepare-data", "c.csv", "d")
    assert Path("d/text").read_text() == "u mended\nw three\n"


def test_edits_of_a_lexicon_carry_over_while_its_tokens_allow(cli):
    cli("prepare-lang", "--lexicon", "lexicon", "lang")
    Path("lang/lexicon.txt").write_text("ab a b\nab 0.5 a\nba b a\naba a b a\n")
    Path("lexicon").write_text("ab a b\nba b a\nbb b b\n")
    cli("prepare-lang", "--lexicon", "lexicon", "lang")
    assert Path("lang/lexicon.txt").read_text() == "ab a b\nab 0.5 a\nba b a\nbb b b\naba a b a\n"
    assert "4 words, 5 pronunciations" in cli("validate-lang", "lang")
    Path("lexicon").write_text("ab X Y\n")
    assert "lexicon.txt may hold your own work" in cli("prepare-lang", "--lexicon", "lexicon", "lang")
    assert len(Lang.load("lang").prons.word) == 1 and "aba" in Path("lang/.backup/2/lexicon.txt").read_text()
