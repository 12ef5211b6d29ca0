"""Spells numbers as they are said, with ICU's rules for the language."""

import functools
import unicodedata

import regex
from icu4py.messageformat import MessageFormat

from asr_fst.lang.language import base_language

# For any other language, ICU would silently answer in that of the user's locale.
LANGUAGES = """af ak am ar az be bg bs ca cs cy da de ee el en eo es et fa ff fi fo fr ga gu he hi hr ht hu hy id in is
it iw ja ka kk kl km ko ky lb lo lt lv mk ms mt my nb ne nl nn no pl pt qu ro ru se sh sk sl sq sr su sv
sw ta th tr uk vi zh ars ccp chr fil lrc vec yue""".split()  # noqa: SIM905
_MAX_DIGITS = 15  # A longer number is a code, and is said digit by digit.
_YEARS_IN_HUNDREDS = ("en", "de", "nl", "sv", "da")
_EAST_ASIAN = ("zh", "yue", "ja")
_ORDINAL_ENDINGS = {
    "en": {"st|nd|rd|th": "ordinal"},
    "fr": {"er|e|ème": "ordinal-masculine", "re|ère": "ordinal-feminine"},
    "nl": {"e|de|ste": "ordinal"},
    "hi": {"वाँ|वां": "ordinal-masculine", "वें": "ordinal-masculine-oblique", "वीं|वी": "ordinal-feminine"},
    **dict.fromkeys(("es", "pt", "it"), {r"\.?º": "ordinal-masculine", r"\.?ª": "ordinal-feminine"}),
}
# A dot after a number marks an ordinal, unless it ends a sentence. A German ordinal takes its ending from its article.
_DATIVE = r"(?i:am|im|vom|zum|zur|beim|de[mns]|(?:an|auf|aus|bei|in|mit|nach|seit|von|vor|zu) der|[dkms]?eine[mnrs])"
_MONTH = r"(?:Januar|Februar|März|April|Mai|Ju[nl]i|August|September|Oktober|November|Dezember)\b"
_DOTTED = regex.compile(r"([0-9](?<!\S.)[0-9]{0,2})\.(?=[ \xa0]+\pL)")
_DOTTED_ORDINALS = {
    "de": {
        rf"(?<=\b{_DATIVE} )": "ordinal-n",
        r"(?<=\b(?i:der|die|das) )": "ordinal",
        rf"\S+\s+{_MONTH}": "ordinal-r",
        r"\S+\s+\p{Ll}": "ordinal",
    },
    "tr": {"": "ordinal"},
}
# ICU says "US dollars". What that shares with the name of a second currency is what people say.
_CURRENCIES = {"$": "USD CAD", "€": "EUR", "£": "GBP EGP", "¥": "JPY", "₹": "INR PKR", "₺": "TRY", "₽": "RUB BYN"}
_SAID_OTHERWISE = {
    "en": {"¥": "{} yen"},
    "tr": {"$": "{} dolar", "£": "{} sterlin", "₺": "{} lira"},
    "zh": {"%": "百分之{}", "¥": "{}元"},
    "yue": {"%": "百分之{}"},
    "ja": {"¥": "{}円"},
    "ko": {"%": "{} 퍼센트"},
}
_SIGN = f"[%{''.join(_CURRENCIES)}]"
_SIGN_APART = regex.compile(rf"(?<=[0-9]) (?={_SIGN}(?! ?[0-9]|\pL))")
_MILLIONS = regex.compile(rf"({_SIGN})([0-9.]+ (?:thousand|[mb]illion|trillion)\b)")
_DOT_AFTER_DIGIT = regex.compile(r"[0-9]\.[ \xa0]")
_AND = {"en": "and", "de": "und", "tr": "ve", "fr": "et", "es": "y", "it": "e", "pt": "e", "nl": "en"}


class NumberSpeller:
    """Numbers take their plain form: no gender or case but that which an ordinal's ending shows."""

    def __init__(self, language: str) -> None:
        self._language = base_language(language)
        self._format = functools.cache(lambda style: MessageFormat(f"{{n,{style}}}", language))
        group, point = regex.findall(r"\D", self._format("number").format({"n": 1234567.5}))[-2:]
        # Where a space groups digits, a dot may do so too, and a no-break space does so everywhere.
        group = rf"[{'.' if point == ',' else ','}{group}\xa0\u202f\u2009]"
        self._endings = _ORDINAL_ENDINGS.get(self._language, {})
        self._number = regex.compile(
            rf"(?<minus>(?<![\w%])[-−])?(?:(?<sign>{_SIGN})\s?)?(?<in_date>(?<=[0-9][.,]))?+"
            rf"(?<whole>[1-9][0-9]{{0,2}}(?:(?:{group}[0-9]{{2}}){{0,6}}{group}[0-9]{{3}}){{1,6}}(?![0-9])|[0-9]+)"
            rf"(?(in_date)|(?:[.,](?<fraction>[0-9]+)(?![.,]?[0-9])|:00(?![0-9:]))?)"
            rf"(?:(?<ending>(?i:{'|'.join(self._endings) or '(?!)'}))(?![\pL\pM])|\s?(?<sign>{_SIGN})|(?<s>'?s\b))?"
            rf"|(?<sign>{_SIGN})"
        )

    def in_context(self, text: str) -> str:
        """Settles what only a number's neighbours show: where its sign belongs, and whether a dot marks an ordinal."""
        if any(sign in text for sign in ("%", *_CURRENCIES)):
            text = _MILLIONS.sub(r"\2 \1", _SIGN_APART.sub("", text))
        if self._language in _DOTTED_ORDINALS and _DOT_AFTER_DIGIT.search(text):
            text = _DOTTED.sub(self._dotted, text)
        return text

    def _dotted(self, match: regex.Match) -> str:
        for context, rules in _DOTTED_ORDINALS[self._language].items():
            if regex.match(context, match.string, pos=match.start()):
                return self._spelled(int(match[1]), rules)
        return match[0]

    def spell(self, field: str) -> str:
        """The field with words for its numbers and signs."""
        if not field.isascii():
            field = regex.sub(r"\d", lambda digit: str(unicodedata.digit(digit[0], 0)), field)
            field = field.translate({0x66A: "%", 0x66B: ".", 0x66C: "\xa0"})  # Arabic signs
        if self._language in _AND:
            field = field.replace("&", f" {_AND[self._language]} ")
        return self._number.sub(self._said, field)

    def _said(self, match: regex.Match) -> str:
        if not match["whole"]:
            return f" {self._with_sign('', match['sign'], 5)} "
        digits, fraction, sign = regex.sub(r"\D", "", match["whole"]), match["fraction"] or "", match["sign"]
        after, cents = match.string[match.end() : match.end() + 1], ""
        if sign and sign != "%" and len(fraction) == 2 and self._language not in _EAST_ASIAN:
            cents, fraction = self._spelled(int(fraction)) if int(fraction) else "", ""
        if len(digits + fraction) > _MAX_DIGITS or (digits[0] == "0" and len(digits) > 1):
            value, words = 5.0, " ".join(self._spelled(int(digit)) for digit in digits + fraction)
        else:
            value = float(f"{'-' if match['minus'] else ''}{digits}.{fraction}")
            words = self._spelled(value, self._rules(match, after))
        if match["s"]:  # the 1990s
            words = regex.sub("y$", "ie", words) + "s" if self._language == "en" else f"{words} s"
        words = f"{self._with_sign(words, sign, value)} {cents}".strip() if sign else words
        return f" {words}" if after == "'" else f" {words} "  # A Turkish suffix stays with its word.

    def _rules(self, match: regex.Match, after: str) -> str:
        """The name of ICU's rules for this kind of number."""
        if ending := match["ending"]:
            return next(rules for endings, rules in self._endings.items() if regex.fullmatch(endings, ending, regex.I))
        may_be_year = regex.fullmatch("1[1-9][0-9][0-9]|20[0-9][0-9]", match[0].rstrip("'s"))
        if may_be_year and (self._language in _YEARS_IN_HUNDREDS or (after == "年" and self._language != "ja")):
            return "numbering-year"
        return ""

    def _spelled(self, value: float, rules: str = "") -> str:
        rules = rules or ("cardinal" if self._language in _EAST_ASIAN else "numbering")
        words = self._format(f"spellout,%spellout-{rules}").format({"n": value})
        return words.replace("\xad", "").replace("〇", "零").replace("・", "点")

    def _with_sign(self, words: str, sign: str, value: float) -> str:
        if pattern := _SAID_OTHERWISE.get(self._language, {}).get(sign):
            return pattern.format(words)
        units = ["percent"] if sign == "%" else [f"currency/{code}" for code in _CURRENCIES[sign].split()]
        styles = (f"number,::{unit} unit-width-full-name precision-unlimited group-off" for unit in units)
        own, *others = (
            regex.sub(r"\d+(?:\D\d+)?", " {} ", self._format(style).format({"n": abs(value)})).replace("-", " ").split()
            for style in styles
        )
        shared = [word for word in own if all(word in other for other in others)]
        return " ".join(shared if len(shared) > 1 else own).replace("{}", words)
