"""`Decoder`, on labels and logits as other tools give them."""

import io
import itertools
import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import sentencepiece
import torch

from asr_fst import Decoder, InputError
from asr_fst.graph import compile as compiling
from asr_fst.graph import hotwords
from asr_fst.recognize.labels import Labels
from asr_fst.recognize.spellings import Spellings
from asr_fst.scoring.errors import count_errors
from asr_fst.textio import read_transcripts

LETTERS = ["", " ", *"abcehst"]
TEXT = "the cat sat\nthe cat eats\nhe sat\n" * 20


@pytest.fixture(autouse=True)
def lms(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    Path("text").write_text(TEXT)
    Path("upper").write_text(TEXT.upper())
    cli("train-lm", "upper", "upper.arpa")


def said(frames, labels=LETTERS, width=None):
    """Log-probabilities in which each frame is a label; `_` is the empty one, and `x/y` is x, narrowly before y."""
    values = np.full((len(frames), width or len(labels)), -15.0)
    for row, frame in zip(values, frames, strict=True):
        for rank, label in enumerate([frame] if frame in labels else frame.split("/")):
            row[[*labels, "_"].index(label if label in labels else "" if "" in labels else "_")] = -rank
    return values - np.logaddexp.reduce(values, 1, keepdims=True)


UNCLEAR = said([*"the ", "b/c", *"at"])


@pytest.mark.parametrize(
    ("labels", "frames"),
    [
        (LETTERS, "t,h,e, ,b/c,a,t, ,b,e,_,e"),
        ([*"abcehst ", ""], " ,t,h,e, ,_, ,b/c,a,t, ,b,e,_,e, "),
        ([*" abcehst"], "t,h,e, ,b/c,a,t, ,b,e,_,e"),  # The blank is one more column.
        ([*"ab_cehst "], "t,h,e, ,b/c,a,t, ,b,e,_,e"),
        ([*"-|abcehst"], "t,h,e,|,b/c,a,t,|,b,e,-,e,|"),
        (["<pad>", "<s>", "</s>", "<unk>", *"|abcehst"], "<s>,t,h,e,|,b/c,a,t,|,<unk>,|,b,e,<pad>,e,</s>"),
        ([*"abc|", "[PAD]", *"ehst", "[UNK]"], "t,h,e,|,b/c,a,t,|,b,e,[PAD],e"),
        (["<unk>", "▁the", "▁c", "▁b", "at", "▁", *"abcehst"], "▁the,▁,_,▁b/▁c,at,▁,b,e,_,e,▁"),
        (["<blank>", "▁", *"abcehst"], "t,h,e,▁,b/c,a,t,▁,b,e,<blank>,e"),
        (["[PAD]", "the", "##at", *"bcehs", "##e", "##a", "##t", "##s"], "the,b/c,##at,b,##e,[PAD],##e"),
    ],
)
def test_labels_as_they_are(labels, frames):
    frames = frames.split(",")
    logits = said(frames, labels, len(labels) + ("_" in frames and not {"", "_"} & {*labels}))
    assert Decoder(labels).decode(logits) == "the bat bee"
    assert {Decoder(labels, lm).decode(logits) for lm in ("text", "upper.arpa")} == {"the cat bee"}


def test_a_tokenizers_dict_with_labels_that_the_model_lacks():
    labels = [*"|ABCEHST", "[PAD]"]
    vocabulary = dict(sorted((label, column) for column, label in enumerate([*labels, "<s>", "</s>"])))
    assert Decoder(vocabulary, "text").decode(said([*"THE|", "B/C", *"AT"], labels)) == "THE CAT"


def test_a_script_without_spaces():
    labels = ["<blank>", *"你好号吗"]
    Path("chinese").write_text("你好 吗\n" * 20, encoding="utf-8")
    logits = said(["你", "号/好", "吗"], labels)
    assert [Decoder(labels, lm).decode(logits) for lm in (None, "chinese")] == ["你号吗", "你好吗"]


@pytest.mark.parametrize("labels", [LETTERS, ["", "▁", "▁a", "▁bc", "ab", *"abc"]])
def test_with_no_lm_the_best_labels_are_read_out(labels):
    decoder, rng = Decoder(labels), np.random.default_rng(0)
    for length in [0, 1, 2, 3, 5, 40] * 20:
        logits = 5 * rng.standard_normal((length, len(labels)))
        expected = "".join(labels[column] for column, _ in itertools.groupby(logits.argmax(1)))
        assert decoder.decode(logits) == " ".join(expected.replace("▁", " ").split())


def test_scores_of_every_kind_and_batches():
    decoder, tensor = Decoder(LETTERS, "text"), torch.tensor(UNCLEAR, requires_grad=True)
    kinds = UNCLEAR + 40, np.exp(UNCLEAR), UNCLEAR.astype(np.float16), UNCLEAR.tolist(), tensor[None], tensor.bfloat16()
    assert {decoder.decode(logits) for logits in (*kinds, np.asfortranarray(UNCLEAR))} == {"the cat"}
    assert decoder.decode(np.exp(said("he sat")).round()) == "he sat"
    padded = torch.stack([tensor, torch.tensor(said("he sat "))])
    assert (
        decoder.decode_batch(padded, torch.tensor([7, 2]))
        == decoder.decode_batch([UNCLEAR, said("he")])
        == ["the cat", "he"]
    )
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(decoder.decode, [UNCLEAR, said("he sat")] * 200)) == ["the cat", "he sat"] * 200


def test_new_settings_hold_and_survive_pickling():
    decoder = Decoder(LETTERS, "text")
    assert decoder.decode(UNCLEAR) == pickle.loads(pickle.dumps(decoder)).decode(UNCLEAR) == "the cat"
    decoder.settings = replace(decoder.settings, lm_weight=0)
    assert decoder.decode(UNCLEAR) == pickle.loads(pickle.dumps(decoder)).decode(UNCLEAR) == "the bat"


def test_a_last_word_that_is_cut_short_is_kept():
    assert Decoder(LETTERS, "text", beam=1).decode(said("the ca")) == "the ca"


def test_nbest_costs_confidences_and_times():
    logits = said([*"__the___ _", "b/c", *"aat___"])
    first, second = Decoder(LETTERS, frame_shift=0.02).nbest(logits + 3, 5)
    assert (first.text, second.text, first.words) == ("the bat", "the cat", ["the", "bat"])
    assert [first.cost, second.cost] == pytest.approx([math.log(1 + 1 / math.e), math.log(1 + math.e)], abs=1e-3)
    assert first.confidences == pytest.approx([1, 1 / (1 + 1 / math.e)], abs=1e-3)
    assert (first.frames, first.seconds) == ([(2, 5), (10, 14)], [(0.04, 0.1), (0.2, 0.28)])
    labels = ["▁the", "▁c", "at", *"▁acehst", ""]
    best = Decoder(labels, "text").best(said(["_", "▁the", "_", "▁c", "_", "at", "_"], labels))
    assert (best.text, best.frames, best.seconds) == ("the cat", [(1, 2), (3, 6)], None)


@pytest.mark.parametrize("lm", [None, "upper.arpa"])
def test_hotwords_are_laid_over_the_graph_once(lm, monkeypatch):
    decoder, logits, laid, lay = (
        Decoder(LETTERS, lm, hotword_boost=10),
        said([*"the ", "c/h", *"at"]),
        [],
        hotwords.with_hotwords,
    )
    monkeypatch.setattr(hotwords, "with_hotwords", lambda *args: laid.append(1) or lay(*args))
    for _ in range(3):
        assert [decoder.decode(logits, words) for words in (["Hat!", ""], None, [])] == [
            "the hat",
            "the cat",
            "the cat",
        ]
    assert len(laid) == 1
    Path("hot").write_text("the hat :9\n")
    assert {decoder.decode(logits, words) for words in ("hat", {"hat": 11}, Path("hot"))} == {"the hat"}
    assert decoder.decode(said("he eats the hash"), {"hats": 12}) == "he eats the hash"
    with pytest.raises(InputError, match="cannot write the hotword 'r2'"):
        decoder.decode(logits, ["r2"])


def test_the_graph_is_cached_by_the_content_of_the_lm(monkeypatch):
    Decoder(LETTERS, "text")
    Path("other").write_text(TEXT.replace("cat", "bat"))
    assert Decoder(LETTERS, "other").decode(UNCLEAR) == "the bat"
    Path("other").write_text(TEXT)
    monkeypatch.setattr(compiling, "compile_graph", None)
    assert Decoder(LETTERS, "other").decode(UNCLEAR) == "the cat"


def test_an_lm_of_mixed_case_and_foreign_letters(cli):
    Path("mixed").write_text("The cat sat\nthe Cat eats\nthe café\n" * 20, encoding="utf-8")
    cli("train-lm", "mixed", "mixed.arpa")
    assert [one.text for one in Decoder(LETTERS, "mixed.arpa", lattice_beam=20, beam=20).nbest(UNCLEAR)].count(
        "the cat"
    ) == 1
    assert Decoder(LETTERS, "mixed.arpa").decode(UNCLEAR) == "the cat"


@pytest.mark.parametrize("kind", ["bpe", "unigram"])
def test_words_are_spelled_as_the_tokenizer_does(kind):
    words = [word for word in (Path(__file__).parents[2] / "LICENSE").read_text().lower().split() if word.isalpha()]
    options = {"model_type": kind, "vocab_size": 200, "character_coverage": 1, "minloglevel": 2, "num_threads": 1}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(words), model_writer=(model := io.BytesIO()), **options
    )
    tokenizer = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    spellings = Spellings(Labels(tokenizer.id_to_piece(list(range(200)))).tokens)
    found = [
        tuple(tokenizer.encode(w, out_type=str)) in [entry.tokens for entry in spellings.entries(w)] for w in words
    ]
    assert np.mean(found) >= (1 if kind == "bpe" else 0.98)


def test_refusals():
    decoder = Decoder(LETTERS)
    Path("greek").write_text("αβγ δ\n", encoding="utf-8")
    Path("lm.bin").write_bytes(b"mmap lm http://kheafield.com/code format version 5\n")
    for call, message in [
        (lambda: decoder.decode(said("the").T), "transposed"),
        (lambda: decoder.decode(np.stack([UNCLEAR] * 2)), "decode_batch"),
        (lambda: decoder.decode(UNCLEAR.argmax(1)), "frames x labels"),
        (lambda: decoder.decode(np.where(np.arange(7)[:, None] == 2, np.nan, UNCLEAR)), "frame 2 .* NaN"),
        (lambda: decoder.decode_batch(UNCLEAR), "utterances x frames"),
        (lambda: decoder.decode_batch([UNCLEAR], [8]), "do not fit"),
        (lambda: decoder.decode_batch([UNCLEAR], [0.5]), "whole numbers"),
        (lambda: Decoder([*" abcehstx"]).decode(UNCLEAR), "none is a blank"),
        (lambda: Decoder(set(LETTERS)), "in the order"),
        (lambda: Decoder({"eng": {"a": 0}}), "each one's column"),
        (lambda: Decoder(["<pad>", "|"]), "no letters"),
        (lambda: Decoder(LETTERS, lm_weight=0.5), "needs an lm"),
        (lambda: Decoder(LETTERS, "greek"), "greek: this text has no word"),
        (lambda: Decoder(["", *"αβγ "], "upper.arpa"), "cannot write most"),
        (lambda: Decoder(LETTERS, "lm.bin"), "give the ARPA file"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_a_small_text_does_little_harm_and_a_large_lm_helps(shared_data):
    bench = shared_data("bench")
    labels = [line.split()[0] for line in (bench / "tokens.txt").read_text().splitlines()]
    emissions, reference = dict(np.load(bench / "dev-clean.npz")), read_transcripts(bench / "dev-clean.text")
    with (bench / "lm_text.txt").open() as lines:
        Path("small").write_text("".join(itertools.islice(lines, 300)))

    def errors(lm):
        texts = Decoder(labels, lm).decode_batch(list(emissions.values()))
        return count_errors(reference, dict(zip(emissions, map(str.split, texts), strict=True))).rate

    plain = errors(None)
    assert errors("small") < 1.05 * plain and errors(bench / "3gram.arpa") < 0.85 * plain
