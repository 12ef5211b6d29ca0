import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from lhotse import load_manifest, validate_recordings_and_supervisions

from asr_fst.data.datadir import DataDir
from asr_fst.data.sources import read_source
from asr_fst.errors import InputError
from asr_fst.textio import read_text


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text.encode())


def spans(folder):
    return {s.id: (s.start, s.duration) for s in DataDir.load(folder).supervisions}


def texts(folder):
    return {s.id: s.text for s in load_manifest(f"{folder}/supervisions.jsonl.gz")}


@pytest.fixture
def audio(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a", "b é"):
        soundfile.write(f"{name}.wav", np.zeros(8000), 16000)


def test_case_bad_segments(case, cli):
    case("datadir-bad-segments")
    cli("prepare-data", "data_fixable", "out")
    assert spans("out") == {"s1-a": (0, 0.05), "s1-b": (0.05, 0.15), "s1-c": (0.1, 0.1)}
    manifests = (load_manifest(f"out/{kind}.jsonl.gz") for kind in ("recordings", "supervisions"))
    validate_recordings_and_supervisions(*manifests, read_data=True)
    faults = {
        "data_reversed": ["s1-rev", "0.10, is before its start, 0.15"],
        "data_outside": ["s1-late", "3.00 to 4.00", "0.2 s"],
        "data_no_recording": ["s1-lost", "rec9, which is not in wav.scp"],
    }
    for name, facts in faults.items():
        for output in (cli("prepare-data", name, "bad", fails=True), cli("fix-data-dir", name, "fixed")):
            assert all(fact in output for fact in [f"{name}/segments, line 2", *facts])
        assert list(spans("fixed")) == ["s1-a"] and not Path("bad").exists()


def test_case_sample_rate(case, cli):
    case("datadir-sample-rate")
    output = cli("prepare-data", "data", "out")
    assert "16000 Hz, but not s1-c (8000 Hz)" in output and "s1-d (2 channels)" in output
    found = [(r.sampling_rate, r.load_audio().shape) for r in load_manifest("out/recordings.jsonl.gz")]
    assert found == [(16000, (1, 800)), (16000, (1, 800)), (8000, (1, 400)), (16000, (2, 800))]
    assert set(spans("out").values()) == {(0, 0.05)}


def test_case_text_quirks(case, cli):
    case("datadir-text-quirks")
    cli("prepare-data", "data", "out")
    assert texts("out") == {"s1-a": "UP", "s1-b": "GO NOW", "s1-c": "WE GO", "s1-d": ""}
    assert set(DataDir.load("out").speakers.values()) == {"s1"}


@pytest.mark.parametrize(
    "table",
    [
        'audio,text\na.wav,"yes, ""sir"""\nb é.wav,NA\n',
        '\ufeffMy corpus\r\n\r\nTranscript ;Notes;File Name\r\n"yes, ""sir""";;a.wav\r\n;;\r\nNA;x;b é.wav\r\n',
        'client_id\tpath\tsentence\ns\ta.wav\tyes, "sir"\ns\tb é.wav\tNA\n',
        'a.wav|yes, "sir"\nb é.wav|NA',
        'audio,text\n"a.wav" , "yes,\n""sir"""\naudio,text\nb é.wav,NA\nb é.wav,NA\n',
    ],
)
def test_tables_as_people_save_them(audio, cli, table):
    write("t.csv", table)
    cli("prepare-data", "t.csv", "out")
    assert texts("out") == {"a": 'yes, "sir"', "b_é": "NA"}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("audio,text\na.wav,yes, sir\n", "line 2: 3 cells, not 2"),
        ('audio,text\na.wav,"yes\nb é.wav,no\n', "line 2: the quotation marks"),
        ("audio,text\na.wav,yes\nc.wav,no\n", "line 3: the audio file c.wav does not exist"),
        ("audio,text\na.wav,yes\na.wav,no\n", "line 3: a appears twice"),
        ("audio,text\nt.csv,yes\n", "t.csv: this cannot be read as audio"),
        ("audio,text,start\na.wav,yes,nan\n", "impossible times"),
        ("audio,text,start,end\na.wav,yes,,0.2\n", "no start"),
        ("one,two\n1,2\n", "no header"),
    ],
)
def test_faulty_tables(audio, cli, table, message):
    write("t.csv", table)
    assert message in cli("prepare-data", "t.csv", "out", fails=True)


def test_table_with_times(audio, cli):
    write("t.csv", "audio;text;start;end\na.wav;one;0;0,25\na.wav;two;0,25;\n")
    cli("prepare-data", "t.csv", "out")
    assert spans("out") == {"a-00000000": (0, 0.25), "a-00000250": (0.25, 0.25)}


def test_folder_of_audio(audio, cli):
    write("c/ann lee/1.txt", "two\r\nlines\r\n")
    write("c/bob/1.lab", "one")
    write("c/bob/._1.wav", "a resource fork")
    for name in ("ann lee/1.flac", "bob/1.WAV", "bob/2.wav"):
        soundfile.write(f"c/{name}", np.zeros(800), 8000)
    assert "beside bob-2" in cli("prepare-data", "c", "out")
    assert texts("out") == {"ann_lee-1": "two lines", "bob-1": "one"}
    assert DataDir.load("out").speakers == {"ann_lee-1": "ann_lee", "bob-1": "bob"}


def test_commands_run_only_when_asked(audio, cli, monkeypatch, tmp_path):
    write("k/wav.scp", "u touch ran && cat a.wav |\n")
    write("k/text", "u hello\n")
    assert "--run-commands" in cli("prepare-data", "k", "out", "--skip-bad", fails=True)
    assert not Path("ran").exists()
    cli("prepare-data", "k", "out", "--run-commands")
    assert "--run-commands" in cli("prepare-data", "out", "again", fails=True)
    monkeypatch.chdir("k")
    assert DataDir.load(tmp_path / "out").recordings["u"].load_audio().shape == (1, 8000)


def test_lhotse_manifests(audio, cli):
    source = {"type": "file", "channels": [0], "source": "a.wav"}
    recording = {"id": "r", "sources": [source], "sampling_rate": 16000, "num_samples": 8000, "duration": 0.5}
    supervision = {"id": "u", "recording_id": "r", "start": 0.1, "duration": 0.2, "channel": 0, "text": "hi"}
    write("m/x_recordings_train.jsonl", json.dumps(recording))
    write("m/x_supervisions_train.jsonl", json.dumps(supervision))
    cli("prepare-data", "m", "out")
    assert spans("out") == {"u": (0.1, 0.2)}
    write("m/x_supervisions_train.jsonl", json.dumps(supervision) + "\n{}")
    assert "line 2: this is not a line of" in cli("prepare-data", "m", "out", fails=True)


def test_a_users_files_in_a_data_dir_stay(audio, cli):
    write("t.csv", "a.wav,yes\n")
    cli("prepare-data", "t.csv", "out")
    write("out/notes.txt", "mine")
    cli("prepare-data", "t.csv", "out")
    assert Path("out/notes.txt").read_text() == "mine"
    write("out/wav.scp", "a a.wav\n")
    assert "this is a Kaldi data dir" in cli("prepare-data", "t.csv", "out", fails=True)


def test_damaged_inputs_are_read_or_refused(audio, cli):
    """Any other exception fails the test."""
    write("t.csv", 'id,audio,text,start,end\nu,a.wav,"x, y",0,0.2\n')
    for name, content in {"wav.scp": "r a.wav\n", "text": "u x\n", "segments": "u r 0 0.2\n"}.items():
        write(f"k/{name}", content)
    cli("prepare-data", "k", "m")
    for name in ("recordings", "supervisions"):
        write(f"j/{name}.jsonl", read_text(f"m/{name}.jsonl.gz"))
    rng, refused = np.random.default_rng(0), 0
    for path in [Path("t.csv"), *sorted(Path("k").iterdir()), *sorted(Path("j").iterdir())]:
        clean = path.read_text()
        for _ in range(60):
            at = rng.integers(len(clean))
            path.write_text(clean[:at] + rng.choice(list('",\n -9e[]')) + clean[at + rng.integers(3) :])
            try:
                assert len(read_source(path if path.suffix == ".csv" else path.parent)) >= 1
            except InputError:
                refused += 1
        path.write_text(clean)
    assert refused > 100
