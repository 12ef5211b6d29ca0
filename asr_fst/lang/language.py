"""Language codes, and letter case, which depends on the language."""

import re
import unicodedata
from collections.abc import Mapping

from asr_fst.errors import InputError

_UNSPACED = ("zh", "yue", "ja", "th", "lo", "km", "my")
_LANGUAGE = re.compile(r"([a-zA-Z]{2,3})((?:[-_][a-zA-Z0-9]{2,8})*)")
_ALIASES = {"cmn": "zh", "tl": "fil", "tgl": "fil", "ger": "de", "fre": "fr", "chi": "zh", "dut": "nl", "per": "fa"}


def language_tag(code: str) -> str:
    """An ISO 639 code, perhaps with a region or script, as ICU writes it: `deu` gives `de`, and `pt-BR` `pt_BR`."""
    if not code:
        return ""
    if not (match := _LANGUAGE.fullmatch(code)):
        raise InputError(f"--language is an ISO 639 code, such as en, de or pt-BR, not {code[:40]!r}")
    language = _ALIASES.get(match[1].lower(), match[1].lower())
    if len(language) == 3:
        from icu4py.locale import Locale

        language = Locale(language).language
    return language + match[2].replace("-", "_")


def base_language(tag: str) -> str:
    return tag.partition("_")[0]


def is_unspaced(code: str) -> bool:
    """Whether a language is written without spaces between its words."""
    return base_language(language_tag(code)) in _UNSPACED


def has_dotless_i(counts: Mapping[str, int]) -> bool:
    """Whether these words are of Turkish or its like, where one in four has ı or İ, and not just a name or two."""
    telling = (
        n for word, n in counts.items() if not word.isascii() and {*unicodedata.normalize("NFC", word)} & {*"ıİ"}
    )
    return 25 * sum(telling) > sum(counts.values())


def lower(text: str, dotless_i: bool) -> str:
    """Python alone would leave İ with a second dot."""
    return (text.replace("I", "ı") if dotless_i else text).replace("İ", "i").lower()


def upper(text: str, dotless_i: bool) -> str:
    return (text.replace("i", "İ") if dotless_i else text).upper()


def caseless(word: str, dotless_i: bool) -> str:
    """The same for words that differ only in case or in Unicode form."""
    return lower(unicodedata.normalize("NFC", word), dotless_i).casefold()
