"""JSGF grammars, against Python's regular expressions."""

import gzip
import itertools
import math
import re

import numpy as np
import pytest

from asr_fst.errors import InputError
from asr_fst.fst.symbols import SymbolTable
from asr_fst.lm.model import is_grammar, load_lm

WORDS = SymbolTable(["<eps>", "A", "B", "C"])
HEAD = "#JSGF V1.0 UTF-8 en;\ngrammar com.example.toy;\n"


def sentences(path, longest=4):
    """The cost of each that the grammar accepts."""
    g, found = load_lm(path, WORDS).fst, {}
    arcs = {(src, WORDS[arc["ilabel"]]): arc for src, arc in zip(g.src.tolist(), g.arcs, strict=True)}
    open_paths = [("", 0, 0.0)]
    for text, state, cost in open_paths:
        if np.isfinite(g.final[state]):
            found[text] = cost + float(g.final[state])
        steps = [(word, arcs[state, word]) for word in "ABC" if (state, word) in arcs and len(text) < longest]
        open_paths += [(text + word, int(arc["dst"]), cost + float(arc["cost"])) for word, arc in steps]
    return found


def random_expansion(rng, rules, depth):
    """As JSGF, and as a regular expression."""
    kind = rng.integers(7) if depth else 0
    if kind == 0:
        return (word := str(rng.choice(list("ABC")))).lower(), word
    (a, x), (b, y) = (random_expansion(rng, rules, depth - 1) for _ in range(2))
    if kind == 6:
        rules.append(f"<r{len(rules)}> = {a} {{a tag}};")
        return f"<r{len(rules) - 1}>", x
    forms = [(f"{a} {b}", x + y), (f"({a}|{b})", f"({x}|{y})"), (f"[{a}]", f"({x})?"), (f"({a})*", f"({x})*")]
    return [*forms, (f"({a})+ {b}", f"({x})+{y}")][kind - 1]


@pytest.mark.parametrize("seed", range(25))
def test_random_grammars_accept_what_their_regular_expressions_do(tmp_path, seed):
    rules = []
    expansion, pattern = random_expansion(np.random.default_rng(seed), rules, 4)
    (path := tmp_path / "grammar").write_text(HEAD + "\n".join([f"public <all> = {expansion};", *rules]))
    every = ("".join(words) for n in range(7) for words in itertools.product("ABC", repeat=n))
    assert set(sentences(path, 6)) == {text for text in every if re.fullmatch(pattern, text)}


def test_all_that_the_format_has_as_people_save_it(tmp_path):
    text = (
        HEAD
        + """/** A comment; with <marks> */
        public <one> = /3/ "a b" | /1.5f/ <toy.more> <NULL> | /0/ c c | /1/ <VOID> a;  // another
        public <two> = b{tag \\} still};

        <more> = c | c\t<com.example.toy.more>;"""
    )
    half, data = pytest.approx(math.log(2), abs=1e-3), text.encode()
    for content in (
        data,
        b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        gzip.compress(data),
        data.partition(b"\n")[2],
    ):
        (path := tmp_path / "g.txt").write_bytes(content)
        assert sentences(path, 3) == {"AB": 0, "B": 0, "C": half, "CC": half, "CCC": half}
    assert is_grammar(path, load_lm(path, WORDS).fst)


@pytest.mark.parametrize(
    "rules, message",
    [
        ("public <a> = a\n<b> = b;", "line 4: expected a semicolon, and found ="),
        ("public <a> = (a | b;", r"line 3: expected \), and found ;"),
        ("public <a> = a | ;", "line 3: expected a word"),
        ("public <a> = a {tag;", "line 3: expected a semicolon, and found {"),
        ("public <a> = a", "line 3: expected a semicolon, and found the end"),
        ("public <a> =\n\n d;", "line 5: d is not in the lexicon"),
        ("public <a> = <b>;", "line 3: <b> is not defined"),
        ("public <a> = <a> b | a;", "line 3: <a> uses itself before its end"),
        ("public <a> = a;\n<a> = b;", "line 4: <a> is defined already"),
        ("public <a> = /-1/ a;", "line 3: the weight /-1/"),
        ("import <other.*>;", "line 3: import is not supported"),
        ("<a> = a;", "no rule is public"),
        ("public <a> = <VOID>;", "accepts no sentence"),
        ("public <a> = " + "(" * 2000 + "a" + ")" * 2000 + ";", "nested too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_faults_are_named_with_their_line(tmp_path, rules, message):
    (path := tmp_path / "g.gram").write_text(HEAD + rules)
    with pytest.raises(InputError, match=message):
        load_lm(path, WORDS)
