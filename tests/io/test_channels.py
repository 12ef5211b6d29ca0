import io

import numpy as np
import pytest
from sounds import RATE, likeness, noise, saved, sweep, written

from asr_fst.features.fbank import Fbank
from asr_fst.io.audio import read_audio_file, read_pcm, to_mono
from asr_fst.io.channels import mixed

SOUND = np.r_[np.zeros(2 * RATE + 123, np.float32), sweep()]


def test_opposite_channels_in_a_file_a_stream_and_an_array(tmp_path):
    stereo = np.c_[SOUND, -SOUND]
    raw = io.BytesIO((stereo * 32768).astype("<i2").tobytes())
    for blocks in (read_audio_file(saved(tmp_path / "x", written(stereo, "FLAC")), RATE), read_pcm(raw, RATE, 2, RATE)):
        assert np.array_equal(np.concatenate(list(blocks)), SOUND)
    assert np.array_equal(Fbank().compute(stereo.T, RATE), Fbank().compute(SOUND, RATE))


@pytest.mark.parametrize("gains", [(1, -0.9), (-0.7, 1), (1, 1, -1, -1), (0, 1, -1)])
def test_channels_that_nearly_cancel_under_noise_and_an_offset(gains):
    samples = np.outer(gains, SOUND) + noise(len(gains), len(SOUND)) / 10 + 0.3
    found = to_mono(samples, RATE, RATE)
    assert abs(np.polyfit(SOUND, found, 1)[0]) == pytest.approx(np.abs(gains).mean(), rel=0.01)


def test_ordinary_channels_give_their_mean():
    hiss, silence = noise(len(SOUND)), np.zeros_like(SOUND)
    click = np.r_[np.zeros(RATE), 0.1, silence[RATE + 1 :]].astype(np.float32)
    late = np.r_[silence[: RATE + 2000], SOUND[2 * RATE :], silence[: RATE - 2000]]
    for rows in (
        [SOUND, SOUND / 2],
        [SOUND, hiss],
        [silence, SOUND],
        [hiss, np.roll(hiss, 9)],
        [late + click, late - click],
        noise(12, RATE),
    ):
        assert np.allclose(to_mono(np.array(rows), RATE, RATE), np.mean(rows, axis=0), rtol=0, atol=1e-7)


def test_wiring_that_changes_is_followed_whatever_the_blocks():
    tone = sweep()
    stereo = np.c_[np.tile(tone, 3), np.r_[tone, -tone, tone]]
    results = [np.concatenate(list(mixed(np.array_split(stereo, count), RATE, 2))) for count in (1, 7, 5003)]
    assert all(np.array_equal(result, results[0]) for result in results)
    assert all(likeness(part[RATE:], tone[RATE:]) > 0.999 for part in np.split(results[0], 3))


def test_no_samples_and_an_array_on_its_side():
    with pytest.raises(ValueError, match="channels x samples"):
        to_mono(np.zeros((RATE, 2)), RATE, RATE)
    assert to_mono(np.zeros((2, 0)), 8000, RATE).shape == (0,)
