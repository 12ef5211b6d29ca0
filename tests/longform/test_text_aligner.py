"""Alignment of loose texts, with a stand-in model whose every time is known."""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from tone_words import RATE, say
from tones import ToneModel, speak

from asr_fst import DataDir, TextAligner
from asr_fst.align.anchors import find_anchors
from asr_fst.longform import segmenting, text_aligner
from asr_fst.longform.prose import read_prose, written_words

SAID = "WE GO UP , NOW WE OWE ONE PEN , OPEN UP NOW"
PROSE = "“We go up!” Now — we owe one\npen.\n\nOpen up, now.\n"
SUBTITLES = (
    "1\n00:10:01,000 --> 00:10:02,000\n<i>“We go up!”</i>\n\n2\n00:00:00,000 --> 00:00:00,000\n{\\an8}Now — we\n"
    "owe one pen.\n\n3\n01:00:03,000 --> 01:00:04,000\nOpen up, now.\n"
)


@pytest.fixture(autouse=True)
def talk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for module in (text_aligner, segmenting):
        real = module.load_acoustic_model
        monkeypatch.setattr(module, "load_acoustic_model", lambda n, p, f=real: ToneModel() if n == "tones" else f(n))
    soundfile.write("talk.wav", speak(SAID), 8000)
    Path("talk.txt").write_text(PROSE)


def true_spans(said):
    """The tone that ends a word counts as its sound."""
    spans, time = [], 0
    for word in said.split():
        spans += [(time, time + (len(word) + 1) / 10)] * (word != ",")
        time += 1 if word == "," else (len(word) + 2) / 10
    return np.array(spans)


def aligned(text, said=SAID, **options):
    return TextAligner(ToneModel(), **options).align(speak(said), text, 8000)


def marks(alignment):
    return [(word.word, word.status) for word in alignment.words if word.status != "spoken"]


def random_words(rng, count):
    return ["".join(rng.choice(list("EGNOPUW"), rng.integers(3, 7), replace=False)) for _ in range(count)]


def test_prose_keeps_its_spelling_and_gets_true_times():
    found = aligned(PROSE)
    assert " ".join(word.word for word in found.words) == "“We go up!” Now we owe one pen. Open up, now."
    assert [s.text for s in found.sentences] == ["“We go up!”", "Now — we owe one pen.", "Open up, now."]
    assert np.array([word[1:3] for word in found.words]) == pytest.approx(true_spans(SAID), abs=0.06)
    assert found.fits and all(word.score > 0.99 for word in [*found.words, *found.sentences])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("now we owe one pen open up now", [("<untranscribed>", "untranscribed")]),
        ("we go up open up now", [("<untranscribed>", "untranscribed")]),
        ("we go up now we owe gong pug one pen open up now", [("gong", "unspoken"), ("pug", "unspoken")]),
        ("we go up now we owe one pen open up now gone", [("gone", "unspoken")]),
        ("we go up now we owe one pen wuug up now", [("wuug", "unsure")]),
        ("we go up now we owe 1 pen open up now", [("1", "unsure")]),
        ("we go up [music] now we owe one pen ♪ open up now", []),
    ],
)
def test_what_differs_is_marked(text, expected):
    found = aligned(text)
    assert marks(found) == expected
    assert all(word.start <= word.end <= after.start for word, after in zip(found.words, found.words[1:], strict=False))
    assert all((word.start == word.end) == (word.status == "unspoken") for word in found.words)


@pytest.mark.parametrize(("language", "status"), [("", "unsure"), ("en", "spoken")])
def test_a_number_gets_its_time(language, status):
    number = aligned("We go up. Now we owe 1 pen. Open up now.", language=language).words[6]
    assert (number.word, number.status) == ("1", status) and number[1:3] == pytest.approx(true_spans(SAID)[6], abs=0.12)


def test_a_written_word_spans_all_that_are_said_for_it():
    word, spans = aligned("We go up. Now-we-owe one pen. Open up now.").words[3], true_spans(SAID)
    assert word[:3] == ("Now-we-owe", pytest.approx(spans[3, 0], abs=0.06), pytest.approx(spans[5, 1], abs=0.06))


def test_all_speech_is_untranscribed_if_the_text_is_empty():
    found = aligned("")
    assert marks(found) == [("<untranscribed>", "untranscribed")] and not found.sentences


def test_words_that_noise_drowns_keep_their_place():
    samples, spans = speak(SAID), true_spans(SAID)
    drowned = slice(round(8000 * spans[4, 0]), round(8000 * spans[7, 1]))
    samples[drowned] = np.random.default_rng(0).normal(0, 0.1, drowned.stop - drowned.start)
    words = TextAligner(ToneModel()).align(samples, PROSE, 8000).words
    assert [word.status for word in words[4:8]] == ["unsure"] * 4
    assert (words[4].start, words[7].end) == pytest.approx((spans[4, 0], spans[7, 1]), abs=0.15)


@pytest.mark.parametrize("seed", range(3))
def test_a_long_recording_with_passages_missing_on_both_sides(seed):
    rng = np.random.default_rng(seed)
    said, extra = random_words(rng, 500), random_words(rng, 150)
    kept = [*range(40, 200), *range(290, 500)]
    text = [said[k] for k in kept[:250]] + extra + [said[k] for k in kept[250:]]
    found = aligned(" ".join(text), " ".join(said)).words
    words, spans = [word for word in found if word.sentence >= 0], true_spans(" ".join(said))
    assert {word.status for word in words[250:400]} == {"unspoken"}
    assert np.array([word[1:3] for word in words[:250] + words[400:]]) == pytest.approx(spans[kept], abs=0.12)
    others = [word[1:3] for word in found if word.status == "untranscribed"]
    assert np.array(others) == pytest.approx(np.array([(0, spans[39, 1]), (spans[200, 0], spans[289, 1])]), abs=0.3)


def test_a_long_unrelated_text_is_no_burden():
    rng = np.random.default_rng(0)
    found = aligned(" ".join(random_words(rng, 3000)), " ".join(random_words(rng, 40)))
    assert not found.fits and found.tally["unspoken"] > 2900


def test_unrelated_texts_have_no_anchors():
    rng = np.random.default_rng(0)
    first, second = rng.integers(1, 27, (2, 20_000))
    assert not len(find_anchors(first, second)[0])
    in_text, in_heard = find_anchors(first, np.r_[second[:500], first[3000:]])
    assert len(in_text) > 16_900 and (in_text - in_heard == 2500).all()


@pytest.mark.parametrize("samples", [np.zeros(0), np.zeros(40), np.zeros(40_000)])
def test_silence_has_no_spoken_word(samples):
    found = TextAligner(ToneModel()).align(samples, "We go.", 8000)
    assert marks(found) == [("We", "unspoken"), ("go.", "unspoken")] and not found.fits


def test_every_format(cli):
    for suffix in ("ctm", "json", "TextGrid", "srt", "vtt"):
        assert "11 words spoken" in cli("align-audio", "tones", "talk.wav", "talk.txt", "-o", f"out.{suffix}")
    values = json.loads(Path("out.json").read_text())
    rows = [line.split() for line in Path("out.ctm").read_text().splitlines()]
    assert [(r[0], r[4], float(r[2]), float(r[5])) for r in rows] == [
        ("talk", word["word"], word["start"], word["score"]) for word in values["words"]
    ]
    assert [word["sentence"] for word in values["words"]] == [0] * 3 + [1] * 5 + [2] * 3
    texts = [sentence["text"] for sentence in values["sentences"]]
    assert Path("out.srt").read_text().split("\n")[2::4] == texts == Path("out.vtt").read_text().split("\n")[3::3]
    assert Path("out.srt").read_text().split("\n")[5].startswith("00:00:02,")
    assert Path("out.TextGrid").read_text().count("IntervalTier") == 2


def test_text_stays_text_in_webvtt(cli):
    Path("talk.txt").write_text("We go up & now we owe --> one pen. Open up now.")
    written = cli("align-audio", "tones", "talk.wav", "talk.txt", "--format", "vtt")
    assert "up &amp;" in written and "owe --&gt; one" in written


@pytest.mark.parametrize(
    "saved",
    [
        SUBTITLES.encode(),
        SUBTITLES.replace("\n", "\r\n").encode("utf-8-sig"),
        SUBTITLES.replace("\n\n", "\n").encode(),
        gzip.compress(SUBTITLES.replace("\n\n", "\n \n\n").encode()),
        ("WEBVTT - a title\n\n" + SUBTITLES.replace(",000", ".000").replace("\n3\n", "\nNOTE no\n\nlast\n")).encode(),
    ],
)
def test_subtitles_with_wrong_times_are_read_as_their_prose(saved):
    Path("saved").write_bytes(saved)
    assert aligned(read_prose(Path("saved"))) == aligned(PROSE)


@pytest.mark.parametrize(
    ("text", "sentences"),
    [
        ("Dr. J. Lee came. He left—for good.", [["Dr.", "J.", "Lee", "came."], ["He", "left—", "for", "good."]]),
        ("ONE LINE\nTHE NEXT", [["ONE", "LINE"], ["THE", "NEXT"]]),
        ("你好。再见！", [["你", "好。"], ["再", "见！"]]),
    ],
)
def test_sentences_and_words(text, sentences):
    words = written_words(text, lambda field: [c for c in field if c.isalpha()])
    assert [[word.text for word in words if word.sentence == k] for k in range(2)] == sentences


def test_a_corpus_stands_for_audio_and_text(cli):
    soundfile.write("other.wav", speak("GO ON"), 8000)
    Path("table.csv").write_text(
        "audio,text\ntalk.wav,We go up now we owe one pen open up now\nother.wav,Pew pew pew\n"
    )
    assert "does not fit the audio of other" in cli("align-audio", "tones", "table.csv", "-o", "all.json")
    assert [json.loads(line)["id"] for line in Path("all.json").read_text().splitlines()] == ["other", "talk"]
    cli("align-audio", "tones", "table.csv", "-o", "grids/", "--format", "textgrid")
    assert sorted(path.name for path in Path("grids").glob("[!.]*")) == ["other.TextGrid", "talk.TextGrid"]
    assert "give a folder" in cli("align-audio", "tones", "table.csv", "-o", "all.srt", fails=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("talk.wav", "name this recording's text"),
        ("talk.wav empty", "no text here"),
        ("talk.wav talk.txt -o out.doc", "give --format"),
        ("talk.wav own.srt -o own.srt", "would replace this input"),
        ("talk.wav talk.txt -o own.srt", "not an alignment that asr-fst wrote"),
        ("talk.txt talk.txt", "cannot be read as audio"),
        ("talk.wav talk.txt --lang .", "takes no lang dir"),
    ],
)
def test_refusals(cli, arguments, message):
    Path("empty").write_text(" \n")
    Path("own.srt").write_text(SUBTITLES)
    assert message in cli("align-audio", "tones", *arguments.split(), fails=True)
    assert Path("own.srt").read_text() == SUBTITLES


def test_our_own_model_and_its_export_give_phones_and_guess_new_words(tone_words, cli):
    samples, ends = say("go east , no tape stop", np.random.default_rng(5))
    soundfile.write("own.wav", samples, RATE)
    Path("own.txt").write_text("Go east! No tape, stopp.")
    assert "give --lang" in cli("align-audio", tone_words / "model", "own.wav", "own.txt", fails=True)
    cli("export-blob", tone_words / "loop", "export/graph.wfst", "--model", tone_words / "model", "--lexicon")
    cli("export-onnx", tone_words / "model", "export")
    for model in (["export"], [tone_words / "model", "--lang", tone_words / "lang"]):
        cli("align-audio", model[0], "own.wav", "own.txt", *model[1:], "-o", "own.json")
        words = json.loads(Path("own.json").read_text())["words"]
        assert [word["end"] for word in words] == pytest.approx(ends, abs=0.06)


def test_align_scores_words_and_names_a_wrong_transcript(case, cli):
    case("align-wrong-transcript")
    cli("prepare-lang", "--lexicon", "lexicon.txt", "lang")
    cli("prepare-data", "corpus/table.csv", "data")
    cli("compute-fbank", "data", "feats")
    assert "do not fit their audio (mistaken)" in cli("align", "lang", "model", "feats", "out")
    rows = [line.split() for line in Path("out/words.ctm").read_text().splitlines()]
    assert all((float(row[5]) > 0.5) == (row[0] == "fitting") for row in rows)
    assert Path("out/misfits.txt").read_text().split()[::2] == ["mistaken"]


def test_segment_keeps_what_is_sure_and_says_what_it_drops(cli):
    Path("talk.txt").write_text("We go up! Now we owe wuug pen. Open up, now.")
    summary = cli("segment", "tones", "talk.wav", "data", "--text", "talk.txt")
    assert "kept 2 utterance(s)" in summary and "dropped for a word that does not fit: 1 " in summary
    kept, spans = list(DataDir.load("data").supervisions), true_spans(SAID)
    assert [s.text for s in kept] == ["We go up!", "Open up, now."]
    assert [kept[0].end, kept[1].start] == pytest.approx([spans[2, 1] + 0.25, spans[8, 0] - 0.25], abs=0.06)
    assert Path("data/dropped.txt").read_text().split("\t")[3:] == [
        "a word that does not fit",
        "Now we owe wuug pen.\n",
    ]
    assert "is valid" in cli("validate-data-dir", "data", "--read-audio")


def test_segment_takes_a_folder_and_labels_what_has_no_text(cli):
    for name in ("long/ann/one.wav", "long/ann/one.flac", "long/two.wav"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(name, speak(SAID), 8000)
    Path("long/ann/one.srt").write_text(SUBTITLES)
    assert "3 of them are model-labelled" in cli("segment", "tones", "long", "data", "--longest", 4)
    found = [(s.speaker, s.custom["labels"], s.text) for s in DataDir.load("data").supervisions]
    assert found[1::3] == [("ann", "given", "Now — we owe one pen."), ("two", "model-labelled", "NOW WE OWE ONE PEN")]
    assert "no utterance is sure enough" in cli("segment", "tones", "long", "none", "--shortest", 14, fails=True)
    assert not Path("none").exists()


def test_a_recipe_takes_a_folder_of_long_recordings(tone_words, cli):
    cli("export-blob", tone_words / "loop", "export/graph.wfst", "--model", tone_words / "model", "--lexicon")
    cli("export-onnx", tone_words / "model", "export")
    Path("long").mkdir()
    for seed in range(4):
        soundfile.write(f"long/{seed}.wav", say("go east , no tape stop", np.random.default_rng(seed))[0], RATE)
        Path(f"long/{seed}.txt").write_text("Go east! No tape, stop.")
    options = "--recipe template --work-dir work --corpus long --segment-with export --stop-stage 0"
    environment = os.environ | {"ASR_FST_PYTHON": sys.executable}
    subprocess.run([Path(__file__).parents[2] / "run.sh", *options.split()], env=environment, check=True)
    texts = [s.text for name in ("train", "dev", "test") for s in DataDir.load(f"work/data/{name}").supervisions]
    assert sorted(texts) == ["Go east!"] * 4 + ["No tape, stop."] * 4
