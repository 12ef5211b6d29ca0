"""Spells words with letters or BPE pieces."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from asr_fst.errors import InputError
from asr_fst.fst.symbols import SymbolTable
from asr_fst.lang.lexicon import Entry

WORD_START = "\u2581"
WORD_END = "|"
WORD_ENDS = (WORD_END, "<space>")
SENTENCEPIECE_FILE, TOKENIZER_FILE = "bpe.model", "tokenizer.json"


def is_bracketed(symbol: str) -> bool:
    """Whether a symbol names something that is not written, as `<unk>` and `[noise]` do."""
    return len(symbol) > 2 and symbol[0] + symbol[-1] in ("<>", "[]")


def token_text(token: str) -> str:
    """What a token adds to a spelled word."""
    return "" if token == WORD_END or is_bracketed(token) else token.lstrip(WORD_START)


@dataclass(frozen=True, eq=False)
class Speller:
    """Spells `start` + word with a `model`, or else with the longest tokens; then adds `end`.

    The model is sentencepiece's, or the JSON of a Hugging Face tokenizer.
    """

    tokens: SymbolTable
    start: str = ""
    end: str = ""
    model: bytes = b""

    @classmethod
    def for_tokens(cls, tokens: SymbolTable, model: bytes = b"") -> "Speller":
        """Marks words in the way that the tokens allow. Letters need no `model`."""
        if any(token.startswith(WORD_START) for token in tokens):
            return cls(tokens, start=WORD_START, model=model)
        return cls(tokens, end=next((end for end in WORD_ENDS if end in tokens), ""))

    @classmethod
    def infer(cls, entries: Sequence[Entry], tokens: SymbolTable) -> "Speller | None":
        """The speller of a lexicon whose tokens evidently spell its words."""
        words = [entry for entry in entries if not is_bracketed(entry.word) and entry.word[0] != "!"]
        sample = words[:: len(words) // 1000 + 1]
        spelled = [e.tokens for e in sample if "".join(map(token_text, e.tokens)).casefold() == e.word.casefold()]
        if not spelled or len(spelled) < 0.95 * len(sample):
            return None
        start = WORD_START if all(pron[0].startswith(WORD_START) for pron in spelled) else ""
        return cls(tokens, start, next((end for end in WORD_ENDS if all(p[-1] == end for p in spelled)), ""))

    @property
    def unit(self) -> str:
        return "bpe" if self.model or (self.start and any(len(token_text(t)) > 1 for t in self.tokens)) else "char"

    def spell(self, word: str) -> list[str] | None:
        """The tokens of a word, in another case if only that can be written; None if a letter is missing."""
        if not word or WORD_START in word or (self.end and self.end in word):
            return None
        for form in dict.fromkeys((word, word.upper(), word.lower())):
            pieces = self._encode(form) if self.model else self._longest(self.start + form)
            if pieces and all(self.tokens.ids.get(piece) for piece in pieces):
                return [*pieces, self.end] if self.end else pieces
        return None

    def _longest(self, text: str) -> list[str]:
        if self._reach == 1:
            return list(text)
        pieces = []
        while text:
            size = next((n for n in range(min(self._reach, len(text)), 1, -1) if text[:n] in self.tokens), 1)
            pieces.append(text[:size])
            text = text[size:]
        return pieces

    @cached_property
    def _reach(self) -> int:
        """The most characters in a token. Among letters, a longer token such as SIL spells nothing."""
        return max(map(len, self.tokens)) if self.start else 1

    @cached_property
    def _encode(self) -> Callable[[str], list[str]]:
        if model_file(self.model) == SENTENCEPIECE_FILE:
            return functools.partial(load_sentencepiece(self.model).encode, out_type=str)
        try:
            from tokenizers import Tokenizer

            tokenizer = Tokenizer.from_buffer(self.model)
        except (ImportError, ValueError) as error:
            raise InputError(f"the lang dir's {TOKENIZER_FILE} cannot be read ({error})") from None
        return lambda word: tokenizer.encode(word, add_special_tokens=False).tokens


def model_file(model: bytes) -> str:
    """Its name in a lang dir."""
    return TOKENIZER_FILE if model.startswith(b"{") else SENTENCEPIECE_FILE


def load_sentencepiece(model: bytes) -> Any:
    import sentencepiece

    try:
        return sentencepiece.SentencePieceProcessor(model_proto=model)
    except RuntimeError:
        raise InputError("the BPE model is not a sentencepiece model, or is damaged") from None
