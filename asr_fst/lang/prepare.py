"""Makes a lang dir."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from asr_fst.errors import InputError
from asr_fst.fst.k2_files import write_k2
from asr_fst.fst.symbols import SymbolTable
from asr_fst.jobs.edits import carry_edits
from asr_fst.lang.lang import DEFAULT_SIL_PROB, Lang, count_real_tokens, find_silence, index_entries
from asr_fst.lang.lexicon import Entry, read_lexicon, write_lexicon
from asr_fst.lang.lexicon_fst import disambiguation_numbers, lexicon_fst
from asr_fst.lang.reserved import BACKOFF, BLANK, BOS, DISAMBIGUATION, EOS, EPS, UNKNOWN, find_unknown
from asr_fst.lang.spelling import Speller, model_file
from asr_fst.lang.units import bpe_speller, letter_speller, spell_words
from asr_fst.textio import split_fields


class LangBuilder:
    """A lexicon and its tokens, ready to become a lang dir. Unless the tokens are `fixed`, more may join them."""

    def __init__(
        self, entries: Sequence[Entry], tokens: SymbolTable, fixed: bool, source: Path | None = None, bpe: bytes = b""
    ) -> None:
        self.entries, self.fixed, self.source, self.bpe = entries, fixed, source, bpe
        self.tokens = SymbolTable(tokens.symbols[: count_real_tokens(tokens)])
        self.numbers = disambiguation_numbers([entry.tokens for entry in entries])

    @classmethod
    def from_lexicon(cls, path: Path, tokens: SymbolTable | None = None, case: str | None = None) -> "LangBuilder":
        entries = read_lexicon(path, tokens.ids if tokens else None, case)
        used = sorted({token for entry in entries for token in entry.tokens} - {BLANK})
        return cls(entries, tokens or SymbolTable([BLANK, *used]), tokens is not None, path)

    @classmethod
    def from_words(
        cls,
        counts: Counter[str],
        unit: str = "char",
        size: int = 500,
        tokens: SymbolTable | None = None,
        tokenizer: bytes = b"",
    ) -> "LangBuilder":
        """Spells words with the given tokens and any `tokenizer`, or else with their letters or `size` BPE pieces."""
        if tokens:
            speller = Speller.for_tokens(tokens, tokenizer)
        else:
            speller = bpe_speller(counts, size) if unit == "bpe" else letter_speller(counts)
        return cls(spell_words(counts, speller), speller.tokens, tokens is not None, bpe=speller.model)

    def with_entries(self, entries: Sequence[Entry]) -> "LangBuilder":
        """With more pronunciations, in the same tokens."""
        return LangBuilder([*self.entries, *entries], self.tokens, self.fixed, self.source, self.bpe)

    def with_unknown(self, token: str) -> "LangBuilder":
        """Pronounces the unknown word as `token`, unless the lexicon has that word."""
        if find_unknown({entry.word for entry in self.entries}):
            return self
        entries, tokens = [*self.entries, Entry(UNKNOWN, (token,))], SymbolTable(self._tokens_with(token))
        return LangBuilder(entries, tokens, self.fixed, self.source, self.bpe)

    def _tokens_with(self, token: str) -> list[str]:
        if split_fields(token) != [token] or DISAMBIGUATION.fullmatch(token):
            raise InputError(f"{token!r} cannot be the name of a token")
        return [*self.tokens] if self.fixed or token in self.tokens else [*self.tokens, token]

    def _has_tokens(self, line: list[str]) -> bool:
        """Whether a line of a lexicon, which may have a probability, uses only these tokens."""
        tokens = line[2:] if len(line) > 2 and line[1].replace(".", "", 1).isdecimal() else line[1:]
        return bool(tokens) and all(self.tokens.ids.get(token) for token in tokens)

    def build(self, silence: str | None = None, sil_prob: float | None = None) -> Lang:
        """Silence is optional between words if its token is named or found, or if `sil_prob` asks for it."""
        silence = silence or find_silence(self.tokens)
        if sil_prob is None:
            sil_prob = DEFAULT_SIL_PROB if silence else 0.0
        silence = silence or "SIL"
        marks = [f"#{number}" for number in range(max(self.numbers) + (2 if sil_prob else 1))]
        tokens = SymbolTable([*(self._tokens_with(silence) if sil_prob else self.tokens), *marks])
        vocabulary = {entry.word for entry in self.entries}
        words = SymbolTable([EPS, *sorted(vocabulary | {find_unknown(vocabulary) or UNKNOWN}), BACKOFF, BOS, EOS])
        prons = index_entries(self.entries, tokens, words, self.source)
        return Lang(tokens, words, prons, speller=Speller.infer(self.entries, tokens)).with_silence(silence, sil_prob)

    def write(
        self, folder: Path, silence: str | None = None, sil_prob: float | None = None, earlier: Path | None = None
    ) -> Lang:
        """Fills `folder`, which the caller makes appear whole. Edits of the lang dir `earlier`'s lexicon carry over."""
        lexicon = folder / "lexicon.txt"
        write_lexicon(self.entries, lexicon)
        if earlier and carry_edits(earlier / lexicon.name, lexicon, usable=self._has_tokens):
            edited = LangBuilder(read_lexicon(lexicon, self.tokens.ids), self.tokens, self.fixed, bpe=self.bpe)
            return edited.write(folder, silence, sil_prob)
        lang = self.build(silence, sil_prob)
        lang.tokens.write(folder / "tokens.txt")
        lang.words.write(folder / "words.txt")
        if self.bpe:
            (folder / model_file(self.bpe)).write_bytes(self.bpe)
        write_k2(lexicon_fst(lang), folder / "L.pt")
        write_k2(lexicon_fst(lang, self.numbers), folder / "L_disambig.pt")
        lang.save_settings(folder)
        return lang
