"""Reads a grammar in the Java Speech Grammar Format, as an acceptor with epsilons."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import EPSILON, Fst
from asr_fst.fst.symbols import SymbolTable
from asr_fst.lm.phrases import Cleaning, WordLabels
from asr_fst.textio import read_text

MAX_ARCS = 2_000_000
_TOKEN = re.compile(
    r"""(?P<skipped> \s+ | //[^\n]* | /\*.*?\*/ | \{(?:\\.|[^\\}])*\} | \#JSGF[^;\n]*;? )
      | (?P<rule> <[^<>\s]+> ) | (?P<weight> /[^/\n*]*/ ) | (?P<mark> [;=|*+()\[\]] )
      | (?P<word> "(?:\\.|[^\\"\n])*" | [^\s;=|*+()\[\]<>{}/"]+ ) | (?P<stray> . )""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)


class _Token(NamedTuple):
    kind: str
    text: str
    line: int


class _Part(NamedTuple):
    """Words, a rule's name, a sequence of parts, a choice of (cost, part), or a part that repeats."""

    kind: str
    value: Any
    line: int = 0


_NOTHING = _Part("sequence", [])


def _tokens(text: str) -> Iterator[_Token]:
    line = 1
    for match in _TOKEN.finditer(text):
        if match.lastgroup != "skipped":
            yield _Token(str(match.lastgroup), match[0], line)
        line += match[0].count("\n")
    yield _Token("end", "the end of the file", line)


class _Parser:
    def __init__(self, path: str | Path) -> None:
        self.path, self._coming = path, list(_tokens(read_text(path)))[::-1]
        self.name, self.rules, self.public = "", dict[str, _Part](), list[_Part]()
        while self._coming[-1].kind != "end":
            self._statement()

    def _took(self, text: str) -> bool:
        return self._coming[-1].text == text and bool(self._coming.pop())

    def _take(self, wanted: str, described: str) -> _Token:
        token = self._coming.pop()
        if wanted != (token.text if token.kind == "mark" else token.kind):
            raise InputError(f"expected {described}, and found {token.text[:40]}", self.path, token.line)
        return token

    def _statement(self) -> None:
        line = self._coming[-1].line
        if self._took("import"):
            raise InputError("import is not supported; copy the rules into this file", self.path, line)
        if self._took("grammar"):
            self.name = self._take("word", "the grammar's name").text
        else:
            public, name = self._took("public"), self._take("rule", "a rule, such as <name> = ...;").text[1:-1]
            if name in self.rules or name in ("NULL", "VOID"):
                raise InputError(f"<{name}> is defined already", self.path, line)
            self._take("=", "=")
            self.rules[name] = self._choice()
            self.public += [_Part("rule", name, line)] * public
        self._take(";", "a semicolon")

    def _choice(self) -> _Part:
        options = [(self._weight(), self._sequence())]
        while self._took("|"):
            options.append((self._weight(), self._sequence()))
        most = max(weight for weight, _ in options)
        return _Part("choice", [(math.log(most / weight), part) for weight, part in options if weight])

    def _weight(self) -> float:
        if self._coming[-1].kind != "weight":
            return 1.0
        _, text, line = self._coming.pop()
        if not (number := re.fullmatch(r"/\s*((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d\d?)?)[fFdD]?\s*/", text)):
            raise InputError(f"the weight {text[:40]} is not a number from 0 up", self.path, line)
        return float(number[1])

    def _sequence(self) -> _Part:
        parts = [self._item()]
        while self._coming[-1].kind in ("word", "rule") or self._coming[-1].text in ("(", "["):
            parts.append(self._item())
        return _Part("sequence", parts)

    def _item(self) -> _Part:
        kind, text, line = self._coming[-1]
        if self._took("(") or self._took("["):
            part, closing = self._choice(), ")" if text == "(" else "]"
            self._take(closing, closing)
            part = part if text == "(" else _optional(part)
        elif kind == "rule":
            part = _Part(kind, self._coming.pop().text[1:-1], line)
        else:
            self._take("word", "a word, a <rule> or a group")
            part = _Part("words", re.sub(r"\\(.)", r"\1", text.removeprefix('"').removesuffix('"')).split(), line)
        while self._coming[-1].text in ("*", "+"):
            part = _Part("repeat", part) if self._coming.pop().text == "+" else _optional(_Part("repeat", part))
        return part


def _optional(part: _Part) -> _Part:
    return _Part("choice", [(0.0, part), (0.0, _NOTHING)])


class _Builder:
    """Writes each use of a rule out in full. State 0 is the start, and state 1 the end."""

    def __init__(self, grammar: _Parser, labels: WordLabels, clean: Cleaning) -> None:
        self._grammar, self._labels, self._clean = grammar, labels, clean
        self.arcs: list[tuple[int, int, int, float]] = []
        self.states = 2
        self._open: dict[str, tuple[int, int]] = {}  # the first and last states of the rules being written

    def _arc(self, src: int, dst: int | None = None, label: int = EPSILON, cost: float = 0.0) -> int:
        """Returns where it leads: by default to a new state."""
        if len(self.arcs) >= MAX_ARCS:
            raise InputError(f"written out, the grammar is past the limit of {MAX_ARCS:,} arcs", self._grammar.path)
        if dst is None:
            dst, self.states = self.states, self.states + 1
        self.arcs.append((src, dst, label, cost))
        return dst

    def _new_state(self) -> int:
        self.states += 1
        return self.states - 1

    def add(self, part: _Part, src: int, dst: int) -> None:
        """Adds the part's paths. None of them enters `src` or leaves `dst`."""
        if part.kind == "words":
            for word in self._clean(part.value):
                src = self._arc(src, label=self._labels.of(word, self._grammar.path, part.line))
            self._arc(src, dst)
        elif part.kind == "sequence":
            for item in part.value[:-1]:
                self.add(item, src, src := self._new_state())
            self.add(part.value[-1], src, dst) if part.value else self._arc(src, dst)
        elif part.kind == "choice":
            for cost, option in part.value:
                self.add(option, self._arc(src, cost=cost) if cost else src, dst)
        elif part.kind == "repeat":
            self.add(part.value, first := self._arc(src), last := self._new_state())
            self._arc(last, first)
            self._arc(last, dst)
        else:
            self._rule(part, src, dst)

    def _rule(self, part: _Part, src: int, dst: int) -> None:
        grammar = self._grammar
        owner, _, short = part.value.rpartition(".")
        name = short if f".{grammar.name}".endswith(f".{owner}") else part.value
        if name == "NULL":
            self._arc(src, dst)
        elif name in self._open:
            first, last = self._open[name]
            if last != dst:
                cause = f"<{name}> uses itself before its end; a rule may only end in itself, or repeat with + or *"
                raise InputError(cause, grammar.path, part.line)
            self._arc(src, first)
        elif name in grammar.rules:
            self._open[name] = self._arc(src), dst
            self.add(grammar.rules[name], *self._open[name])
            del self._open[name]
        elif name != "VOID":
            raise InputError(f"<{name[:40]}> is not defined", grammar.path, part.line)


def read_jsgf(path: str | Path, words: SymbolTable, clean: Cleaning = tuple) -> Fst:
    """Accepts the sentences of all public rules. Only weights cost anything, and tags are left out."""
    try:
        grammar = _Parser(path)
        builder = _Builder(grammar, WordLabels(words), clean)
        builder.add(_Part("choice", [(0.0, rule) for rule in grammar.public]), 0, 1)
    except RecursionError:
        raise InputError("its rules or groups are nested too deeply", path) from None
    if not grammar.public:
        raise InputError("no rule is public; write `public` before those that may be said", path)
    src, dst, labels, costs = map(np.array, zip(*builder.arcs, strict=True))
    return Fst.from_arcs(src, dst, labels, labels, costs, np.where(np.arange(builder.states) == 1, 0, np.inf))
