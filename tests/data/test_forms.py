"""The forms of a corpus that other toolkits and public data sets have."""

import gzip
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from lhotse import CutSet, Recording, RecordingSet, SupervisionSegment, SupervisionSet, load_manifest
from sounds import saved, written

from asr_fst.data.datadir import DataDir
from asr_fst.data.sources import read_source
from asr_fst.errors import InputError
from asr_fst.features.extraction import read_utterances
from asr_fst.io.ark_audio import ArkEntry
from asr_fst.io.fingerprints import Fingerprints

RATE = 8000
SOUND = np.random.default_rng(0).integers(-9000, 9000, (4 * RATE, 2)).astype(np.float32) / 32768


def write(path, content):
    saved(path, content.encode() if isinstance(content, str) else content)


def encoded(samples, form="WAV"):
    return written(samples, form, rate=RATE)


def spans(folder="out"):
    return sorted((round(s.start, 3), round(s.duration, 3), s.text) for s in DataDir.load(folder).supervisions)


def texts(folder="out"):
    return {s.id: s.text for s in DataDir.load(folder).supervisions}


def samples(folder="out"):
    return {s.id: found for s, found, _ in read_utterances(Path(folder))}


def skipped(folder):
    rows = (line.split("\t") for line in Path(folder, "skipped.txt").read_text().splitlines())
    return sorted((name, cause.partition(":")[0]) for name, cause in rows)


@pytest.fixture(autouse=True)
def four_seconds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("a.wav", encoded(SOUND[:, 0]))


@pytest.mark.parametrize(
    ("name", "file"), [("table-duration-ignored", "table.csv"), ("table-json-lines", "train_manifest.json")]
)
def test_cases_with_offsets(case, cli, name, file):
    case(name)
    cli("prepare-data", file, "out")
    assert spans() == [(0, 1, "one two"), (2, 1.5, "three four")]


def test_case_bare_ids(case, cli):
    case("table-bare-ids")
    cli("prepare-data", "metadata.csv", "out")
    assert texts() == {"clip1": "Put it down, please.", "clip2": "The lamp is on."}


@pytest.mark.parametrize(
    ("header", "cells", "span"),
    [
        ("offset,duration", "1,1.5", (1, 1.5)),
        ("Start (s),Duration (s)", "1,1.5", (1, 1.5)),
        ("start_ms,end_ms", "1000,2500", (1, 1.5)),
        ("start_sample,end_sample", "8000,20000", (1, 1.5)),
        ("onset,offset", "1,2.5", (1, 1.5)),
        ("start,end", "00:00:01,0:02.5", (1, 1.5)),
        ("start,end,duration", "1,2.5,4", (1, 1.5)),
        ("offset,duration", "1,", (1, 3)),
        ("duration", "1.5", (0, 1.5)),
        *(("duration", length, (0, 4)) for length in ("3.95", "4.04", "4000", "32000", "0")),
    ],
)
def test_columns_of_times(cli, header, cells, span):
    write("t.csv", f"audio,{header},text\na.wav,{cells},x\n")
    cli("prepare-data", "t.csv", "out")
    assert spans() == [(*span, "x")]


def test_a_length_in_whole_seconds_cuts_nothing(cli):
    write("b.wav", encoded(SOUND[: int(3.4 * RATE), 0]))
    write("t.csv", "audio,duration,text\nb.wav,3,x\n")
    cli("prepare-data", "t.csv", "out")
    assert spans() == [(0, 3.4, "x")]


def test_times_that_cannot_be_right(cli):
    write("t.csv", "audio,duration,text\na.wav,9,x\n")
    assert "line 2: a, 0.00 to 9.00, is outside" in cli("prepare-data", "t.csv", "out", fails=True)
    write("t.csv", "id,audio,t0,t1,text\nu,a.wav,0,1,x\nv,a.wav,1,2,y\n")
    assert "other words for the audio of v" in cli("prepare-data", "t.csv", "out")


def test_nemo_manifests_in_a_folder(cli):
    def lines(*rows):
        return "\ufeff" + "\r\n\r\n".join(json.dumps({"audio_filepath": "audio/a.wav", **row}) for row in rows)

    write("c/audio/a.wav", encoded(SOUND[:, 0]))
    write("c/train_manifest.json", lines({"offset": 1, "duration": 1, "text": 'é\n"b"', "speaker": 7}))
    write("c/val_manifest.jsonl.gz", gzip.compress(lines({"offset": None, "duration": 4.0, "text": 12}).encode()))
    write("c/test_manifest.json", lines({"offset": 3, "text": "z", "pred_text": "no"}))
    write("c/info.json", '{\n "name": "mine"\n}')
    write("c/speakers.csv", "name,age\nann,30\n")
    cli("prepare-corpus", "d", "--corpus", "c")
    assert [spans(f"d/{n}") for n in ("train", "dev", "test")] == [[(1, 1, 'é "b"')], [(0, 4, "12")], [(3, 1, "z")]]
    assert list(DataDir.load("d/train").speakers.values()) == ["7"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"audio_filepath": "a.wav", "text": "x"', "line 1: this is not the JSON object"),
        ('{"audio_filepath": "a.wav", "text": null}', "a.wav has no transcript"),
        ('{"audio_filepath": ["a.wav"], "text": "x"}', "its audio_filepath is neither"),
        ('{"audio_filepath": "a.wav", "text": "\\ud800"}', "not the JSON object"),
        ('{"audio_filepath": "a.wav", "text": "x", "offset": NaN}', "impossible times"),
        ('[{"audio_filepath": "a.wav", "text": "x"}]', "one JSON value"),
    ],
)
def test_faulty_json(cli, line, message):
    write("m.json", line)
    assert message in cli("prepare-data", "m.json", "out", fails=True)


@pytest.mark.parametrize(
    "table",
    [
        'LJ1|"In 1455."|"In fourteen fifty-five."\nLJ.2|he said, "go|he said, "go\n',
        'LJ1|"In fourteen fifty-five."|\nLJ.2|he said, "go\n',
        'wavs/LJ1.wav|"In 1455."|"In fourteen fifty-five."\nwavs/LJ.2.wav|he said, "go|he said, "go\n',
        'id,text\nLJ1,"""In fourteen fifty-five."""\nLJ.2,"he said, ""go"\n',
        'LJ1\t"""In fourteen fifty-five."""\nLJ.2\the said, "go\n',
    ],
)
def test_ljspeech_and_other_bare_names(cli, table):
    write("c/LJSpeech-1.1/metadata.csv", table)
    for name in ("wavs/LJ1.wav", "wavs/LJ.2.wav", "old/LJ1.wav"):
        write(f"c/LJSpeech-1.1/{name}", encoded(SOUND[: RATE if "wavs" in name else 99, 0]))
    cli("prepare-data", "c/LJSpeech-1.1", "out")
    assert spans() == [(0, 1, '"In fourteen fifty-five."'), (0, 1, 'he said, "go')]
    assert "2 utterances are too few" in cli("prepare-corpus", "d", "--corpus", "c", fails=True)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("a|good morning|ann\n", "name them in a header"),
        ("a|0|good morning\na|0|good night\n", "name them in a header"),
        ("a|x\nb|y\n", "line 2: there is no audio file named b"),
        ("twice|x\n", "could be"),
    ],
)
def test_bare_names_that_are_unclear(cli, table, message):
    for folder in ("one", "two"):
        write(f"{folder}/twice.wav", encoded(SOUND))
    write("metadata.csv", table)
    assert message in cli("prepare-data", "metadata.csv", "out", fails=True)


@pytest.fixture
def cuts():
    write("two.wav", encoded(SOUND))
    times = {"u": (0.12345, 1, 0), "v": (1.5, 1, 0), "w": (1.2, 2.5, 1)}
    segments = [SupervisionSegment(name, "two", *rest, text=name, gender="f") for name, rest in times.items()]
    recordings = RecordingSet.from_recordings([Recording.from_file("two.wav")])
    whole = CutSet.from_manifests(recordings, SupervisionSet.from_segments(segments))
    return whole, whole.trim_to_supervisions(keep_overlapping=False).to_eager()


@pytest.mark.parametrize("form", ["whole", "trimmed", "overlapping", "windows", "padded", "joined"])
def test_cuts_give_the_samples_that_lhotse_gives(cli, cuts, form):
    whole, trimmed = cuts
    made = {
        "whole": lambda: whole,
        "trimmed": lambda: trimmed,
        "overlapping": lambda: whole.trim_to_supervisions(keep_all_channels=True),
        "windows": lambda: whole.cut_into_windows(0.7),
        "padded": lambda: trimmed.pad(5, direction="both"),
        "joined": lambda: CutSet.from_cuts([trimmed[0].append(trimmed[1]).append(trimmed[2])]),
    }
    Path("c").mkdir()
    made[form]().to_file("c/x_cuts_train.jsonl.gz")
    cli("prepare-data", "c", "out")
    found = samples()
    assert texts() == {name: name for name in "uvw"} and {s.gender for s in DataDir.load("out").supervisions} == {"f"}
    assert all(np.array_equal(found[cut.supervisions[0].id], cut.load_audio()) for cut in trimmed)


def test_cuts_without_audio_of_their_own(cli, cuts):
    _, (first, second, third) = cuts
    lines = [first.to_dict() | {"recording": None}, first.mix(second).to_dict(), third.to_dict()]
    write("cuts.jsonl", "".join(json.dumps(line) + "\n" for line in lines))
    output = cli("prepare-data", "cuts.jsonl", "out", "--skip-bad")
    assert "has no recording" in output and "mixes recordings" in output and len(texts()) == 1


STM = """;; CATEGORY "0" "" ""
;; LABEL "O" "Overall" "Overall"

call A ann 0.5 1 <O,F> i { do / @ } know { @ / uh } (th-) {this / { that / it }} <unk>
call B bob 0 1.5 and/or (%HESITATION) yes
call A ann 1 2 <O,F> IGNORE_TIME_SEGMENT_IN_SCORING
call A inter_segment_gap 2 3 <o,,unknown>
Test.2009\tNA\tcy\t1.0\t3.0\t<F0_M> {NOISE} the(2) end (Test.2009-1.0-3.0-F0_M-S1)
"""


def test_stm_files_with_the_audio_beside_their_folder(cli):
    write("c/sph/call.sph", encoded(SOUND, "NIST"))
    write("c/sph/Test.2009.flac", encoded(SOUND[:, 1], "FLAC"))
    write("c/stm/call.stm", STM[: STM.index("Test.2009")])
    write("c/stm/Test.2009.stm", STM[STM.index("Test.2009") :])
    cli("prepare-data", "c", "out")
    assert spans() == [
        (0, 1.5, "and/or %HESITATION yes"),
        (0.5, 0.5, "i do know th- this <unk>"),
        (1, 2, "{NOISE} the end"),
    ]
    found = samples()
    assert np.array_equal(found["call-A-00000500-ann"][0], SOUND[RATE // 2 : RATE, 0])
    assert np.array_equal(found["call-B-00000000-bob"][0], SOUND[: 3 * RATE // 2, 1])
    assert cli("prepare-corpus", "d", "--corpus", "c").count("1 utterances") == 3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a 1 ann 0 one", "expected a file, a channel"),
        ("a 1 ann 0 1 { one / two", "these alternatives"),
        ("two left ann 0 1 one", "expected a channel"),
        ("two C ann 0 1 one", "has only 0, 1"),
        ("b 1 ann 0 1 one", "no audio file named b"),
    ],
)
def test_faulty_stm(cli, line, message):
    write("two.wav", encoded(SOUND))
    write("x.stm", f";; comment\n{line}\n")
    assert message in (output := cli("prepare-data", "x.stm", "out", fails=True)) and "x.stm, line 2" in output


def common_voice(folder, **tables):
    """A clip is named after its speaker, a letter, and its sentence, a digit."""
    sentences = ['"Ja."', 'Sie sagte: "Nein', "„Wo?“", "NA", "Vier.", "vier!", "Sechs.", ""]
    header = "client_id\tpath\tsentence_id\tsentence\tsentence_domain\tup_votes\tdown_votes\tage\tlocale\tsegment\n"
    for table, clips in {"invalidated": "z0", "other": "z1", **tables}.items():
        rows = (f"{c[0]}\t{c}.mp3\tf00\t{sentences[int(c[1])]}\t\t2\t0\t\tde\t\n" for c in clips.split())
        write(f"{folder}/{table}.tsv", header + "".join(rows))
        for clip in clips.split():
            write(f"{folder}/clips/{clip}.mp3", encoded(SOUND[:2000, 0], "MP3"))
    write(f"{folder}/clip_durations.tsv", "clip\tduration[ms]\n")


def sets():
    return [" ".join(texts(f"d/{name}")) for name in ("train", "dev", "test")]


@pytest.mark.parametrize("named", ["c", "c/cv-corpus-17.0", "c/cv-corpus-17.0/de"])
def test_common_voice_keeps_its_split(cli, named):
    validated = "a0 a1 a7 b0 b2 c3 d4"
    common_voice("c/cv-corpus-17.0/de", train="a0 a1 a7 b2", dev="c3", test="d4", validated=validated)
    cli("prepare-corpus", "d", "--corpus", named)
    assert sets() == ["a0 a1 b2", "c3", "d4"] and skipped("d") == [("a7.mp3", "no transcript")]
    assert list(texts("d/train").values()) == ['"Ja."', 'Sie sagte: "Nein', "„Wo?“"]
    assert list(DataDir.load("d/train").speakers.values()) == ["a", "a", "b"]


def test_small_languages_of_common_voice(cli):
    validated = "a0 a1 a3 a5 b0 b1 b4 c0 c3 d1 d4 e0"
    common_voice("c/cy", train="a0 b1", dev="c3", test="d4", validated=validated)
    assert "only 2 of 12" in cli("prepare-corpus", "d", "--corpus", "c")
    assert sets() == ["a0 a1 b0 b1 e0", "c3", "d4"]
    common_voice("c/cy", train="", dev="", test="", validated=validated)
    cli("prepare-corpus", "d", "--corpus", "c")
    assert sorted(" ".join(sets()).split()) == validated.split()
    common_voice("c/eu", validated="a0")
    assert "of cy, eu" in cli("prepare-corpus", "d", "--corpus", "c", fails=True)


def test_other_files_do_not_displace_a_corpus(cli):
    for name in "abc":
        write(f"c/{name}.wav", encoded(SOUND))
        write(f"c/{name}.txt", name)
        write(f"c/{name}.json", json.dumps({"file": f"{name}.wav"}))
    cli("prepare-corpus", "d", "--corpus", "c")
    assert sorted(sets()) == ["a", "b", "c"]
    common_voice("e/de", validated="a0 b1 c2 d3")
    write("e/train.csv", "".join(f"de/clips/{clip}.mp3,x\n" for clip in ("a0", "b1", "c2")))
    assert cli("prepare-corpus", "d", "--corpus", "e").count("1 utterances") == 3


def test_audio_in_an_archive(cli, monkeypatch):
    wav, flac = encoded(SOUND[:RATE]), encoded(SOUND[RATE:, 0], "FLAC")
    write("it's.ark", b"u " + wav + b"v AUDIO\2" + len(flac).to_bytes(2, "little") + flac + b"w \0BFM ")
    entries = f"u it's.ark:2\nv it's.ark:{len(wav) + 4}\nw it's.ark:{len(wav) + len(flac) + 14}\nx it's.ark:3\n"
    write("k/wav.scp", entries)
    write("k/text", "u 1\nv 2\nw 3\nx 4\n")
    assert "it holds features" in cli("prepare-data", "k", "out", fails=True)
    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "run", None)
        cli("prepare-data", "k", "out", "--skip-bad")
        cli("validate-data-dir", "out", "--read-audio")
        found = samples()
    assert np.array_equal(found["u"], SOUND[:RATE].T) and np.array_equal(found["v"][0], SOUND[RATE:, 0])
    assert all(np.array_equal(r.load_audio(), found[r.id]) for r in load_manifest("out/recordings.jsonl.gz"))
    write("it's.ark", b"u " + wav[:-10])
    assert "cut short" in cli("compute-fbank", "out", "feats", fails=True)
    assert not any(ArkEntry.of_command(f"tail -c +3 {p} | head -c 9") for p in ("a; b", "$(b)", "'a'; 'b'", "a b"))


def test_an_archive_that_kaldi_wrote(cli, need):
    need(shutil.which("wav-copy"), "Kaldi")
    write("two.wav", encoded(SOUND))
    write("in.scp", "a a.wav\ntwo two.wav\n")
    write("k/text", "a x\ntwo y\n")
    subprocess.run(["wav-copy", "scp:in.scp", "ark,scp:k/wav.ark,k/wav.scp"], check=True, capture_output=True)
    cli("prepare-data", "k", "out")
    assert np.array_equal(samples()["a"][0], SOUND[:, 0]) and np.array_equal(samples()["two"], SOUND.T)


def test_what_is_left_out_is_summed_up_and_listed(cli):
    write("bad.wav", "no audio")
    write("k/wav.scp", "a a.wav\ngone gone.wav\nbad bad.wav\n")
    places = {f"g{i:02}": "gone 0 1" for i in range(40)} | {"b": "bad 0 1", "late": "a 7 8", "odd": "a x"}
    good = dict.fromkeys("uvw", "a 0 1")
    write("k/segments", "".join(f"{name} {place}\n" for name, place in (places | good | {"mute": "a 0 1"}).items()))
    write("k/text", "".join(f"{name} x\n" for name in places | good))
    output = cli("prepare-corpus", "d", "--corpus", "k", "--skip-bad")
    assert "missing audio: 40 of 47 left out" in output and "44 left out; the list is in d/skipped.txt" in output
    assert len(output.splitlines()) < 12
    others = [("late", "bad times"), ("mute", "no transcript"), ("odd", "malformed entry")]
    assert skipped("d") == [("b", "unreadable audio"), *((f"g{i:02}", "missing audio") for i in range(40)), *others]
    cli("prepare-data", "k", "out", "--skip-bad")
    assert skipped("out") == skipped("d")
    cli("prepare-corpus", "d", "--corpus", "out")
    assert not list(Path("d").rglob("skipped.txt"))


def test_damaged_lists_are_read_or_refused(cuts):
    """Any other exception fails the test."""
    write("call.wav", encoded(SOUND))
    clean = {
        "x.stm": STM[: STM.index("Test.2009")],
        "m.json": '{"audio_filepath": "a.wav", "offset": 0.5, "duration": 1.5, "text": "x"}',
        "metadata.csv": "a|No. 1|Number one\ncall|x|x",
        "cuts.jsonl": json.dumps(cuts[1][0].pad(3).to_dict()),
    }
    rng, refused = np.random.default_rng(0), 0
    for name, text in clean.items():
        for at in rng.integers(len(text), size=100):
            write(name, text[:at] + rng.choice(list('",\n -9e[]{|:/')) + text[at + rng.integers(3) :])
            try:
                assert len(read_source(Path(name))) >= 1
            except InputError:
                refused += 1
    assert 100 < refused < 400


def test_a_changed_archive_changes_the_fingerprint(cli):
    write("k/a.ark", b"u " + encoded(SOUND))
    write("k/wav.scp", "u a.ark:2\n")
    write("k/text", "u x\n")
    cli("prepare-data", "k", "out")
    before = Fingerprints(Path("cache.json")).of_audio(Path("out"))
    write("k/a.ark", b"u " + encoded(SOUND[:RATE]))
    assert Fingerprints(Path("cache.json")).of_audio(Path("out")) != before
