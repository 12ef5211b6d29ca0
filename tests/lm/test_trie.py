"""Memory-mapped n-grams against the definition of backing off."""

import random

import numpy as np
import pytest
from lm.lm_oracle import parse_arpa, sentence_cost

from asr_fst.lm.arpa import read_arpa
from asr_fst.lm.model import map_ngrams
from asr_fst.lm.sentence_costs import sentences_perplexity
from asr_fst.lm.trie import MappedNgrams, write_trie


def random_arpa(path, order, rng):
    """In any order, and with histories and suffixes missing, as after pruning."""
    sections = [[("<s>",), ("</s>",), *((word,) for word in "abcd")]]
    for length in range(2, order + 1):
        rows = (("<s>", *rng.choices("abcd", k=rng.randint(1, 6)), "</s>") for _ in range(rng.randint(0, 40)))
        sections.append(
            sorted({row[(at := rng.randint(0, len(row) - length)) : at + length] for row in rows if row[length:]})
        )
    text = "\\data\\\n" + "".join(f"ngram {n}={len(rows)}\n" for n, rows in enumerate(sections, 1))
    for n, rows in enumerate(sections, 1):
        rng.shuffle(rows)
        backoffs = [f"{rng.uniform(-1, 0.3):.3f}" * (n < order) for _ in rows]
        lines = (
            f"{-rng.random():.3f} {' '.join(row)} {backoff}\n" for row, backoff in zip(rows, backoffs, strict=True)
        )
        text += f"\\{n}-grams:\n" + "".join(lines)
    path.write_text(text + "\\end\\\n")
    return path


@pytest.mark.parametrize("order", range(1, 7))
def test_sentences_cost_what_the_format_defines(tmp_path, order):
    rng = random.Random(order)
    for _ in range(10):
        model = map_ngrams(path := random_arpa(tmp_path / "lm.arpa", order, rng))
        ngrams, _ = parse_arpa(path)
        for _ in range(30):
            words = rng.choices("abcd", k=rng.randint(1, 8))
            cost = np.log(sentences_perplexity(model, [words])) * (len(words) + 1)
            assert cost == pytest.approx(sentence_cost(ngrams, order, words), abs=1e-4)


def test_a_damaged_trie_is_never_read_out_of_bounds(tmp_path):
    rng = random.Random(0)
    write_trie(read_arpa(random_arpa(tmp_path / "lm.arpa", 4, rng)), tmp_path / "trie")
    model = MappedNgrams.load(tmp_path / "trie")
    for _ in range(300):
        first, words = model.trie.first.copy(), model.trie.words.copy()
        first[rng.randrange(len(first))] = rng.choice([0, 3, rng.randrange(len(model.trie.prob)), 2**32 - 1])
        words[rng.randrange(len(words))] = rng.randrange(8)
        first.flags.writeable = words.flags.writeable = False
        trie = model.trie._replace(first=first, words=words, memo=np.zeros_like(model.trie.memo))
        assert sentences_perplexity(MappedNgrams(trie, model.words, 0, []), [rng.choices("abcd", k=200)]) > 0
