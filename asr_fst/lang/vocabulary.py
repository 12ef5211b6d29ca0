"""The words of texts, with their counts."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain
from pathlib import Path

from asr_fst.errors import InputError
from asr_fst.fst.symbols import SymbolTable
from asr_fst.lang.reserved import is_ordinary, some
from asr_fst.lang.rules import Rules
from asr_fst.textio import read_text, read_transcripts, split_fields


def read_texts(texts: Iterable[Path], transcripts: Iterable[Path]) -> Iterator[tuple[Path, str]]:
    """Kaldi text files without their ids, and then plain texts."""
    for path in transcripts:
        yield path, "\n".join(map(" ".join, read_transcripts(path).values()))
    for path in texts:
        yield path, read_text(path)


def count_fields(text: str) -> Counter[str]:
    return Counter(chain.from_iterable(map(split_fields, text.split("\n"))))


def count_words(texts: Iterable[Path], transcripts: Iterable[Path] = ()) -> Counter[str]:
    """How often each word occurs, as it is written."""
    return _total((count_fields(text) for _, text in read_texts(texts, transcripts)), lambda field: (field,))


def count_clean_words(
    texts: Iterable[Path],
    transcripts: Iterable[Path] = (),
    language: str = "",
    given: Collection[str] = (),
    tokens: SymbolTable | None = None,
) -> tuple[Counter[str], Rules]:
    """How often each word occurs after cleaning, and the rules that suit these texts. Says what changed."""
    from asr_fst.lang.cleaning import TAG, Cleaner
    from asr_fst.lang.style import choose_rules

    in_context = Cleaner(Rules(language)).in_context
    fields = [(path, count_fields(in_context(text))) for path, text in read_texts(texts, transcripts)]
    cleaner = Cleaner(choose_rules([counts for _, counts in fields], language, given, tokens), given)
    for path, counts in fields:
        cleaner.log_changes(counts, path)
    words = _total((counts for _, counts in fields), cleaner.words)
    numbers = [word for word in words if not word.isalpha() and any(map(str.isdecimal, word))]
    if numbers := [word for word in numbers if word not in given and not TAG.fullmatch(word)]:
        mend = f"numbers cannot be spelled in the language {language}" if language else "--language spells numbers out"
        message = "%d word(s) have digits, which become acoustic units (%s); %s"
        logging.getLogger(__name__).warning(message, len(numbers), some(numbers), mend)
    return words, cleaner.rules


def _total(fields: Iterable[Counter[str]], words_of: Callable[[str], tuple[str, ...]]) -> Counter[str]:
    total: Counter[str] = Counter()
    for counts in fields:
        for field, count in counts.items():
            for word in filter(is_ordinary, words_of(field)):
                total[word] += count
    if not total:
        raise InputError("the text has no words")
    return total
