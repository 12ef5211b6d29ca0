"""`Lexicon` and `arpa_to_fst`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from asr_fst.errors import InputError
from asr_fst.fst.core import Fst
from asr_fst.fst.k2_files import read_k2
from asr_fst.fst.order import arc_sort
from asr_fst.fst.rational import invert
from asr_fst.fst.symbols import SymbolTable
from asr_fst.lang.lang import Lang
from asr_fst.lang.lexicon_fst import lexicon_fst
from asr_fst.lm.arpa import read_arpa
from asr_fst.lm.convert import ngram_fst
from asr_fst.lm.g_file import write_g
from asr_fst.lm.model import log_notes
from asr_fst.textio import split_fields


class Lexicon:
    """A lang dir, ours or icefall's: its tables and its transducers from tokens to words."""

    def __init__(self, lang_dir: str | Path) -> None:
        self.lang_dir, self.lang = Path(lang_dir), Lang.load(lang_dir)
        self.token_table, self.word_table = self.lang.tokens, self.lang.words

    @property
    def tokens(self) -> list[int]:
        """The ids of the real tokens: neither the blank nor disambiguation symbols."""
        return [token for token in range(1, self.lang.num_tokens) if self.token_table[token]]

    @cached_property
    def L(self) -> Fst:
        return replace(lexicon_fst(self.lang), isymbols=self.token_table, osymbols=self.word_table)

    @cached_property
    def L_inv(self) -> Fst:
        return arc_sort(invert(self.L))

    @cached_property
    def L_disambig(self) -> Fst:
        """The lang dir's L_disambig.pt."""
        return replace(read_k2(self.lang_dir / "L_disambig.pt"), isymbols=self.token_table, osymbols=self.word_table)

    def texts_to_word_ids(self, texts: Sequence[str]) -> list[list[int]]:
        """A word that the table lacks becomes the unknown word."""
        ids, sentences = self.word_table.ids, [split_fields(text) for text in texts]
        if not self.lang.unknown and (missing := [word for words in sentences for word in words if word not in ids]):
            raise InputError(f"{missing[0]} is not in words.txt, which has no unknown word", self.lang_dir)
        return [[ids.get(word, self.lang.unknown) for word in words] for words in sentences]

    def texts_to_token_ids(self, texts: Sequence[str]) -> list[list[int]]:
        """Targets for `ctc_loss`: each word's likeliest pronunciation, or else its spelling or the unknown word's."""
        return [[token for word in split_fields(text) for token in self._say(word)] for text in texts]

    def _say(self, word: str) -> list[int]:
        if not (tokens := self.lang.spell(word) or self.lang.spell(self.word_table[self.lang.unknown])):
            raise InputError(f"neither {word} nor the unknown word has a pronunciation", self.lang_dir)
        return tokens


def arpa_to_fst(
    words_txt: Lexicon | SymbolTable | str | Path,
    in_arpa: str | Path,
    out_fst: str | Path | None = None,
    ngram_order: int | None = None,
) -> Fst:
    """G, with labels from a word table; it is also written, as an OpenFst binary, if `out_fst` is given.

    Backoff arcs read #0 and write nothing, as in Kaldi. `ngram_order` leaves out longer n-grams.
    """
    words = words_txt.word_table if isinstance(words_txt, Lexicon) else words_txt
    if not isinstance(words, SymbolTable):
        words = Lang.load(words).words if Path(words).is_dir() else SymbolTable.read(words)
    if ngram_order is not None and ngram_order < 1:
        raise InputError(f"the n-gram order must be 1 or more, not {ngram_order}")
    model = read_arpa(in_arpa)
    fst, notes = ngram_fst(model.truncated(ngram_order) if ngram_order else model, words, in_arpa)
    log_notes(in_arpa, notes)
    if out_fst:
        write_g(fst, words, out_fst)
    return replace(fst, isymbols=words, osymbols=words)
