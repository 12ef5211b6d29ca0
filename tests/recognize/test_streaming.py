"""A streaming model: pieces against the whole, endpoints, partial results, rejection and confidences."""

import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import soundfile
from tone_words import RATE, WORDS, say
from tones import pcm

from asr_fst import Recognizer
from asr_fst.errors import InputError
from asr_fst.graph.compile import compile_graph
from asr_fst.hmm.hmms import Hmms
from asr_fst.hmm.topology import OUTSIDE, TOPOLOGIES
from asr_fst.nn.settings import NetworkSettings
from asr_fst.nn.trained import TrainedModel
from asr_fst.recognize.confidence import CUES, calibration_error, confidences, fit_weights
from asr_fst.recognize.live import LiveNetwork
from asr_fst.recognize.onnx import OnnxModel
from asr_fst.search.free_loop import FreeLoop
from asr_fst.train.settings import make_settings


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def pieces(samples, rng, most):
    cuts = rng.integers(most, size=2 * len(samples) // most + 20).cumsum()
    return np.split(samples, cuts[cuts < len(samples)])


@pytest.mark.parametrize("runner", ["torch", "onnx"])
def test_pieces_of_any_size_give_the_offline_emissions(tone_words, rng, runner):
    offline = TrainedModel.load(tone_words / "model")
    model = offline if runner == "torch" else OnnxModel.load(tone_words / "export-loop")
    long = say(" , ".join(WORDS * 2), rng)[0]  # more than the offline network takes at once
    for samples, most in ((long, 100_000), (long[:40_000], 3000), (long[:9001], 50), (long[:100], 50)):
        network = LiveNetwork(model)
        found = np.concatenate([*map(network.push, pieces(samples, rng, most)), network.finish()])
        np.testing.assert_allclose(found, offline.emissions(samples), atol=2e-3)


def test_no_frame_hears_more_than_240_ms_ahead(tone_words, rng):
    model, samples = TrainedModel.load(tone_words / "model"), say("stop go east", rng)[0]
    for cut in range(RATE // 2, RATE // 2 + 480, 60):
        changed = np.r_[samples[:cut], rng.normal(0, 0.1, len(samples) - cut)].astype(np.float32)
        first = np.flatnonzero(np.abs(model.emissions(changed) - model.emissions(samples)).max(1) > 1e-5)[0]
        assert 0.15 < cut / RATE - (first + 1) * model.frame_shift <= 0.24
    assert all(NetworkSettings(n).delay * n * 10 + 7.5 <= 240 for n in range(1, 9))


def test_attention_does_not_stream():
    assert make_settings("large", streaming=True)[0].heads == 0
    with pytest.raises(InputError, match="--streaming true needs --heads 0"):
        make_settings(streaming=True, heads=2)


def test_a_stream_gives_the_files_words_whatever_its_pieces(tone_words, rng):
    recognizer, samples = Recognizer(tone_words / "export-loop"), say("go east , stop , no tape top", rng)[0]
    whole = recognizer.transcribe(samples, RATE)
    for most in (200, 5000, 100_000):
        stream = recognizer.stream()
        heard = [final for piece in pieces(samples, rng, most) for final in stream.accept(piece)] + stream.finish()
        assert [final.text for final in heard] == ["go east", "stop", "no tape top"]
        assert [word[:3] for final in heard for word in final.words] == [word[:3] for word in whole.words]


def test_words_show_soon_and_an_utterance_ends_though_it_stays_loud(tone_words, rng):
    samples, ends = say("go stop east , tape", rng)
    samples[round(ends[2] * RATE) + 800 :][: 2 * RATE] += 0.2 * np.sin(np.arange(2 * RATE) * (2 * np.pi * 50 / RATE))
    stream, shown, ended = Recognizer(tone_words / "export-loop").stream(), {}, {}
    for at in range(0, len(samples), 160):
        ended |= {final.text: at / RATE for final in stream.accept(samples[at : at + 160])}
        shown = dict.fromkeys(stream.partial().text.split(), at / RATE) | shown
    assert max(shown[word] - end for word, end in zip(["go", "stop", "east"], ends, strict=False)) < 0.4
    assert 0.6 < ended["go stop east"] - ends[2] < 1.1


def test_an_unfinished_phrase_is_waited_for(tone_words, rng):
    samples = np.concatenate([say("go", rng)[0], rng.normal(0, 1e-3, RATE // 2), say("east", rng)[0]])
    for graph, expected in {"phrases": ["go east"], "loop": ["go", "east"]}.items():
        stream = Recognizer(tone_words / "export-loop", tone_words / graph).stream()
        assert [final.text for final in stream.accept(samples) + stream.finish()] == expected


def test_endless_speech_is_cut_and_memory_stays_flat(tone_words, rng):
    stream, samples = Recognizer(tone_words / "export-loop", longest=5).stream(), say(" ".join(WORDS * 5), rng)[0]
    tracemalloc.start()
    counts, used = zip(
        *((len(stream.accept(samples)), tracemalloc.get_traced_memory()[0]) for _ in range(12)), strict=True
    )
    tracemalloc.stop()
    assert min(counts) >= 1 and used[-1] - used[2] < 100_000


def test_speech_outside_a_grammar_is_no_match(tone_words, rng):
    recognizer = Recognizer(tone_words / "model", tone_words / "phrases")
    good, bad = (recognizer.transcribe(say(text, rng)[0], RATE) for text in ("no tape", "top east"))
    assert (good.text, good.no_match, bad.text, bad.no_match) == ("no tape", False, "", True)
    assert recognizer.transcribe(say("tape , stop", rng)[0], RATE).text == "stop"
    assert not recognizer.transcribe(rng.normal(0, 1e-3, RATE), RATE).no_match
    forced = Recognizer(tone_words / "model", tone_words / "phrases", max_misfit=np.inf, beam=1000)
    assert min(word.confidence for word in forced.transcribe(say("top east", rng)[0], RATE).words) < 0.5
    assert min(word.confidence for word in good.words) > 0.9


def test_a_long_list_does_not_reject_its_own_phrases(tone_words, rng, tmp_path):
    lines = [" ".join(rng.choice(WORDS, 7)) for _ in range(3000)]
    (tmp_path / "list").write_text("\n".join(lines))
    graph = compile_graph(tone_words / "lang", tmp_path / "list", model=tone_words / "model")
    recognizer = Recognizer(tone_words / "model", graph, lm_weight=2, word_penalty=2, beam=40)
    assert [recognizer.transcribe(say(line, rng)[0], RATE).text for line in lines[:3]] == lines[:3]


def test_the_command_shows_partial_results_and_no_match(tone_words, rng, cli, tmp_path):
    arguments = ["transcribe", tone_words / "export-loop", "--graph", tone_words / "phrases"]
    given = pcm(say("go east , top", rng)[0])
    done = subprocess.run([sys.executable, "-m", "asr_fst", *arguments, "-"], input=given, capture_output=True)
    assert done.stdout == b"go east\n[no match]\n" and b"... go east\n" in done.stderr
    soundfile.write(tmp_path / "a.wav", say("top", rng)[0], RATE)
    cli(*arguments, tmp_path / "a.wav", "-o", tmp_path / "a.json")
    assert json.loads((tmp_path / "a.json").read_text()) == {"id": "a", "words": [], "no_match": True, "text": ""}


def test_the_forced_phrase_case(case, cli):
    case("grammar-forced-phrase")
    cli("prepare-lang", "--lexicon", "lexicon.txt", "lang")
    cli("compile-hlg", "lang", "phrases.txt", "graph", "--model", "model")
    listed, unlisted = map(Recognizer("model", "graph").transcribe, ["listed.flac", "unlisted.flac"])
    assert listed.text == "stop" and listed.words[0].confidence > 0.5 and unlisted.no_match


@pytest.mark.parametrize("name", ["ctc", "hmm2", "lr2", "lr3-skip", "chain"])
def test_the_free_loop_costs_what_plain_viterbi_finds(rng, name):
    hmms = Hmms.for_tokens(topology := TOPOLOGIES[name], 4)
    log_probs, loop = rng.normal(0, 3, (20, hmms.num_columns)).astype(np.float32), FreeLoop(hmms)
    shifts = np.concatenate([loop.relative(part) - part for part in np.split(log_probs, [7])])[:, 0]
    arcs, costs = {arc[:2] for arc in topology.arcs}, {(0, OUTSIDE): 0.0}
    for frame, total in zip(log_probs, shifts.cumsum(), strict=True):
        leave = min(cost for (_, state), cost in costs.items() if state == OUTSIDE or (state, OUTSIDE) in arcs)
        before, costs = costs, {(0, OUTSIDE): leave - frame[0]} if topology.blank else {}
        for unit in range(1, 4):
            for src, dst in (arc for arc in arcs if arc[1] != OUTSIDE):
                cost = (leave if src == OUTSIDE else before.get((unit, src), np.inf)) - frame[hmms.columns[unit, dst]]
                costs[unit, dst] = min(costs.get((unit, dst), np.inf), cost)
        assert total == pytest.approx(min(costs.values()), abs=1e-3)


def test_calibration_finds_the_weights_behind_the_labels(rng):
    cues, truth = np.c_[np.ones(20_000), rng.normal(0, 2, (20_000, len(CUES) - 1))], np.array([-1, 0.5, 1, -0.3, 0])
    right = rng.random(len(cues)) < 1 / (1 + np.exp(-cues @ truth))
    np.testing.assert_allclose(fitted := fit_weights(cues, right), truth, atol=0.06)
    assert calibration_error(confidences(cues, fitted), right) < 1.5
    assert calibration_error(np.array([0.9, 0.9, 0.2, 0.2]), np.array([1, 0, 0, 0])) == pytest.approx(30)
