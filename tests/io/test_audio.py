import io
import os
import signal
import struct
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
from sounds import RATE, encoded, likeness, noise, saved, sweep, written

from asr_fst.data.audio_sources import describe
from asr_fst.errors import InputError
from asr_fst.io.audio import count_channels, read_audio_file, read_pcm

SOUND = sweep()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Trickle(io.BytesIO):
    """A pipe that gives a few bytes at a time."""

    def read1(self, count):
        return super().read1(min(count, 333))


def by_name(content, name="sound", channel=None):
    return np.concatenate([SOUND[:0], *read_audio_file(saved(name, content), RATE, channel)])


def piped(content, channel=None):
    return np.concatenate([SOUND[:0], *read_pcm(Trickle(content), RATE, 1, RATE, channel)])


both_ways = pytest.mark.parametrize("read", [by_name, piped])


@both_ways
@pytest.mark.parametrize(
    "kind",
    [f"WAV {subtype}" for subtype in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW")]
    + ["WAVEX PCM_16", "WAVEX PCM_24", "WAVEX FLOAT", "RF64 PCM_16", "W64 PCM_16", "WAV PCM_16 BIG"]
    + ["FLAC PCM_16", "FLAC PCM_24", "NIST PCM_16", "NIST PCM_16 BIG", "NIST ULAW", "AIFF PCM_24", "AU PCM_16"],
)
def test_samples_are_those_of_libsndfile(read, kind, caplog):
    form, subtype, *endian = kind.split()
    samples = np.random.default_rng(0).uniform(-1, 1, (50_001, 3))
    content = written(samples, form, subtype, endian=endian[0] if endian else None)
    expected = soundfile.read(io.BytesIO(content), dtype="float32")[0]
    assert np.array_equal(read(content), expected.mean(axis=1))
    assert np.array_equal(read(content, channel=2), expected[:, 2]) and not caplog.text
    with pytest.raises(InputError, match="no channel 3: the audio has 3"):
        read(content, channel=3)
    assert count_channels(saved("counted", content)) == 3


def test_eight_channels_in_planes():
    samples = np.outer(SOUND, np.arange(1, 9) / 8)
    assert likeness(by_name(written(samples, "OGG")), SOUND) > 0.99


@both_ways
@pytest.mark.parametrize(
    ("form", "codec", "options"),
    [
        ("mp3", "libmp3lame", {}),
        ("mp3", "libmp3lame", {"piped": True}),
        ("ogg", "libopus", {}),
        ("webm", "libopus", {"piped": True}),
        ("flac", "flac", {"piped": True}),
        ("wav", "adpcm_ms", {"piped": True}),
        ("matroska", "flac", {"video": True}),
    ],
)
def test_encoded_audio_and_video(read, form, codec, options, caplog):
    found = read(encoded(SOUND, form, codec, **options))
    assert 0 <= len(found) - len(SOUND) < 0.15 * RATE and likeness(found, SOUND, 1200) > 0.97 and not caplog.text


@pytest.mark.parametrize(("form", "video"), [("adts", False), ("ipod", False), ("mp4", True), ("mpegts", True)])
def test_aac_files(form, video, caplog):
    found = by_name(content := encoded(SOUND, form, "aac", video=video))
    assert 0 <= len(found) - len(SOUND) < 0.15 * RATE and likeness(found, SOUND, 1200) > 0.97 and not caplog.text
    if form == "ipod":  # Its index is at its end.
        with pytest.raises(InputError, match="standard input: .* that a pipe can carry"):
            piped(content)


def test_a_variable_rate_mp3_without_its_length():
    """Its loud start has a high bit rate, from which the length would be guessed too short."""
    samples = np.r_[noise(RATE), SOUND / 8]
    content = written(samples, "MP3", bitrate_mode="VARIABLE", compression_level=0.3)
    second_frame = content.index(content[:2], content.index(b"Xing"))
    assert 0 <= len(by_name(content[second_frame:])) - len(samples) < 0.15 * RATE


@both_ways
def test_gsm(read):
    content = written(sweep(rate=8000), "WAV", "GSM610", 8000)
    assert likeness(found := read(content), SOUND) > 0.9 and len(found) == pytest.approx(len(SOUND), abs=640)


def test_sphere_with_shorten():
    def rice(value, bits):
        return "0" * (value >> bits) + "1" + format(value % (1 << bits), f"0{bits}b")

    numbers = (SOUND[: 256 * 100] * 32768).astype(int)
    bits = "".join(rice(9, 2) + rice(value, 9) for value in (5, 1, 256, 0, 0, 0))  # type, channels, block size, ...
    for block in np.diff(numbers, prepend=0).reshape(-1, 256).tolist():
        bits += rice(1, 2) + rice(10, 3) + "".join(rice(2 * d if d >= 0 else -2 * d - 1, 11) for d in block)
    bits += rice(4, 2)
    bits += "0" * (-len(bits) % 32)
    header = (
        f"NIST_1A\n   1024\nchannel_count -i 1\nsample_rate -i {RATE}\nsample_n_bytes -i 2\nsample_count -i 25600\n"
        "sample_byte_format -s2 01\nsample_coding -s26 pcm,embedded-shorten-v2.00\nend_head\n"
    )
    content = header.encode().ljust(1024) + b"ajkg\2" + int(bits, 2).to_bytes(len(bits) // 8, "big")
    assert np.array_equal(by_name(content), SOUND[: len(numbers)])


def test_chained_ogg_whose_rate_channels_and_codec_change(caplog):
    stereo = np.c_[sweep(rate=44100), sweep(rate=44100)]
    links = [written(SOUND, "OGG"), written(SOUND, "OGG"), written(stereo, "OGG", rate=44100)]
    found = by_name(b"".join([*links, encoded(SOUND, "ogg", "libopus")]))
    assert len(found) == pytest.approx(4 * len(SOUND), abs=800) and not caplog.text
    starts = [max(index * len(SOUND) - 800, 0) for index in range(4)]
    assert all(likeness(found[start:], SOUND[: 2 * RATE], 1600) > 0.98 for start in starts)
    assert len(piped(b"".join(links[:2]))) == pytest.approx(2 * len(SOUND), abs=800)
    with pytest.raises(InputError, match="changes its rate, channels or codec"):
        piped(b"".join(links))


@pytest.mark.parametrize("seconds", [0.05, 0.5, 40])
def test_links_of_any_length(seconds):
    links = [written(noise(round(seconds * rate)), "OGG", rate=rate) for rate in (RATE, 8000, 32000, RATE)]
    assert len(by_name(b"".join(links))) == pytest.approx(4 * seconds * RATE, abs=1200)


@both_ways
@pytest.mark.parametrize("size", [0, 2, 20_001, 96_036, 0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF])
def test_a_wav_header_that_was_never_finished(read, size, caplog):
    content = written(SOUND)
    content = content[:4] + bytes(4) + content[8:40] + struct.pack("<I", size) + content[44:]
    assert np.array_equal(read(content), SOUND) and not caplog.text


@both_ways
def test_what_follows_a_wavs_samples(read):
    for after in (b"LIST" + struct.pack("<I", 2000) + b"x" * 2000, b"bext\4\0\0\0abcd", b"TAG" + b"x" * 125):
        assert np.array_equal(read(written(SOUND) + after), SOUND)
    odd = written(SOUND[:999], "WAV", "PCM_24") + b"id3 " + struct.pack("<I", 900) + b"ID3".ljust(900, b"x")
    assert np.array_equal(read(odd), SOUND[:999])
    assert len(read(written(SOUND[:0]))) == 0


@pytest.mark.parametrize(
    ("form", "codec"), [("wav", "pcm_s16le"), ("flac", "flac"), ("mp3", "libmp3lame"), ("webm", "libopus")]
)
def test_a_cut_file_is_read_with_a_warning(form, codec, caplog):
    content = encoded(SOUND, form, codec)
    assert RATE / 2 < len(by_name(content[: len(content) // 2], "half")) < 2 * RATE
    assert "half: " in caplog.text and "cut short" in caplog.text


@pytest.mark.parametrize(("form", "codec"), [("flac", "flac"), ("ogg", "libopus")])
def test_damage_is_named_and_the_rest_is_read(form, codec, caplog):
    content = bytearray(encoded(SOUND, form, codec, piped=True))
    content[len(content) // 2] ^= 1
    found = by_name(content)
    assert "damaged" in caplog.text and likeness(found[-8000:], SOUND[-8000:]) > 0.97


def test_an_aiff_size_that_is_a_placeholder(caplog):
    content = bytearray(written(SOUND, "AIFF"))
    struct.pack_into(">I", content, content.index(b"COMM") + 10, 0x7F000000 // 2)
    struct.pack_into(">I", content, content.index(b"SSND") + 4, 0x7F000008)
    assert np.array_equal(by_name(content), SOUND) and not caplog.text


def test_what_is_not_audio():
    for content, message in [
        (b"", "it is empty"),
        (b"some words\n" * 50, "no known format"),
        (written(SOUND)[:30], "cannot be read as audio"),
        (encoded(None, "mp4", None, video=True), "no audio stream"),
        (written(SOUND * np.nan, "WAV", "FLOAT"), "NaN"),
        (written(noise(9, 300)), "300 channels"),
        (written(SOUND, rate=50), "the sample rate is 50 Hz"),
    ]:
        with pytest.raises(InputError, match=f"x.mp3: .*{message}"):
            by_name(content, "x.mp3")


def test_a_file_is_only_ever_its_own_bytes():
    saved("other.mp3", encoded(SOUND, "mp3", "libmp3lame"))
    lists = {
        "list.wav": b"ffconcat version 1.0\nfile other.mp3\n",
        "list.m3u8": b"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\nother.mp3\n#EXT-X-ENDLIST\n",
    }
    for name, content in lists.items():
        with pytest.raises(InputError, match="cannot be read as audio"):
            by_name(content, name)
    for name in ("http:x.wav", "concat:other.mp3", "file:other.mp3", "a%d.png", "é 100%.flac", os.fsdecode(b"\xff")):
        assert np.array_equal(by_name(written(-SOUND, "FLAC"), name), -SOUND)


def test_damaged_files_are_read_or_refused():
    """Any other exception fails the test."""
    rng, refused, short = np.random.default_rng(0), 0, SOUND[:6000]
    files = [written(short, form) for form in ("WAV", "WAVEX", "RF64", "FLAC", "OGG", "MP3", "NIST")]
    for clean in [*files, encoded(short, "ipod", "aac"), encoded(short, "webm", "libopus")]:
        for _ in range(20):
            content = bytearray(clean[: rng.choice([len(clean), rng.integers(1, len(clean))])])
            for at in rng.integers(min(len(content), rng.choice([60, 10_000])), size=2):
                content[at] = rng.choice([0, 255, rng.integers(256)])
            for read in (by_name, piped, lambda _: describe("name", "file", "sound").duration):
                try:
                    assert np.isfinite(read(content)).all()
                except InputError:
                    refused += 1
    assert refused > 30


@pytest.mark.parametrize(
    ("name", "seconds"),
    [("flac-no-length/piped.flac", 1.22), ("mp3-cut-short/talk.mp3", 2.71), ("ogg-chained/talk.ogg", 2.4)]
    + [("wav-size-zero/memo.wav", 0.86)],
)
def test_files_of_real_recorders(case, name, seconds, caplog):
    folder, name = name.split("/")
    case(f"audio-{folder}")
    assert describe("x", "file", name).duration == pytest.approx(seconds, abs=0.1)
    assert len(by_name(Path(name).read_bytes())) / RATE == pytest.approx(seconds, abs=0.1) and not caplog.text


def test_raw_samples_that_start_as_an_mp3_does():
    numbers = np.r_[-1025, 25744, SOUND * 32768].astype("<i2")
    assert numbers.tobytes().startswith(b"\xff\xfb\x90\x64")
    assert np.array_equal(piped(numbers.tobytes()), numbers / 32768)


@pytest.mark.parametrize(
    ("form", "codec", "lag"),
    [("wav", "pcm_s16le", 0.3), ("wav", "pcm_s24le", 0.3), ("s16le", "pcm_s16le", 0.3)]
    + [("flac", "flac", 1.5), ("ogg", "libopus", 1.5), ("mp3", "libmp3lame", 1.5)],
)
def test_a_stream_is_read_as_it_comes(form, codec, lag):
    content = encoded(noise(10 * RATE), form, codec, piped=True)
    stream, heard = Trickle(content), 0
    for block in read_pcm(stream, RATE, 1, RATE):
        assert 10 * stream.tell() / len(content) - heard / RATE < lag
        heard += len(block)
    assert heard >= 10 * RATE


@pytest.mark.parametrize("twice", [False, True])
def test_ctrl_c_keeps_the_end_of_an_encoded_stream_and_a_second_interrupts(twice):
    code = """if True:
        import os, signal, sys
        from asr_fst.io.audio import read_pcm
        signal.signal(signal.SIGINT, signal.default_int_handler)
        class Pipe:
            calls = 0
            def read(self, count):
                self.calls += 1
                if self.calls in map(int, sys.argv[1:]):
                    os.kill(os.getpid(), signal.SIGINT)
                return os.read(0, min(count, 1000))
            read1 = read
        print(sum(map(len, read_pcm(Pipe(), 8000, 1, 16000))))
    """
    content = encoded(noise(3 * RATE), "flac", "flac", piped=True)
    done = subprocess.run([sys.executable, "-c", code, "40", *["50"] * twice], input=content, capture_output=True)
    assert (done.returncode, done.stdout) == ((-signal.SIGINT, b"") if twice else (0, b"48000\n"))


@pytest.mark.parametrize("form", ["WAV", "FLAC"])
def test_memory_is_flat(form):
    path = saved("long", written(np.tile(np.c_[SOUND, -SOUND], (60, 1)), form))
    tracemalloc.start()
    heard = sum(map(len, read_audio_file(path, 8000)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert heard == 180 * 8000 and peak < 3e6
