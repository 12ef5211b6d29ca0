"""Filterbanks, feature folders, batches and augmentation."""

import numpy as np
import pytest
import soundfile
import torch

from asr_fst.errors import InputError
from asr_fst.features import feature_dir as features_module
from asr_fst.features.augment import add_noise, spec_augment, warp_matrices
from asr_fst.features.fbank import Fbank
from asr_fst.features.feature_dir import Features
from asr_fst.features.padding import pad_frames, padded_length, plan_batches, stretched


def tone(hertz, rate):
    return 0.3 * np.sin(2 * np.pi * hertz * np.arange(rate // 2) / rate)


def test_the_filterbank_matches_lhotses_own():
    from lhotse import Fbank as LhotseFbank

    samples = np.random.default_rng(0).uniform(-0.5, 0.5, 70_000).astype(np.float32)
    np.testing.assert_allclose(Fbank().compute(samples, 16000), LhotseFbank().extract(samples, 16000), atol=2e-3)


@pytest.fixture
def data(cli, tmp_path):
    (tmp_path / "kaldi").mkdir()
    stereo = np.column_stack([2 * tone(1000, 44100), np.zeros(22050)])
    sounds = {"a": (tone(1000, 16000), 16000), "b": (tone(1000, 8000), 8000), "c": (stereo, 44100)}
    for name, (samples, rate) in sounds.items():
        soundfile.write(tmp_path / f"{name}.wav", samples, rate)
    (tmp_path / "kaldi" / "wav.scp").write_text("".join(f"{name} {tmp_path / name}.wav\n" for name in sounds))
    (tmp_path / "kaldi" / "text").write_text("a one\nb two words\nc\n")
    cli("prepare-data", tmp_path / "kaldi", tmp_path / "data")
    return tmp_path / "data"


def test_rates_channels_and_speeds_are_converted(data, cli, tmp_path):
    cli("compute-fbank", data, tmp_path / "feats", "--speeds", "0.8,1.25")
    features = Features.load(tmp_path / "feats")
    assert [u.words for u in features.originals] == [("one",), ("two", "words"), ()]
    for utterance in features.utterances:
        expected = Fbank().compute(tone(1000 * utterance.speed, 16000), 16000)[20]
        assert len(utterance.frames) == pytest.approx(50 / utterance.speed, abs=0.5)
        assert utterance.frames[20].argmax() == expected.argmax()
        assert utterance.frames[20].max() == pytest.approx(expected.max(), abs=0.05)


def test_shards_and_parts_read_as_the_whole(data, cli, tmp_path, monkeypatch):
    cli("compute-fbank", data, tmp_path / "whole")
    for shard in range(1, 5):  # one is empty
        cli("compute-fbank", data, tmp_path / "shards" / str(9 - shard), "--shard", f"{shard}/4")
    monkeypatch.setattr(features_module, "_PART_VALUES", 60 * 80)
    cli("compute-fbank", data, tmp_path / "parts")
    whole, *others = (
        [(u.id, u.frames.tobytes()) for u in Features.load(tmp_path / name).utterances]
        for name in ("whole", "shards", "parts")
    )
    assert others == [whole, whole] and (tmp_path / "parts" / "part-1.bin").exists()
    (tmp_path / "whole").rename(tmp_path / "shards" / "stale")
    with pytest.raises(InputError, match="a is in two shards"):
        Features.load(tmp_path / "shards")


def test_unreadable_audio_is_named_and_nothing_is_written(data, cli, tmp_path):
    (tmp_path / "b.wav").write_bytes(b"not audio")
    assert "the audio of b cannot be read" in cli("compute-fbank", data, tmp_path / "feats", fails=True)
    assert "from 0.5 to 2" in cli("compute-fbank", data, tmp_path / "feats", "--speeds", "nan", fails=True)
    assert not (tmp_path / "feats").exists()


def test_batches_hold_each_utterance_once_with_little_padding():
    rng = np.random.default_rng(0)
    lengths = np.append(rng.integers(50, 1500, 2000), 9000)
    order, spans = plan_batches(lengths, 6000, rng)
    batches = [order[start:end] for start, end in spans]
    assert sorted(np.concatenate(batches)) == list(range(2001))
    sizes = [len(batch) * padded_length(lengths[batch].max()) for batch in batches]
    assert sorted(sizes)[-2] <= 6000 and sum(sizes) < 1.1 * lengths.sum()
    frames = np.arange(1, 5)[:, None]
    rows = pad_frames([stretched(frames, length) for length in (4, 8, 2)])[:, :9, 0].tolist()
    assert rows == [[1, 2, 3, 4, 0, 0, 0, 0, 0], [1, 1, 2, 2, 3, 3, 4, 4, 0], [2, 4, 0, 0, 0, 0, 0, 0, 0]]


def test_augmentation_changes_as_much_as_it_is_asked_to():
    torch.manual_seed(0)
    ones, mask = torch.ones(200, 120, 80), torch.ones(200, 120, 1, dtype=torch.bool)
    assert 1 - spec_augment(ones, 0 * ones, 0.1, 0).mean() == pytest.approx(0.1, abs=0.015)
    assert 1 - spec_augment(ones, 0 * ones, 0, 0.2).mean() == pytest.approx(0.2, abs=0.03)
    moved = (torch.arange(80.0) @ warp_matrices(ones, 2) - torch.arange(80)).abs()
    assert 2 < moved.max() < 3.7 and moved[:, [0, -1]].max() < 1e-4
    added = add_noise(ones, mask, 0.25).exp().mean((1, 2)) / np.e - 1
    decibels = -10 * added[added > 1e-5].log10()
    assert len(decibels) == 50 and 4.5 < decibels.min() < 10 and 25 < decibels.max() < 30.5
