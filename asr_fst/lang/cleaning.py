"""Turns text as people write it into the words that are said. Cleaning a second time changes nothing."""

import functools
import logging
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

import regex

from asr_fst.lang.language import base_language, caseless
from asr_fst.lang.reserved import NOT_WORDS, UNKNOWN, is_ordinary
from asr_fst.lang.rules import Rules
from asr_fst.textio import split_fields

_NAME = r"[*_]?\pL[\w'/:.-]*"
TAG = regex.compile(rf"(<{_NAME}>|\[{_NAME}\]|\{{{_NAME}\}}|\+\+{_NAME}\+\+)")
_IDEOGRAPH = r"[[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}]&&[\pL\p{Nl}]]"
_THAI_LIKE = r"[\p{Line_Break=Complex_Context}&&[\pL\pM]]"  # also Lao, Khmer and Burmese
UNSPACED = regex.compile(rf"(?V1)((?:{_IDEOGRAPH}\pM*)+|(?:{_THAI_LIKE}\pM*)+)")
_IS_THAI_LIKE = regex.compile(f"(?V1){_THAI_LIKE}")
_LONG_TAG = regex.compile(r"\[\pL+(?: \pL+){1,3}\]")
_STOPS = "。！？；"
_NOT_ALONE = regex.compile(rf"[\[0-9{_STOPS}]")
# Other shapes of the same letters. All of NFKC would also take Thai's vowels apart, and turn ™ into letters.
_SHAPES = regex.compile(
    r"[\p{dt=Wide}\p{dt=Narrow}\p{dt=Font}\p{dt=Initial}\p{dt=Medial}\p{dt=Final}\p{dt=Isolated}\ufb00-\ufb17]+"
)
_APOSTROPHE = regex.compile(r"[’ʼ]|(?<=\pL)[‘`´′](?=\pL)")
_BREAK = regex.compile(rf"(?V1)(?<={_THAI_LIKE})\u200b|--+|\.\.+")
# Invisible characters, Arabic's stretching stroke, and the vowel marks of Arabic and Hebrew.
_UNSAID = regex.compile(
    r"(?V1)[\p{Default_Ignorable_Code_Point}\p{Cf}\u0640\u064b-\u0652\u0670\u06d6-\u06dc[\p{Hebrew}&&\pM]]"
)
# Persian spells with a non-joiner, and Sinhala with a joiner. Elsewhere, as in Hindi, they only choose a glyph.
_JOINER = r"(?<=\p{Arabic})\u200c(?=\p{Arabic})|(?<=\u0dca)\u200d(?=\p{Sinhala})"
_KEPT_JOINER = regex.compile(_JOINER)
_AROUND = r"[\p{Terminal_Punctuation}\p{Quotation_Mark}\p{Ps}\p{Pe}\p{Pd}\s…¿¡*_]*"
_BEFORE, _AFTER = regex.compile(_AROUND), regex.compile(_AROUND, regex.REVERSE)
_LONGEST_WORD = 12  # characters, of a lexicon's word in a script without spaces


class Cleaner:
    """Applies `rules`. Tags and the words of `known` stay as they are, and other forms of those words become them."""

    def __init__(self, rules: Rules, known: Collection[str] = ()) -> None:
        self.rules, self._known, self._alphabet = rules, known, frozenset(rules.alphabet)
        self.words = functools.cache(self._words)
        self._in_alphabet = functools.cache(self._letter)
        marks = regex.escape(rules.marks.replace("'", ""))
        letters = rf"[\pL\p{{Nd}}\p{{Nl}}{marks}](?:[\pL\pM\p{{Nd}}\p{{Nl}}{marks}]|{_JOINER}|(?<=l)·(?=l))*"
        self._word = regex.compile(rf"(?<!')'*+{letters}(?:'++{letters})*'*")
        self._numbers = None
        if rules.language:
            from asr_fst.lang.numbers import LANGUAGES, NumberSpeller

            self._numbers = NumberSpeller(rules.language) if base_language(rules.language) in LANGUAGES else None

    def in_context(self, text: str) -> str:
        """The few rules that look beyond one field. They come before `words`, and keep every line in its place."""
        if "[" in text:
            text = _LONG_TAG.sub(lambda tag: tag[0].replace(" ", "_"), text)
        for stop in _STOPS:  # so that a paragraph is not one field
            text = text.replace(stop, f"{stop} ")
        return self._numbers.in_context(text) if self._numbers else text

    def needs_context(self, field: str) -> bool:
        """Whether `in_context` might change a line with this field."""
        return bool(_NOT_ALONE.search(field))

    def sentence(self, fields: Iterable[str]) -> list[str]:
        """The words of a transcript, a phrase or a line of text."""
        return [word for field in split_fields(self.in_context(" ".join(fields))) for word in self.words(field)]

    def is_written(self, word: str) -> bool:
        """Whether a model's alphabet, if there is one, can write a clean word."""
        return not self._alphabet or word in self._known or self._alphabet.issuperset(word)

    def lm_words(self, field: str) -> tuple[str, ...]:
        """As `words`, with the unknown word for those that the model cannot write."""
        return tuple(word if self.is_written(word) or word in NOT_WORDS else UNKNOWN for word in self.words(field))

    def _words(self, field: str) -> tuple[str, ...]:
        if field in self._known or not is_ordinary(field):
            return (field,)
        if field.isascii() and field.isalpha() and not self._alphabet:
            return (self._listed(field) or self.rules.recased(field),)
        words: list[str] = []
        for index, part in enumerate(TAG.split(field)):
            if not index % 2:
                words += self._spoken(part)
            elif not self._alphabet or not is_ordinary(part) or part in self._known:  # No such model writes tags.
                words.append(self._listed(part) or part)
        return tuple(words)

    def _spoken(self, field: str) -> Iterator[str]:
        text = self._plain(field)
        if self._known and (listed := self._listed_inside(text)):
            yield listed
            return
        text = _BREAK.sub(" ", self._numbers.spell(text) if self._numbers else text)
        text = unicodedata.normalize("NFC", self._plain(self.rules.recased(text)))
        if self._alphabet:
            text = "".join(map(self._in_alphabet, text))
        for run in self._word.findall(text):
            for word in self._split(run):
                # Where words may begin or end with an apostrophe, curly ones and pairs are quotation marks.
                quoted = "'" not in field or (word[0] == word[-1] == "'" and word != field)
                if quoted or "'" not in self.rules.marks:
                    word = word.strip("'")
                if any(map(str.isalnum, word)):
                    yield self._listed(word) or word

    def _plain(self, text: str) -> str:
        """One form of each letter, with no invisible character and no optional vowel mark."""

        def unless_kept(match: regex.Match) -> str:
            kept = match[0] in self.rules.marks or _KEPT_JOINER.match(match.string, match.start())
            return match[0] if kept else " " if _BREAK.match(match.string, match.start()) else ""

        if not text.isascii():
            text = _SHAPES.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
            text = _UNSAID.sub(unless_kept, unicodedata.normalize("NFC", text))
        return _APOSTROPHE.sub(lambda match: match[0] if match[0] in self.rules.marks else "'", text)

    def _letter(self, letter: str) -> str:
        """A character as the alphabet has it: in another case, or without its accent, if need be."""
        bare = "".join(c for c in unicodedata.normalize("NFKD", letter) if not unicodedata.combining(c))
        for form in (letter, unicodedata.normalize("NFD", letter), bare):
            for cased in (form, form.upper(), form.lower()):
                if self._alphabet.issuperset(cased):
                    return cased
        return {"'": " ", "·": " ", "\u200c": "", "\u200d": ""}.get(letter, letter)

    def _listed(self, word: str) -> str | None:
        """The known word that this is, but for case and Unicode form."""
        if not self._known:
            return None
        for form in (word, self.rules.recased(word)):
            if form in self._known:
                return form
        return self._unusual.get(caseless(word, self.rules.dotless_i))

    def _listed_inside(self, text: str) -> str | None:
        """The known word within punctuation. It may keep some, as in `C++`, `U.S.` and `'em`."""
        if self.rules.marks and self._word.fullmatch(text) and text == self.rules.recased(text):
            return self._listed(text)  # `boys'` is a word of its own in such a corpus.
        start, end = _BEFORE.match(text).end(), _AFTER.match(text).start()
        forms = (text[start:end], text[start : end + 1], text[max(start - 1, 0) : end]) if start < end else ()
        return next(filter(None, map(self._listed, forms)), None)

    @functools.cached_property
    def _unusual(self) -> dict[str, str]:
        """The known words that a change of case alone does not reach, such as `iPhone`."""
        plain = {word: word if word.isascii() else self._plain(word) for word in self._known if is_ordinary(word)}
        unusual = (word for word, form in plain.items() if word != self.rules.recased(form))
        return {caseless(plain[word], self.rules.dotless_i): word for word in unusual}

    def _split(self, run: str) -> Iterator[str]:
        """Cuts scripts without spaces into the longest known words, or else characters; Thai by ICU's dictionary."""
        parts = UNSPACED.split(run) if self.rules.split_scripts and not run.isascii() else [run]
        for index, part in enumerate(parts):
            if not index % 2:
                yield from filter(None, [part])
            elif _IS_THAI_LIKE.match(part):
                yield from self._by_dictionary(part)
            else:
                yield from self._by_longest_match(regex.findall(r".\pM*", part))

    def _by_dictionary(self, text: str) -> Iterator[str]:
        from icu4py.breakers import WordBreaker

        words = [text] if text in self._known else list(WordBreaker(text, "th"))
        for word in words:  # Alone, a word may be cut further.
            yield from self._by_dictionary(word) if len(words) > 1 else [word]

    def _by_longest_match(self, letters: list[str]) -> Iterator[str]:
        start = 0
        while start < len(letters):
            ends = range(min(start + self._reach, len(letters)), start + 1, -1)
            end = next((end for end in ends if "".join(letters[start:end]) in self._known), start + 1)
            yield "".join(letters[start:end])
            start = end

    @functools.cached_property
    def _reach(self) -> int:
        return min(max((len(word) for word in self._known if UNSPACED.fullmatch(word)), default=1), _LONGEST_WORD)

    def log_changes(self, counts: Mapping[str, int], source: str | Path) -> None:
        """One line on what cleaning does to these fields, with the commonest change of each kind."""
        kinds: dict[str, Counter[str]] = {}
        for field, count in counts.items():
            if (words := self.words(field)) != (field,):
                kinds.setdefault(self._kind_of_change(field, words), Counter())[field] = count
        changes = []
        for kind, fields in sorted(kinds.items()):
            field = fields.most_common(1)[0][0]
            changes.append(f"{kind} in {fields.total():,} ({field[:24]!r} -> {' '.join(self.words(field))[:40]!r})")
        if changes:
            message = "%s: of %s words, cleaning changed %s"
            logging.getLogger(__name__).info(message, source, f"{sum(counts.values()):,}", ", ".join(changes))

    def _kind_of_change(self, field: str, words: tuple[str, ...]) -> str:
        if self._numbers and any(map(str.isdigit, field)):
            return "numbers"
        if len(words) > 1 and UNSPACED.search(field):
            return "spacing"
        if unicodedata.normalize("NFC", self._plain(field)) != field:
            return "Unicode forms"
        same = caseless(field, self.rules.dotless_i) == caseless(" ".join(words), self.rules.dotless_i)
        return "case" if same else "punctuation"
