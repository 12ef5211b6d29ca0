"""What stands in for an object per utterance gives what those objects would."""

import hashlib
import os
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import soundfile

from asr_fst.data.datadir import DataDir
from asr_fst.data.shard import load_shard
from asr_fst.errors import InputError
from asr_fst.features.fbank import Fbank
from asr_fst.features.feature_dir import write_features
from asr_fst.features.utterances import Utterance
from asr_fst.graph.batch import GraphBatch
from asr_fst.graph.training import TranscriptGraphs
from asr_fst.hmm.hmms import Hmms
from asr_fst.hmm.topology import TOPOLOGIES
from asr_fst.io import fingerprints
from asr_fst.io.fingerprints import Fingerprints
from asr_fst.jobs.shards import select_shard
from asr_fst.lang.cleaning import Cleaner
from asr_fst.lang.lang import Lang
from asr_fst.lang.rules import Rules
from asr_fst.lang.transcripts import Transcripts
from asr_fst.textio import read_transcripts
from asr_fst.train.lengths import needed_frames


@pytest.fixture(autouse=True)
def small_blocks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("asr_fst.textio.BLOCK", 300)


@pytest.mark.parametrize("seed", range(5))
def test_transcripts_are_read_and_cleaned_as_each_would_be_alone(seed):
    rng, cleaner = random.Random(seed), Cleaner(Rules(language="en"))
    pieces = [
        "a",
        "Bé,",
        "well-known",
        "—",
        "5",
        "%",
        "$2",
        "million",
        "[door",
        "slams]",
        "你好。再见",
        "a-word-of-more-than-sixteen-bytes",
    ]
    lines = [f" ü{n}\t" + " ".join(rng.choices(pieces, k=rng.randint(0, 6))) for n in rng.sample(range(99), 60)]
    Path("text").write_text("\ufeff" + "\r\n\r\n".join([*lines, lines[0]]), encoding="utf-8")
    (ids, table), expected = Transcripts.read(Path("text")), dict(sorted(read_transcripts("text").items()))
    assert [(name.decode(), list(table[line])) for line, name in enumerate(ids)] == list(expected.items())
    clean, sentences = table.cleaned(cleaner), list(map(cleaner.sentence, expected.values()))
    assert [list(clean[line]) for line in range(60)] == sentences
    assert clean.counts() == Counter(word for words in sentences for word in words)
    plain = Transcripts.of_blocks(["".join(" ".join(words) + "\n" for words in sentences).encode()])
    assert clean.hashes().tolist() == plain.hashes().tolist()
    assert len(set(clean.hashes())) == len(set(map(tuple, sentences)))
    Path("text").write_text("u a\nv b\nu c\n")
    with pytest.raises(InputError, match="line 3: u appears twice"):
        Transcripts.read(Path("text"))


def shortest_path(fst, start):
    """The fewest arcs from `start` to a final state."""
    states = {start}
    for length in range(len(fst.final)):
        if any(fst.final[state] < np.inf for state in states):
            return length
        states = {dst for state in states for dst in fst.arcs["dst"][fst.offsets[state] : fst.offsets[state + 1]]}


@pytest.mark.parametrize("name", ["ctc", "hmm2", "lr3", "lr3-skip-sil"])
def test_needed_frames_are_those_of_the_shortest_path(cli, name):
    Path("lexicon").write_text("a a\nab a b\nab a b b c\nbba b b a\nc c\n")
    cli("prepare-lang", "--lexicon", "lexicon", "lang")
    rng, graphs = random.Random(0), TranscriptGraphs(lang := Lang.load("lang"))
    lines = [tuple(rng.choices(["a", "ab", "bba", "c"], k=rng.randint(0, 6))) for _ in range(99)]
    table = Transcripts.of_blocks(["".join(" ".join(words) + "\n" for words in lines).encode()])
    exact = GraphBatch.expand(list(map(graphs.graph, lines)), Hmms.for_tokens(TOPOLOGIES[name], lang.num_tokens))
    assert needed_frames(table, graphs, TOPOLOGIES[name]).tolist() == [
        shortest_path(exact.fst, start) for start in exact.spans[:, 0]
    ]


def test_shards_make_up_the_data_dir(cli):
    soundfile.write("a.wav", np.zeros(800), 16000)
    Path("list.csv").write_text(
        "id,audio,text\n" + "".join(f"{'üx'[n % 2]}\\{n % 9}{n},a.wav,w{n}\n" for n in range(60)).replace("ü\\", "ü")
    )
    cli("prepare-data", "list.csv", "data")
    Path("data/text").write_text("".join(f"{line} more\n" for line in Path("data/text").read_text().splitlines()[::-1]))
    whole = DataDir.load("data")
    for count in (1, 7, 70):
        for shard in (f"{index + 1}/{count}" for index in range(count)):
            assert load_shard(Path("data"), shard) == DataDir.of(
                whole.audio.values(), select_shard(whole.segments, shard)
            )


def test_a_shard_refuses_an_utterance_with_two_transcripts(cli):
    soundfile.write("a.wav", np.zeros(800), 16000)
    Path("list.csv").write_text("id,audio,text\nu,a.wav,one\nv,a.wav,two\n")
    cli("prepare-data", "list.csv", "data")
    Path("data/text").write_text("u one\nv two\nu three\n")
    with pytest.raises(InputError, match="line 3: u appears twice"):
        load_shard(Path("data"), "1/2")


def test_a_huge_folder_is_sampled_but_no_new_name_or_edited_list_is_missed(monkeypatch):
    monkeypatch.setattr("asr_fst.io.fingerprints.MOST_WATCHED", 5)
    Path("corpus").mkdir()
    for name in [*(f"{n}.wav" for n in range(40)), "list.csv"]:
        Path("corpus", name).write_text("one")
    prints, seen = Fingerprints(Path("cache.json")), []
    for change in (
        int,
        int,
        lambda: Path("corpus/list.csv").write_text("other"),
        lambda: os.rename("corpus/1.wav", "corpus/1a.wav"),
    ):
        change()
        seen.append(prints.of(Path("corpus")))
    assert seen[0] == seen[1] and len(set(seen)) == 3


def test_features_count_by_their_frames_without_a_look_at_them(monkeypatch):
    frames, seen = np.zeros((900, 80), np.float16), []
    monkeypatch.setattr(
        fingerprints, "file_digest", lambda path: hashlib.sha256(Path(path).read_text().encode()).hexdigest()
    )  # text only
    for value in (0, 0, 1):
        frames[777, 7] = value
        write_features("feats", Fbank(), [Utterance("u", "s", ("a",), 1.0, frames)])
        seen.append(Fingerprints(Path("cache.json")).of(Path("feats")))
    assert seen[0] == seen[1] != seen[2]
