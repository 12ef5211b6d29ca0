"""Pronounces the words of texts that a lexicon lacks."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from asr_fst.lang.lexicon import Entry
from asr_fst.lang.normalize import read_references
from asr_fst.lang.prepare import LangBuilder
from asr_fst.lang.reserved import is_ordinary, some
from asr_fst.lang.spelling import Speller
from asr_fst.lang.units import spell_words
from asr_fst.lang.vocabulary import count_fields, read_texts

if TYPE_CHECKING:
    from asr_fst.lang.cleaning import Cleaner

GUESSED_FILE = "guessed.txt"  # in the lang dir
MAX_LM_WORDS = 20_000


def missing_words(
    lexicon: Sequence[Entry],
    cleaner: "Cleaner | None",
    texts: Sequence[Path],
    transcripts: Sequence[Path],
    lm_text: Path | None = None,
    exclude: Sequence[Path] = (),
) -> list[str]:
    """All that the texts and transcripts have, and the commonest of `lm_text` less the transcripts in `exclude`."""
    known, words = {entry.word for entry in lexicon}, set[str]()
    for _, text in read_texts(texts, transcripts):
        fields = count_fields(cleaner.in_context(text) if cleaner else text)
        words.update((word for field in fields for word in cleaner.words(field)) if cleaner else fields)
    if lm_text:
        from asr_fst.lm.text import Sentences, count_words

        held_out = [cleaner.sentence(s) if cleaner else s for path in exclude for s in read_references(path).values()]
        uses = count_words(sentences := Sentences(lm_text, False, cleaner, held_out))
        counts = zip(sentences.words, uses.tolist(), strict=True)
        new = Counter({word: n for word, n in counts if is_ordinary(word) and word not in known and word not in words})
        words.update(_commonest(new, min(MAX_LM_WORDS, len(known) // 4), lm_text))
    return sorted(filter(is_ordinary, words - known))


def _commonest(counts: Counter[str], limit: int, path: Path) -> list[str]:
    """At most `limit` words. Those that are equally common stay or go together."""
    if len(counts) <= limit:
        return list(counts)
    too_rare = sorted(counts.values(), reverse=True)[limit]
    kept = [word for word, count in counts.items() if count > too_rare]
    message = "%s: left out %s new word(s) seen at most %d time(s), as it may add only %s to this lexicon"
    logging.getLogger(__name__).info(message, path, f"{len(counts) - len(kept):,}", too_rare, f"{limit:,}")
    return kept


def guess_entries(words: Sequence[str], builder: LangBuilder) -> list[Entry]:
    """The best pronunciation of each word that can have one. A lexicon of letters or BPE pieces spells them."""
    if not words:
        return []
    if speller := Speller.infer(builder.entries, builder.tokens):
        entries = spell_words(words, speller, required=False)
    else:
        from asr_fst.g2p.pronouncer import Pronouncer

        pronouncer = Pronouncer.of(builder.entries)
        pronouncer.warn(found := pronouncer.pronounce(words))
        entries = [entry for own in found.values() for entry in own]
    if added := list(dict.fromkeys(entry.word for entry in entries)):
        message = "guessed how to say %s word(s) that the lexicon lacks (%s); the lang dir's %s lists them"
        logging.getLogger(__name__).info(message, f"{len(added):,}", some(added), GUESSED_FILE)
    return entries
