"""Audio in data dirs: lengths, segments, channels, and all that lhotse's manifests can say."""

import json
import tracemalloc
from pathlib import Path

import lhotse
import numpy as np
import pytest
from lhotse import AudioSource, Recording, SupervisionSegment
from sounds import RATE, encoded, likeness, noise, saved, sweep, written

from asr_fst.data import recordings
from asr_fst.data.datadir import DataDir
from asr_fst.features.extraction import read_utterances
from asr_fst.io.audio import read_audio_file
from asr_fst.textio import read_text

SOUND, CALL = sweep(), noise(RATE, 2)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved("call.wav", written(CALL))


def write(path, text):
    saved(path, text.encode())


def utterances(folder="out"):
    return {segment.id: samples for segment, samples, _ in read_utterances(Path(folder))}


def manifest(path):
    return [json.loads(line) for line in read_text(path).splitlines()]


def test_lengths_are_true_and_every_stage_reads_every_format(cli):
    wav = written(SOUND)
    files = {
        "zero.wav": wav[:40] + bytes(4) + wav[44:],
        "piped.flac": encoded(SOUND, "flac", "flac", piped=True),
        "chain.ogg": written(SOUND[:RATE], "OGG") + written(np.c_[sweep(2, 44100), sweep(2, 44100)], "OGG", rate=44100),
        "opus.opus": encoded(SOUND, "ogg", "libopus"),
        "mp3.mp3": written(SOUND, "MP3"),
        "gsm.wav": written(sweep(rate=8000), "WAV", "GSM610", 8000),
        "sphere.sph": written(SOUND, "NIST", "ULAW"),
        "memo.m4a": encoded(SOUND, "ipod", "aac"),
        "film.mp4": encoded(SOUND, "mp4", "aac", video=True),
        "web.webm": encoded(SOUND, "webm", "libopus", piped=True),
    }
    for name, content in files.items():
        write(saved(f"corpus/{name}", content).with_suffix(".txt"), "words")
    cli("prepare-data", "corpus", "out")
    assert "is valid: 10 utterances" in cli("validate-data-dir", "out", "--read-audio")
    for segment, samples, rate in read_utterances(Path("out")):
        assert segment.duration == pytest.approx(3, abs=0.07) and samples.shape[1] == round(segment.duration * rate)
        assert segment.id == "chain" or likeness(samples[0], sweep(rate=rate), 200) > 0.9
    assert utterances()["chain"].shape == (2, pytest.approx(3 * 44100, abs=800))
    by_lhotse = lhotse.load_manifest("out/recordings.jsonl.gz")
    assert all(likeness(by_lhotse[name].load_audio()[0], SOUND) > 0.97 for name in ("opus", "mp3"))


def test_a_video_and_its_sound_track_are_one_utterance(cli):
    saved("corpus/talk.mp4", encoded(SOUND, "mp4", "aac", video=True))
    saved("corpus/talk.wav", written(SOUND))
    write("corpus/talk.txt", "words")
    assert "Warning" not in cli("prepare-data", "corpus", "out")
    assert np.array_equal(utterances()["talk"][0], SOUND)


def test_cut_and_damaged_files_are_named(cli):
    flac = bytearray(written(noise(3 * RATE), "FLAC"))
    saved("cut.flac", flac[:50_000])
    saved("mute.mp4", encoded(None, "mp4", None, video=True))
    for name, message in [("cut.flac", "cut.flac: it is cut short"), ("mute.mp4", "mute.mp4: this has no audio")]:
        write("t.csv", f"call.wav,one\n{name},two\n")
        assert message in cli("prepare-data", "t.csv", "out", fails=True)
        assert "1 utterances" in cli("prepare-data", "t.csv", "out", "--skip-bad")
    saved("bad.flac", flac)
    write("t.csv", "bad.flac,one\n")
    cli("prepare-data", "t.csv", "out")
    flac[50_000] ^= 1
    saved("bad.flac", flac)
    assert "bad.flac: it is cut short or damaged" in cli("prepare-data", "t.csv", "other", fails=True)
    for command in (("validate-data-dir", "out", "--read-audio"), ("compute-fbank", "out", "feats")):
        assert "bad.flac: it is cut short or damaged" in cli(*command, fails=True)
    saved("bad.flac", written(SOUND[:RATE], "FLAC"))
    assert "of 1.00 s, not 1 of 3.00 s" in cli("validate-data-dir", "out", "--read-audio", fails=True)
    assert "its length is not that of its manifest" in cli("compute-fbank", "out", "feats", fails=True)


@pytest.mark.parametrize("form", ["WAV", "FLAC", "MP3", "OGG"])
def test_segments_of_a_long_recording_are_exact_and_cost_one_pass(cli, monkeypatch, form):
    path = saved("long", written(noise(200 * RATE), form))
    whole = np.concatenate(list(read_audio_file(path, RATE)))
    starts = [0, 199 * RATE, *np.random.default_rng(0).integers(199 * RATE, size=60)]
    rows = (f"u{index},long,x,{start / RATE},{start / RATE + 1}\n" for index, start in enumerate(starts))
    write("t.csv", "id,audio,text,start,end\n" + "".join(rows))
    decoded, decode = [], recordings.decode_file
    for module in ("recordings", "audio_sources"):
        monkeypatch.setattr(
            f"asr_fst.data.{module}.decode_file", lambda *a: (decoded.append(len(b[1])) or b for b in decode(*a))
        )
    cli("prepare-data", "t.csv", "out")
    assert sum(decoded) == len(whole)
    decoded.clear()
    tracemalloc.start()
    seen = [np.array_equal(x[0], whole[starts[int(s.id[1:])] :][:RATE]) for s, x, _ in read_utterances(Path("out"))]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert seen == [True] * 62 and sum(decoded) <= len(whole) and peak < whole.nbytes / 4


@pytest.mark.parametrize("names", [("0", "1"), ("A", "b"), ("left", "Right"), ("0.0", "1.0")])
def test_a_channel_column(cli, names):
    write("t.csv", "audio,channel,text\ncall.wav,{},one\ncall.wav,{},two\ncall.wav,,both\n".format(*names))
    cli("prepare-data", "t.csv", "out")
    found = utterances()
    assert np.array_equal(np.r_[found["call-ch0"], found["call-ch1"]], CALL.T) and np.array_equal(found["call"], CALL.T)


def test_channels_that_do_not_exist(cli):
    for cell, message in [("2", "line 2: call-ch2 is on channel 2, but call has only 0, 1"), ("-1", "found '-1'")]:
        write("t.csv", f"audio,channel,text\ncall.wav,{cell},one\n")
        assert message in cli("prepare-data", "t.csv", "out", fails=True)


def test_reco2file_and_channel(cli):
    saved("side.wav", written(CALL[:, 1]))
    write("k/wav.scp", "a call.wav\nb call.wav\ntwo cat call.wav |\npicked echo >> runs; cat side.wav |\n")
    write("k/reco2file_and_channel", "a call A\nb call B\ntwo call 2\npicked call B\n")
    write("k/segments", "a a 0 1\nb b 0 1\ntwo two 0 1\np1 picked 0.5 1\np2 picked 0 0.5\n")
    write("k/text", "a x\nb x\ntwo x\np1 x\np2 x\n")
    cli("prepare-data", "k", "out", "--run-commands")
    found = utterances()
    sides = np.r_[found["a"], found["b"], found["two"], np.c_[found["p2"], found["p1"]]]
    assert np.array_equal(sides, CALL.T[[0, 1, 1, 1]]) and Path("runs").read_text() == "\n\n"
    write("k/reco2file_and_channel", "a call C\n")
    assert "channel, line 1: expected a file and A, B" in cli("prepare-data", "k", "out", "--run-commands", fails=True)


def lhotse_corpus(folder):
    """Recordings with several sources, a command, odd channel ids and transforms; supervisions with every field."""
    left, right = (str(saved(f"{i}.flac", written(noise(RATE, seed=i), "FLAC")).resolve()) for i in range(2))
    sources = [AudioSource("file", [3], left), AudioSource("command", [7], f"cat {right}")]
    plain = Recording.from_file(Path("call.wav").resolve())
    made = [Recording("two", sources, RATE, RATE, 1.0), plain.perturb_volume(0.5), plain.perturb_speed(1.1)]
    made.append(Recording.from_file(saved("sweep.wav", written(np.c_[SOUND, SOUND])).resolve()).resample(8000))
    extras = {"text": "a b", "language": "en", "speaker": "s", "gender": "f", "custom": {"box": {"width": 1}}}
    extras["alignment"] = {"word": [["a", 0.1, 0.2, 0.9]]}
    supervisions = [
        {"id": f"{r.id}-{index}", "recording_id": r.id, "start": 0.1, "duration": 0.1 + 0.2, "channel": channel}
        | extras
        for r in made
        for index, channel in enumerate([r.channel_ids[1], r.channel_ids])
    ]
    for name, items in (("recordings", [r.to_dict() for r in made]), ("supervisions", supervisions)):
        write(f"{folder}/{name}.jsonl", "".join(json.dumps(item) + "\n" for item in items))
    return {r.id: r for r in made}


def test_samples_are_those_of_lhotse(cli):
    made = lhotse_corpus("m")
    cli("prepare-data", "m", "out", "--run-commands")
    cli("validate-data-dir", "out", "--read-audio", "--run-commands")
    found = list(read_utterances(Path("out")))
    assert len(found) == 8
    for s, samples, rate in found:
        recording = made[s.recording_id]
        if s.recording_id == "sweep":
            assert samples.shape[1] == 2400 and likeness(samples[0], sweep(rate=8000)[800:3200]) > 0.999
        else:
            assert np.array_equal(samples, recording.load_audio(s.channel, s.start, s.duration))
        assert rate == recording.sampling_rate


def test_every_tool_keeps_every_field(cli):
    lhotse_corpus("m")
    for command in (
        "prepare-data m a",
        "fix-data-dir a",
        "subset-data-dir a b --count 8",
        "split-data-dir b 2 c --per-utt",
        "combine-data-dirs d c/1 c/2",
        "prepare-corpus e --corpus d",
        "combine-data-dirs f e/train e/dev e/test",
    ):
        cli(*command.split(), "--run-commands")
    for name in ("recordings", "supervisions"):
        assert manifest(f"f/{name}.jsonl.gz") == sorted(manifest(f"m/{name}.jsonl"), key=lambda item: item["id"])


def test_fixing_in_place_keeps_a_backup(cli):
    saved("gone.wav", written(SOUND))
    segments = [SupervisionSegment(name, name, 0, 1, text="x", gender="f") for name in ("call", "gone")]
    DataDir.of([Recording.from_file(f"{s.id}.wav") for s in segments], segments).save("d")
    before = {path.name: path.read_bytes() for path in Path("d").glob("[!.]*")}
    Path("gone.wav").unlink()
    assert "d/.backup/1" in cli("fix-data-dir", "d")
    assert {path.name: path.read_bytes() for path in Path("d/.backup/1").glob("[!.]*")} == before
    assert list(DataDir.load("d").supervisions) == segments[:1]
