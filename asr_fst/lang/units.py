"""Chooses letters or BPE pieces for the words of a text."""

import io
import logging
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from asr_fst.errors import InputError
from asr_fst.fst.symbols import SymbolTable
from asr_fst.lang.lexicon import Entry
from asr_fst.lang.reserved import BLANK, MAX_WORD, some
from asr_fst.lang.spelling import WORD_END, WORD_START, Speller, load_sentencepiece


def letter_speller(counts: Counter[str]) -> Speller:
    """A token for each character, and `|` after each word unless the script is Chinese or another wide one."""
    letters = sorted(set("".join(counts)) - {WORD_END, WORD_START})
    wide = sum(count for word, count in counts.items() if unicodedata.east_asian_width(word[0]) == "W")
    end = [] if 2 * wide > counts.total() else [WORD_END]
    return Speller.for_tokens(SymbolTable([BLANK, *end, *letters]))


def bpe_speller(counts: Counter[str], size: int) -> Speller:
    """Trains sentencepiece; a small text gives fewer than `size` tokens."""
    import sentencepiece

    needed = len(set("".join(counts)) | {WORD_START}) + 2
    if size < needed:
        raise InputError(f"--vocab-size must be at least {needed}, to hold every character of the text")
    model = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder) / "counts.tsv"
        table.write_text("".join(f"{word}\t{count}\n" for word, count in sorted(counts.items())), encoding="utf-8")
        try:
            sentencepiece.SentencePieceTrainer.train(
                input=[str(table)], input_format="tsv", model_writer=model, model_type="bpe", vocab_size=size,
                hard_vocab_limit=False, character_coverage=1.0, normalization_rule_name="identity",
                split_by_unicode_script=False, pad_id=0, pad_piece=BLANK, unk_id=1, bos_id=-1, eos_id=-1,
                num_threads=1, minloglevel=2,
            )  # fmt: skip
        except RuntimeError as error:
            raise InputError(f"sentencepiece cannot learn units from this text: {error}") from None
    pieces = load_sentencepiece(model.getvalue())
    return Speller(SymbolTable(map(pieces.id_to_piece, range(len(pieces)))), WORD_START, model=model.getvalue())


def spell_words(words: Iterable[str], speller: Speller, required: bool = True) -> list[Entry]:
    """A lexicon of the words that the tokens can write, of which one may be `required`."""
    spellings = {word: len(word.encode()) < MAX_WORD and speller.spell(word) for word in sorted(words)}
    left_out = [word for word, pieces in spellings.items() if not pieces]
    if required and len(left_out) == len(spellings):
        raise InputError(f"the tokens can spell no word of the text ({some(left_out)})")
    if left_out:
        message = "left out %d word(s) that the tokens cannot spell: %s"
        logging.getLogger(__name__).warning(message, len(left_out), some(left_out))
    return [Entry(word, tuple(pieces)) for word, pieces in spellings.items() if pieces]
