import functools
import http.server
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
import soundfile

from asr_fst.data.datadir import DataDir
from asr_fst.recipe.recipes import root


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    """Ten speakers, with utterances of 0.1, 0.2 and 0.3 s."""
    monkeypatch.chdir(tmp_path)
    for speaker in range(10):
        Path(f"corpus/s{speaker}").mkdir(parents=True)
        for index in (1, 2, 3):
            soundfile.write(f"corpus/s{speaker}/{index}.wav", np.zeros(800 * index), 8000)
            Path(f"corpus/s{speaker}/{index}.txt").write_text(f"word{index}")


def ids(folder):
    return list(DataDir.load(folder).speakers)


def sizes(data="data"):
    return [len(ids(f"{data}/{name}")) for name in ("train", "dev", "test")]


def test_missing_sets_are_split_off_by_speaker(corpus, cli):
    cli("prepare-corpus", "data", "--corpus", "corpus", "--held-out", 0.2)
    voices = [set(DataDir.load(f"data/{name}").speakers.values()) for name in ("train", "dev", "test")]
    assert [len(each) for each in voices] == [6, 2, 2] and len(set.union(*voices)) == 10
    first = Path("data/train/supervisions.jsonl.gz").read_bytes()
    cli("prepare-corpus", "data", "--corpus", "corpus", "--held-out", 0.2, "--max-utterances", 4)
    assert Path("data/train/supervisions.jsonl.gz").read_bytes() == first and sizes() == [18, 4, 4]
    assert "would replace this corpus" in cli("prepare-corpus", "data", "--corpus", "data/train", fails=True)


def test_given_sets_are_kept_and_one_speaker_is_divided(corpus, cli):
    shutil.copytree("corpus/s0", "sets/train")
    shutil.copytree("corpus/s1", "sets/Test")
    assert "voices of dev may be heard" in cli("prepare-corpus", "data", "--corpus", "sets")
    assert sizes() == [2, 1, 3]


def test_download(corpus, cli):
    shutil.make_archive("served/c", "gztar", ".", "corpus")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory="served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            cli("prepare-corpus", "data", "--url", f"{url}/c.tar.gz")
            assert "could not download" in cli("copy-file", f"{url}/absent", "file", fails=True)
        finally:
            server.shutdown()
    assert sizes() == [24, 3, 3] and not Path("file").exists()
    cli("prepare-corpus", "again", "--url", f"{url}/c.tar.gz")
    assert sizes("again") == [24, 3, 3]


def test_subset_split_combine_and_fix(corpus, cli):
    cli("prepare-data", "corpus", "all")
    assert "is valid: 30 utterances" in cli("validate-data-dir", "all", "--read-audio")
    Path("speakers").write_text("s3\ns4\n")
    cli("subset-data-dir", "all", "few", "--spk-list", "speakers", "--count", 2, "--pick", "shortest")
    assert ids("few") == ["s3-1", "s4-1"]
    cli("subset-data-dir", "all", "few", "--count", 3)
    assert ids("few") == ["s0-1", "s3-2", "s6-3"]
    cli("subset-data-dir", "all", "few", "--count", 1, "--pick", "last")
    assert ids("few") == ["s9-3"]
    for options, lengths in (([], [6, 9, 6, 9]), (["--per-utt"], [8, 8, 7, 7])):
        cli("split-data-dir", "all", 4, "parts", *options)
        assert [len(ids(f"parts/{index}")) for index in (1, 2, 3, 4)] == lengths
        cli("combine-data-dirs", "joined", "few", *Path("parts").glob("[!.]*"))
        assert all(path.read_bytes() == Path("joined", path.name).read_bytes() for path in Path("all").iterdir())
    Path("all/text").write_text("s9-3 edited\nstranger x\n")
    assert "s0-1 has no transcript" in cli("validate-data-dir", "all", fails=True)
    assert "stranger is not in" in cli("fix-data-dir", "all")
    assert Path("all/text").read_text() == "s9-3 edited\n"
    assert "s9-3 is in two" in cli("combine-data-dirs", "joined", "few", "all", fails=True)


def test_symbols_and_ids(corpus, cli):
    Path("words.txt").write_text("<eps> 0\nA 1\n<unk> 2\n")
    Path("text").write_text("u A B\nv\n")
    assert "text, line 1: B is not in" in cli("sym2int", "-f", "2-", "words.txt", "text", fails=True)
    Path("ids").write_text(cli("sym2int", "-f", "2-", "--map-oov", "<unk>", "words.txt", "text"))
    assert Path("ids").read_text() == "u 1 2\nv\n"
    assert cli("int2sym", "-f", "2-", "words.txt", "ids") == "u A <unk>\nv\n"
    assert cli("int2sym", "-f", "2", "words.txt", "ids") == "u A 2\nv\n"


@pytest.mark.parametrize(
    ("recipe", "name", "expected"),
    [
        ("an4", "an4", [846, 102, 130]),
        ("yesno", "yesno", [27, 3, 29]),
        ("aishell", "aishell_sample", 750),
        ("librispeech", "librispeech", [1519, 360, 300]),
    ],
)
def test_recipes_read_their_corpora(shared_data, tmp_path, cli, recipe, name, expected):
    cli("prepare-corpus", tmp_path, "--corpus", shared_data(name), "--script", root() / f"egs/{recipe}/prepare.py")
    assert expected in (sizes(tmp_path), sum(sizes(tmp_path)))


def test_the_whole_aishell(corpus, cli):
    Path("data_aishell/transcript").mkdir(parents=True)
    for index, name in enumerate(("train", "dev", "test")):
        Path(f"data_aishell/wav/{name}/S{index}").mkdir(parents=True)
        shutil.copy("corpus/s0/1.wav", f"data_aishell/wav/{name}/S{index}/u{index}.wav")
    Path("data_aishell/transcript/aishell_transcript_v0.8.txt").write_text("u0 明天 开会\nu1 好\nu2 路\n")
    cli("prepare-corpus", "data", "--corpus", "data_aishell", "--script", root() / "egs/aishell/prepare.py")
    assert Path("data/train/text").read_text() == "u0 明 天 开 会\n" and sizes() == [1, 1, 1]
