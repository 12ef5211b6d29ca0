"""Turns words into the letters that pronunciations are learned from."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

from asr_fst.lang.language import has_dotless_i, lower
from asr_fst.lang.lexicon import Entry
from asr_fst.lang.reserved import is_ordinary
from asr_fst.lang.spelling import is_bracketed

_NOISE = re.compile(r"!\w+|\+.+\+|\{.+\}|\(.+\)")  # !SIL, ++COUGH++, {breath}, (laughs)
_HANGUL = re.compile("[\uac00-\ud7a3]+")
_DIGIT = re.compile(r"\d")


def is_tag(word: str) -> bool:
    """Whether a word's spelling names a sound, and does not write it."""
    return not is_ordinary(word) or is_bracketed(word) or bool(_NOISE.fullmatch(word))


def is_noise(entry: Entry) -> bool:
    """Whether an entry is a tag, or is said as silence or noise."""
    return is_tag(entry.word) or (len(entry.tokens) == 1 and entry.tokens[0].upper() in ("SIL", "SP", "SPN", "NSN"))


class Script(NamedTuple):
    """How a lexicon writes its words."""

    cased: bool  # capitals are other letters, as in Buckwalter's Arabic
    turkish: bool  # I and İ are the capitals of ı and i
    digits: bool  # digits are letters, as in pinyin, and not numbers that are read out

    @classmethod
    def of(cls, words: Sequence[str]) -> "Script":
        sample = words[:: len(words) // 10_000 + 1]

        def share(test: Callable[[str], object]) -> float:
            return sum(bool(test(word)) for word in sample) / max(len(sample), 1)

        return cls(
            cased=share(lambda word: word != word.upper() and word[1:] != word[1:].lower()) > 0.25,
            turkish=has_dotless_i(dict.fromkeys(sample, 1)),
            digits=share(lambda word: _DIGIT.search(word) and not word.isdecimal()) > 0.2,
        )

    def letters(self, word: str) -> str:
        """One form for all the ways to write a word. A Korean syllable becomes the letters that it is made of."""
        if not word.isascii():
            word = unicodedata.normalize("NFC", word).replace("\u2019", "'")
            word = _HANGUL.sub(lambda syllables: unicodedata.normalize("NFD", syllables[0]), word)
        if self.cased:
            return word
        return lower(word, self.turkish)

    def can_sound_out(self, letters: str) -> bool:
        """Whether a word has letters, and no number."""
        return letters.isalpha() or (any(map(str.isalpha, letters)) and (self.digits or not _DIGIT.search(letters)))
