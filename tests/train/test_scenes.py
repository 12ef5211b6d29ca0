"""What training puts around speech, and the means that leave it out again."""

import numpy as np
import pytest
import soundfile
import torch

from asr_fst.errors import InputError
from asr_fst.features.augment import mix, reverberate
from asr_fst.features.fbank import FLOOR, Fbank
from asr_fst.features.feature_dir import Features
from asr_fst.features.sounds import made_up_noises, read_noises, read_rooms
from asr_fst.features.utterances import Utterance
from asr_fst.nn.convolutional import ConvolutionalEncoder
from asr_fst.nn.spans import Spans, speech_weights
from asr_fst.train.plan import joined, single_scenes, with_pauses
from asr_fst.train.scenes import Surroundings
from asr_fst.train.settings import make_settings

RATE = 16000


def syllables(seconds, seed=0):
    """Noise that rises and falls four times a second, between half a second of faint hiss."""
    rng, times = np.random.default_rng(seed), np.arange(round(seconds * RATE)) / RATE
    sound = np.pad(0.1 * rng.standard_normal(len(times)) * np.sin(4 * np.pi * times) ** 2, RATE // 2)
    return sound + rng.normal(0, 3e-4, len(sound))


def features_of(samples):
    return torch.from_numpy(Fbank().compute(samples.astype(np.float32), RATE))[None]


def weights_of(features):
    return speech_weights(features, torch.ones_like(features[:, :, :1], dtype=torch.bool))


@pytest.mark.parametrize("config", ["small", "medium"])
@pytest.mark.parametrize(("gain", "hiss"), [(1, 0), (1, 2e-3), (0.3, 1e-4), (3, 0)])
def test_silence_and_gain_leave_an_untrained_networks_output_as_it_is(config, gain, hiss):
    torch.manual_seed(0)
    rng, samples = np.random.default_rng(1), syllables(4)
    padded = gain * np.r_[rng.normal(0, hiss, 5 * RATE), samples, rng.normal(0, hiss, 5 * RATE)]
    changes = {}
    for mean_of in ("speech", "all"):
        encoder = ConvolutionalEncoder(80, make_settings(config, subsampling=4, layers=2, mean_of=mean_of)[0]).eval()
        plain, other = (encoder(x, torch.tensor([x.shape[1]]))[0] for x in map(features_of, (samples, padded)))
        changes[mean_of] = (plain[30:-30] - other[155:-155]).std() / plain[30:-30].std(0).mean()
    assert changes["speech"] < min(0.15, changes["all"] / 3)


def test_steady_noise_is_not_taken_for_speech():
    steady, _ = made_up_noises(Fbank())
    assert np.median([weights_of(torch.from_numpy(clip)[None]).mean() for clip in steady]) < 0.01
    assert 0.5 < weights_of(features_of(syllables(4)))[0, 50:-50].mean() < 1


def test_each_voice_of_a_long_recording_loses_its_own_mean():
    features = features_of(np.r_[syllables(12), 0.1 * syllables(12, seed=1)])
    weights = weights_of(features)
    centred = Spans.of_speech(weights, training=False).centred(features)
    for part in (slice(0, 600), slice(-600, None)):
        assert abs((centred * weights)[0, part].mean() / weights[0, part].mean()) < 0.2  # They are 4.6 apart.


@pytest.mark.parametrize("seed", range(5))
def test_an_epoch_has_each_utterance_once_and_in_its_place(seed):
    rng, surroundings = np.random.default_rng(seed), Surroundings(Fbank())
    ramp = np.arange(80, dtype=np.float16) / 1024
    utterances = [
        Utterance(f"u{k}", f"s{k % 7}", (f"w{k}",), 1.0, np.tile(ramp * (k % 16 + 1), (rng.integers(20, 700), 1)))
        for k in range(300)
    ]
    table = Features.of(Fbank(), utterances).utterances
    planned = joined(single_scenes(np.arange(300), table.lengths), table.rows["speaker"], 0.5, rng, 0.01)
    planned = with_pauses(planned, 0.3, rng, 0.01)
    scenes = [planned.sketch(number).scene(table) for number in range(len(planned.bounds) - 1)]
    assert planned.frames().tolist() == [scene.length for scene in scenes]
    assert sorted(word for scene in scenes for word in scene.words) == sorted(u.words[0] for u in utterances)
    assert 0.35 < sum(len(s.utterances) for s in scenes if len(s.utterances) > 1) / 300 <= 0.5
    assert 0 < sum(not scene.utterances for scene in scenes) < 30
    for scene in scenes:
        frames, is_speech = surroundings.frames(scene, rng), np.ones(scene.length, bool)
        for pause in scene.pause_slices():
            is_speech[pause] = False
        assert frames.shape == (scene.length, 80) and frames.min() >= FLOOR
        slopes = [
            u.frames[0, -1] for u, length in zip(scene.utterances, scene.lengths, strict=True) for _ in range(length)
        ]
        np.testing.assert_allclose(frames[is_speech, -1] - frames[is_speech, 0], slopes, atol=1e-3)


def test_a_room_changes_energies_as_it_changes_the_samples(tmp_path):
    rng = np.random.default_rng(0)
    response = np.r_[np.zeros(900), 1, 0.03 * rng.standard_normal(8000) * np.exp(-np.arange(8000) / 1500)]
    soundfile.write(tmp_path / "hall.wav", np.column_stack([response, 0 * response]), RATE, "FLOAT")
    dry = syllables(3)
    wet = features_of(np.convolve(dry, response[900:] / np.linalg.norm(response))[: len(dry)])
    rooms = torch.from_numpy(np.stack(read_rooms(tmp_path, Fbank())))
    levels = [x[0].logsumexp(1) for x in (wet, reverberate(features_of(dry), rooms), features_of(dry))]
    assert (levels[1] - levels[0]).abs().mean() < 0.25 < 0.8 < (levels[2] - levels[0]).abs().mean()


def test_noise_is_added_5_to_30_decibels_below_the_speech(tmp_path):
    torch.manual_seed(0)
    soundfile.write(tmp_path / "fan.flac", np.random.default_rng(0).normal(0, 1e-3, 4000), 8000)
    surroundings, speech = (
        Surroundings(Fbank(), read_noises(tmp_path, Fbank())),
        features_of(syllables(1)).expand(50, -1, -1),
    )
    noise = (
        torch.from_numpy(surroundings.background(speech.shape[1], np.random.default_rng(0))).exp().expand(50, -1, -1)
    )
    mixed = mix(speech, noise, torch.ones_like(speech[:, :, :1]))
    ratios = 10 * (speech.exp().sum((1, 2)) / (mixed.exp() - speech.exp()).sum((1, 2))).log10()
    assert 4.9 < ratios.min() < 8 and 27 < ratios.max() < 30.1


@pytest.mark.parametrize("read", [read_noises, read_rooms])
def test_a_folder_without_sound_is_refused(read, tmp_path):
    with pytest.raises(InputError, match="not a folder with audio files"):
        read(tmp_path, Fbank())
    soundfile.write(tmp_path / "mute.wav", np.zeros(100), RATE)
    with pytest.raises(InputError, match="mute.wav.*only silence"):
        read(tmp_path, Fbank())
